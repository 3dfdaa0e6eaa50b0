"""Heads for amounts that are often zero: whether there is one, and how much it is."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Hurdle
from lossfit.heads import labels
from lossfit.heads.gamma import Gamma
from lossfit.heads.linked import IDENTITY, Link, Output, Parametric
from lossfit.heads.lognormal import LogNormal
from lossfit.heads.registry import register

CERTAIN = 30.0  # the logit of an event that every label, or none, shows


def chance_output(happened: np.ndarray, weight: np.ndarray) -> Output:
    with np.errstate(divide="ignore"):
        logit = np.log(weight[happened].sum()) - np.log(weight[~happened].sum())
    return Output(np.clip(logit, -CERTAIN, CERTAIN), 1, -1e6, 1e6)


class ZeroInflated(Parametric):
    """Outputs: the logit of y > 0, then those of the `amount` head, which sees positive rows."""

    support = labels.NON_NEGATIVE
    invariances: ClassVar = ("scale",)
    n_placing = 2
    amount: ClassVar[Parametric]

    @property
    def output_links(self) -> Sequence[Link]:
        return (IDENTITY, *self.amount.links)

    def standard(self, *parameters: Array) -> Hurdle:
        return Hurdle(self.amount.standard(*parameters[1:]), logit=parameters[0], check=False)

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        return self.amount.fit_units(y, weight)

    def tamed(self, z: Array) -> Array:
        return backend.of(z).sign(z) * self.amount.tamed(z)  # zero stays zero

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        positive = z > 0
        amounts = (z[positive], weight[positive]) if positive.any() else (np.ones(1), np.ones(1))
        return [chance_output(positive, weight), *self.amount.fit_outputs(*amounts)]


@register
class ZILN(ZeroInflated):
    """Zero-inflated log-normal (Wang, Liu and Miao, 2019). Outputs: logit, μ, raw σ."""

    name = "ziln"
    amount = LogNormal()


@register
class ZIGamma(ZeroInflated):
    """Zero-inflated gamma. Outputs: logit, log mean, log shape."""

    name = "zi_gamma"
    amount = Gamma()
