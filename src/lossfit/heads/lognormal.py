"""The log-normal head."""

import math
from typing import ClassVar

import numpy as np

from lossfit import distributions
from lossfit.backend import Array, weighted
from lossfit.heads.linked import IDENTITY, NARROWEST, SOFTPLUS, Output, Positive
from lossfit.heads.registry import register


@register
class LogNormal(Positive):
    """Outputs: μ, and raw σ through a softplus."""

    name = "lognormal"
    output_names = ("mu", "sigma")
    directions = (1, 0)
    links: ClassVar = (IDENTITY, SOFTPLUS)

    def standard(self, *parameters: Array) -> distributions.LogNormal:
        return distributions.LogNormal(*parameters, check=False)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        log_z = np.log(z)
        mu, spread = weighted.mean(log_z, weight), max(weighted.std(log_z, weight), 1e-5)
        # A few labels near zero widen σ, and would carry the mean far beyond the largest label.
        sigma = min(spread, math.sqrt(2 * (log_z.max() - mu + 1)))
        centre = _before_softplus(sigma)
        # The mean grows as exp(σ²/2), so σ may add no more than a small factor to it.
        widest = _before_softplus(min(math.sqrt(sigma**2 + 2), 4 * sigma))
        return [
            Output(mu, sigma, log_z.min(), log_z.max()),
            Output(centre, 1, min(centre, 0) + math.log(NARROWEST), max(centre, widest - 0.5)),
        ]


def _before_softplus(value: float) -> float:
    return value + math.log(-math.expm1(-value))
