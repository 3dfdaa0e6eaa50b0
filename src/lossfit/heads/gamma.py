"""The gamma head."""

import math
from typing import ClassVar

import numpy as np
from scipy import optimize

from lossfit import distributions
from lossfit.backend import Array, weighted
from lossfit.distributions import stirling
from lossfit.heads.linked import EXP, NARROWEST, Output, Positive, log_mean
from lossfit.heads.registry import register


@register
class Gamma(Positive):
    """Outputs: the log of the mean, and the log of the shape."""

    name = "gamma"
    output_names = ("log_mean", "log_shape")
    directions = (1, 0)
    links: ClassVar = (EXP, EXP)

    def standard(self, *parameters: Array) -> distributions.Gamma:
        return distributions.Gamma(*parameters, check=False)

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        return 0.0, weighted.mean(y[y > 0], weight[y > 0]) if y.any() else 1.0

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        mean = weighted.mean(z, weight)
        gap = max(math.log(mean) - weighted.mean(np.log(z), weight), 1e-8)
        # log k − ψ(k) lies between 1/(2k) and 1/k.
        shape = optimize.brentq(lambda k: stirling.digamma_rest(k) + gap, 0.25 / gap, 2 / gap)
        centre = math.log(shape)
        return [
            log_mean(mean, z, unit=min(1, shape**-0.5)),
            Output(centre, 1, min(centre - 1, -2), max(centre + 1, -2 * math.log(NARROWEST))),
        ]
