"""The normal distribution."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import tails
from lossfit.distributions.base import Distribution, Terms
from lossfit.distributions.symmetric import Symmetric

HALF_LOG_TAU = 0.5 * math.log(math.tau)


@dataclass(eq=False, repr=False)
class Normal(Symmetric):
    """Mean `loc` and standard deviation `scale`."""

    def terms(self, y: Array) -> Terms:
        inverse = 1 / self.scale
        z = (y - self.loc) * inverse

        def curvature() -> list[Array]:
            precision = inverse * inverse
            return [precision, 2 * precision]

        return Terms(
            loss=lambda: backend.of(z).log(self.scale) + 0.5 * z * z + HALF_LOG_TAU,
            gradient=lambda: [-z * inverse, (1 - z * z) * inverse],
            curvature=curvature,
        )

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(z)

    def _log_standard_tail(self, z: Array) -> Array:
        return tails.log_normal_above(z)

    def _standard_quantile(self, level: np.ndarray) -> np.ndarray:
        return special.ndtri(level)

    def _at_score(self, score: np.ndarray) -> np.ndarray:
        return self.loc + self.scale * score

    def _variance(self) -> np.ndarray:
        return self.scale**2

    def _distance(self, y: np.ndarray) -> np.ndarray:
        gap = np.abs(y - self.loc)
        z = gap / self.scale * math.sqrt(0.5)
        return gap * special.erf(z) + self.scale * math.sqrt(2 / math.pi) * np.exp(-z * z)

    def _spread(self) -> np.ndarray:
        return self.scale * (2 / math.sqrt(math.pi))

    def _distance_to(self, other: Distribution) -> np.ndarray:
        if not isinstance(other, Normal):
            return super()._distance_to(other)
        joint = np.sqrt(self.scale**2 + other.scale**2)
        return Normal(self.loc, joint, check=False)._distance(other.loc)
