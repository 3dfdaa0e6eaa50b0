"""The Laplace distribution."""

import math
from dataclasses import dataclass

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions.base import Terms
from lossfit.distributions.symmetric import Symmetric


@dataclass(eq=False, repr=False)
class Laplace(Symmetric):
    """Median `loc` and mean absolute deviation `scale`."""

    def terms(self, y: Array) -> Terms:
        xp, inverse = backend.of(y), 1 / self.scale
        z = (y - self.loc) * inverse
        return Terms(
            loss=lambda: xp.log(2 * self.scale) + xp.abs(z),
            gradient=lambda: [-xp.sign(z) * inverse, (1 - xp.abs(z)) * inverse],
            curvature=lambda: [inverse * inverse] * 2,
        )

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        tail = 0.5 * np.exp(-np.abs(z))
        return np.where(z < 0, tail, 1 - tail)

    def _log_standard_tail(self, z: Array) -> Array:
        return -z - math.log(2)

    def _standard_quantile(self, level: np.ndarray) -> np.ndarray:
        return np.copysign(np.log(2 * np.minimum(level, 1 - level)), level - 0.5)

    def _variance(self) -> np.ndarray:
        return 2 * self.scale**2

    def _distance(self, y: np.ndarray) -> np.ndarray:
        below = np.copysign(y - self.loc, -1)
        distance = np.exp(below / self.scale)
        distance *= self.scale
        distance -= below
        return distance

    def _spread(self) -> np.ndarray:
        return 1.5 * self.scale
