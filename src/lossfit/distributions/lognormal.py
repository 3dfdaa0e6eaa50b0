"""The log-normal distribution."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions.base import POSITIVE, REAL, Terms, Unimodal
from lossfit.distributions.normal import Normal


@dataclass(eq=False, repr=False)
class LogNormal(Unimodal):
    """log y is normal with mean `mu` and standard deviation `sigma`."""

    mu: Array
    sigma: Array
    parameters: ClassVar = {"mu": REAL, "sigma": POSITIVE}

    def terms(self, y: Array) -> Terms:
        log_y = backend.of(y).log(y)
        normal = Normal(self.mu, self.sigma, check=False).terms(log_y)
        return Terms(lambda: normal.loss() + log_y, normal.gradient, normal.curvature)

    def rescaled(self, scale: Array, shift: Array) -> LogNormal:
        return LogNormal(self.mu + backend.of(scale).log(scale), self.sigma, check=False)

    def _contains(self, y: Array) -> Array:
        return (y > 0) & (y < math.inf)

    def _mean(self) -> Array:
        return backend.of(self.mu).exp(self.mu + 0.5 * self.sigma**2)

    def _variance(self) -> np.ndarray:
        return self._mean() ** 2 * np.expm1(self.sigma**2)

    def _mode(self) -> np.ndarray:
        return np.exp(self.mu - self.sigma**2)

    def _score(self, y: np.ndarray) -> np.ndarray:
        return (np.log(np.maximum(y, 0)) - self.mu) / self.sigma

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return special.ndtr(self._score(y))

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return special.ndtr(-self._score(y))

    def _log_at_least(self, y: Array) -> Array:
        xp, normal = backend.of(y), Normal(self.mu, self.sigma, check=False)
        return xp.where(y <= 0, 0.0, normal._log_at_least(xp.log(xp.where(y <= 0, 1.0, y))))

    def _at_score(self, score: np.ndarray) -> np.ndarray:
        return np.exp(self.mu + self.sigma * score)

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        return self._at_score(special.ndtri(level))

    def _distance(self, y: np.ndarray) -> np.ndarray:
        score = self._score(y) * math.sqrt(0.5)
        beyond = special.erf(score - self.sigma * math.sqrt(0.5))
        return y * special.erf(score) - self._mean() * beyond

    def _spread(self) -> np.ndarray:
        return 2 * self._mean() * special.erf(self.sigma / 2)
