"""The gamma distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import quadrature, roots, stirling, tails
from lossfit.distributions.base import POSITIVE, Terms, Unimodal

_TERMS = 28


@dataclass(eq=False, repr=False)
class Gamma(Unimodal):
    """Mean `mu` and shape `concentration`; the variance is mu² / concentration."""

    mu: Array
    concentration: Array
    parameters: ClassVar = {"mu": POSITIVE, "concentration": POSITIVE}

    def terms(self, y: Array) -> Terms:
        xp, k = backend.of(y), self.concentration
        ratio = y / self.mu
        deviance = ratio - 1 - xp.log(ratio)
        return Terms(
            loss=lambda: k * deviance + stirling.log_gamma_rest(k) + xp.log(y),
            gradient=lambda: [k * (1 - ratio) / self.mu, deviance + stirling.digamma_rest(k)],
            curvature=lambda: [k / self.mu**2, stirling.trigamma_rest(k)],
        )

    def rescaled(self, scale: Array, shift: Array) -> Gamma:
        return Gamma(scale * self.mu, self.concentration, check=False)

    def _contains(self, y: Array) -> Array:
        return (y > 0) & (y < math.inf)

    def _mean(self) -> Array:
        return self.mu

    def _variance(self) -> np.ndarray:
        return self.mu**2 / self.concentration

    def _mode(self) -> np.ndarray:
        return self.mu * np.maximum(1 - 1 / self.concentration, 0)

    def _standard(self, y: np.ndarray) -> np.ndarray:
        return np.maximum(y, 0) * (self.concentration / self.mu)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return special.gammainc(self.concentration, self._standard(y))

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return special.gammaincc(self.concentration, self._standard(y))

    def _log_at_least(self, y: Array) -> Array:
        xp, k = backend.of(y), self.concentration
        x = xp.where(y <= 0, self.mu, y) / self.mu * k
        return xp.where(y <= 0, 0.0, tails.log_gamma(k, x, above=True))

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        return special.gammaincinv(self.concentration, level) * (self.mu / self.concentration)

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        k = self.concentration
        root = 1 - 1 / (9 * k) + special.ndtri(level) / (3 * np.sqrt(k))  # Wilson and Hilferty
        near_zero = np.exp((np.log(level) + special.gammaln(k + 1)) / k) / k
        return self.mu * np.maximum(root * root * root, near_zero)

    def _curve(self) -> roots.Curve:
        rate, log_gamma = self.concentration / self.mu, special.gammaln(self.concentration)

        def curve(y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            k, x = self.concentration[rows], np.maximum(y, 0) * rate[rows]
            front = np.exp(k * np.log(x) - x - log_gamma[rows])
            return _lower_gamma(k, x, front), np.fmax(front / y, 0)

        return curve

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        k, reach = self.concentration, quadrature.reach(nodes)
        centre, width = np.log1p(1 / k), 1 / np.sqrt(k + 1)

        def at(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_ratio = centre + width * z
            outcomes = np.maximum(self.mu * np.exp(log_ratio), np.finfo(float).tiny)
            return outcomes, k * (log_ratio - np.expm1(log_ratio))

        below = reach + (centre + reach**2 / 2 / k) / width
        above = np.log1p(width * (reach + width * reach**2 / 2)) / width
        return quadrature.expectation(function, at, below, above, nodes)

    def _distance(self, y: np.ndarray) -> np.ndarray:
        cdf, density = self._curve()(y, np.arange(len(self)))
        return (y - self.mu) * (2 * cdf - 1) + 2 * self.mu / self.concentration * y * density

    def _spread(self) -> np.ndarray:
        k = self.concentration
        return 2 / math.sqrt(math.pi) * self.mu * stirling.half_step(k) / k

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.gamma(self.concentration, self.mu / self.concentration, (size, len(self)))


def _lower_gamma(k: np.ndarray, x: np.ndarray, front: np.ndarray) -> np.ndarray:
    """`special.gammainc`, given x^k exp(−x) / Γ(k). Faster where its series is short."""
    term, step = front / k, np.array(k)
    total = term.copy()
    for _ in range(_TERMS):
        step += 1
        term *= x
        term /= step
        total += term
    slow = np.flatnonzero(~((term <= 1e-12 * total) & (total < 0.999) & (x < step / 2)))
    total.put(slow, special.gammainc(np.broadcast_to(k, x.shape).flat[slow], x.take(slow)))
    return total
