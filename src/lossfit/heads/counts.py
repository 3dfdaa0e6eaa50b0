"""Heads for counts. They are centred but never rescaled: a count's size sets its noise."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from lossfit import distributions
from lossfit.backend import Array, weighted
from lossfit.distributions import Distribution
from lossfit.heads import labels
from lossfit.heads.context import EXPOSURE
from lossfit.heads.likelihood import recentred
from lossfit.heads.linked import EXP, Link, Output, Parametric, log_mean
from lossfit.heads.registry import register


class Count(Parametric):
    support = labels.COUNT
    reads = EXPOSURE
    links: ClassVar[Sequence[Link]] = (EXP,)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        return [log_mean(weighted.mean(z, weight), z)]


@register
class Poisson(Count):
    """Output: the log of the mean, which is also the variance."""

    name = "poisson"
    output_names = ("log_mean",)
    directions = (1,)

    def standard(self, *parameters: Array) -> Distribution:
        return distributions.Poisson(*parameters, check=False)


@register
class Geometric(Count):
    """Output: the log of the mean μ. Counts start at 0, and the variance is μ + μ²."""

    name = "geometric"
    output_names = ("log_mean",)
    directions = (1,)

    def standard(self, *parameters: Array) -> Distribution:
        return distributions.Geometric(*parameters, check=False)


@register
class NegativeBinomial(Count):
    """Outputs: the logs of the mean μ and the concentration k. The variance is μ + μ²/k."""

    name = "negative_binomial"
    output_names = ("log_mean", "log_concentration")
    directions = (1, 0)
    links: ClassVar = (EXP, EXP)

    def standard(self, *parameters: Array) -> Distribution:
        return distributions.NegativeBinomial(*parameters, check=False)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        (mean,) = super().fit_outputs(z, weight)
        # At a thousand times the mean, the variance is Poisson's to three digits.
        concentration = Output(0, 1, -12, max(mean.centre, 0) + math.log(1000))
        known = mean._replace(low=mean.centre, high=mean.centre)
        return [mean, recentred(self, [known, concentration], z, weight)[1]]
