"""The geometric distribution."""

from dataclasses import dataclass

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import roots
from lossfit.distributions.base import Terms
from lossfit.distributions.counts import Counts


@dataclass(eq=False, repr=False)
class Geometric(Counts):
    """Failures before the first success, with mean `mu`: 0, 1, 2, …"""

    def terms(self, y: Array) -> Terms:
        return Terms(
            loss=lambda: y * self._decay() + backend.of(y).log1p(self.mu),
            gradient=lambda: [(self.mu - y) / self._variance()],
            curvature=lambda: [1 / self._variance()],
        )

    def _decay(self) -> Array:
        """How much the log-probability falls from each count to the next."""
        return backend.of(self.mu).log1p(1 / self.mu)

    def _dispersion(self) -> float:
        return 1.0

    def _up_to(self, count: np.ndarray) -> np.ndarray:
        return -np.expm1(-(count + 1) * self._decay())

    def _beyond(self, count: np.ndarray) -> np.ndarray:
        return np.exp(-(count + 1) * self._decay())

    def _log_reaching(self, count: Array) -> Array:
        return -count * self._decay()

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        depth = np.where(level == 1, np.inf, -np.log1p(-level * (1 - roots.ROUNDING)))
        return np.maximum(np.ceil(depth / self._decay()) - 1, 0)

    def _spread(self) -> np.ndarray:
        return 2 * self._variance() / (1 + 2 * self.mu)
