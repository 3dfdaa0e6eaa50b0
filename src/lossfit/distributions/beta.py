"""The beta distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import quadrature, stirling, tails
from lossfit.distributions.base import POSITIVE, Distribution, Domain, Terms

_SHARE = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1))


@dataclass(eq=False, repr=False)
class Beta(Distribution):
    """Mean `mu`; the usual shapes are mu × concentration and (1 − mu) × concentration."""

    mu: Array
    concentration: Array
    parameters: ClassVar = {"mu": _SHARE, "concentration": POSITIVE}

    def terms(self, y: Array) -> Terms:
        xp, mu, total, (a, b) = backend.of(y), self.mu, self.concentration, self._shapes()
        below, above = stirling.log_ratio(mu, y), stirling.log_ratio(1 - mu, 1 - y, y - mu)
        divergence = mu * below + (1 - mu) * above

        def loss() -> Array:
            of_a, of_b, of_total = map(stirling.log_gamma_rest, (a, b, total))
            return total * divergence + of_a + of_b - of_total + xp.log(y * (1 - y))

        def gradient() -> list[Array]:
            of_a, of_b, of_total = map(stirling.digamma_rest, (a, b, total))
            return [
                total * (of_a - of_b + below - above),
                mu * of_a + (1 - mu) * of_b - of_total + divergence,
            ]

        def curvature() -> list[Array]:
            of_a, of_b, of_total = map(stirling.trigamma_rest, (a, b, total))
            return [
                total * total * (of_a + of_b + 1 / a + 1 / b),
                mu * mu * of_a + (1 - mu) ** 2 * of_b - of_total,
            ]

        return Terms(loss, gradient, curvature)

    def _shapes(self) -> tuple[Array, Array]:
        return self.mu * self.concentration, (1 - self.mu) * self.concentration

    def _contains(self, y: Array) -> Array:
        return _SHARE.contains(y)

    def _mean(self) -> Array:
        return self.mu

    def _variance(self) -> np.ndarray:
        return self.mu * (1 - self.mu) / (1 + self.concentration)

    def _mode(self) -> np.ndarray:
        a, b = self._shapes()
        end = np.where((a == 1) & (b == 1), 0.5, a > b)
        return np.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), end)

    def _modes(self, min_mass: float) -> np.ndarray:
        (a, b), first = self._shapes(), self._mode()
        below_valley = self._cdf((1 - a) / (2 - a - b))
        both_ends = (a < 1) & (b < 1) & (np.abs(1 - first - below_valley) >= min_mass)
        return np.array([first, np.where(both_ends, 1 - first, np.nan)][: 1 + int(both_ends.any())])

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return special.betainc(*self._shapes(), np.clip(y, 0, 1))

    def _sf(self, y: np.ndarray) -> np.ndarray:
        # 1 − y forgets a tiny y, below which a small shape can put much of the mass.
        above = special.betainc(*self._shapes()[::-1], np.clip(1 - y, 0, 1))
        return np.where(y < 1e-6, np.maximum(1 - self._cdf(y), 0), above)

    def _log_at_least(self, y: Array) -> Array:
        xp, (a, b) = backend.of(y), self._shapes()
        x = xp.where((y <= 0) | (y >= 1), 0.5, y)
        inside = tails.log_beta_below(b, a, 1 - x, x)
        return xp.where(y <= 0, 0.0, xp.where(y >= 1, -math.inf, inside))

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        return special.betaincinv(*self._shapes(), level)

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        a, b = self._shapes()
        return special.expit(np.log(a / b) + np.sqrt(1 / a + 1 / b) * special.ndtri(level))

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        (a, b), reach = self._shapes(), quadrature.reach(nodes)
        centre, width = np.log((a + 1) / (b + 1)), np.sqrt(1 / (a + 1) + 1 / (b + 1))

        def at(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            logit = centre + width * z
            log_share = special.log_expit(logit)
            outcomes = np.maximum(np.exp(log_share), np.finfo(float).tiny)
            return outcomes, a * log_share + b * (log_share - logit)

        below, above = (reach + reach**2 / 2 / shape / width for shape in (a, b))
        return quadrature.expectation(function, at, below, above, nodes)

    def _distance(self, y: np.ndarray) -> np.ndarray:
        (a, b), x = self._shapes(), np.clip(y, 0, 1)
        edge = np.exp(a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b))
        return (y - self.mu) * (2 * self._cdf(y) - 1) + 2 * edge / self.concentration

    def _spread(self) -> np.ndarray:
        of_a, of_b, of_total = map(stirling.half_step, (*self._shapes(), self.concentration))
        return 2 / math.sqrt(math.pi) * of_a * of_b / (of_total * self.concentration)

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.beta(*self._shapes(), (size, len(self)))
