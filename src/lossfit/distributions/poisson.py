"""The Poisson distribution."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from lossfit.backend import Array
from lossfit.distributions import stirling, tails
from lossfit.distributions.base import Terms
from lossfit.distributions.counts import Counts


@dataclass(eq=False, repr=False)
class Poisson(Counts):
    """Counts whose mean and variance are both `mu`."""

    def terms(self, y: Array) -> Terms:
        def loss() -> Array:
            deviance = y * stirling.log_ratio(y + 1, self.mu) + (self.mu - y)
            return deviance + stirling.log_factorial_rest(y)

        return Terms(loss, lambda: [1 - y / self.mu], lambda: [1 / self.mu])

    def _dispersion(self) -> float:
        return 0.0

    def _up_to(self, count: np.ndarray) -> np.ndarray:
        return special.gammaincc(count + 1, self.mu)

    def _beyond(self, count: np.ndarray) -> np.ndarray:
        return special.gammainc(count + 1, self.mu)

    def _log_reaching(self, count: Array) -> Array:
        return tails.log_gamma(count, self.mu, above=False)

    def _spread(self) -> np.ndarray:
        return 2 * self.mu * (special.i0e(2 * self.mu) + special.i1e(2 * self.mu))

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.poisson(self.mu, (size, len(self)))
