"""The negative binomial distribution."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from lossfit.backend import Array
from lossfit.distributions import stirling, tails
from lossfit.distributions.base import POSITIVE, Terms
from lossfit.distributions.counts import Counts

_NODES = 24


@dataclass(eq=False, repr=False)
class NegativeBinomial(Counts):
    """Counts with mean `mu` and variance mu + mu² / concentration."""

    concentration: Array
    parameters: ClassVar = {"mu": POSITIVE, "concentration": POSITIVE}

    def terms(self, y: Array) -> Terms:
        mu, k = self.mu, self.concentration
        expected, seen = k + mu, k + y
        log_ratio = stirling.log_ratio(expected, seen, mu - y)

        def loss() -> Array:
            odds = stirling.log_ratio((y + 1) * expected, mu * seen, k * (y + 1 - mu) + mu)
            rests = stirling.log_gamma_rest(k) - stirling.log_gamma_rest(seen)
            return k * log_ratio + y * odds + rests + stirling.log_factorial_rest(y)

        def gradient() -> list[Array]:
            excess = (mu - y) / expected
            rests = stirling.digamma_rest(k) - stirling.digamma_rest(seen)
            return [excess * k / mu, rests + (log_ratio - excess)]

        def curvature() -> list[Array]:
            # The information about k has no closed form. This meets it as either parameter grows.
            return [k / expected / mu, stirling.trigamma_rest(k) * (mu / expected) ** 2]

        return Terms(loss, gradient, curvature)

    def _dispersion(self) -> Array:
        return 1 / self.concentration

    def _up_to(self, count: np.ndarray) -> np.ndarray:
        k = self.concentration
        return special.betainc(k, count + 1, k / (k + self.mu))

    def _beyond(self, count: np.ndarray) -> np.ndarray:
        k = self.concentration
        return special.betainc(count + 1, k, self.mu / (k + self.mu))

    def _log_reaching(self, count: Array) -> Array:
        mu, k = self.mu, self.concentration
        return tails.log_beta_below(count, k, 1 / (1 + k / mu), 1 / (1 + mu / k))

    def _spread(self) -> np.ndarray:
        # Twice the variance times ₂F₁(k + 1, ½; 2; −c), which SciPy gets wrong for large k. Euler's
        # integral for it, in tan θ = width × sinh v, suits the midpoint rule.
        k, variance = self.concentration, self._variance()
        c = 4 * variance / k
        width = 1 / np.sqrt(1 + c * (k + 1))
        step = (6 + np.minimum(-np.log(width), 12 / (2 * k + 1))) / _NODES
        total = np.zeros(len(self))
        growth, half_width = np.exp(step), width / 2
        power = np.sqrt(growth)
        for _ in range(_NODES):
            inverse = 1 / power
            tangent2 = (half_width * (power - inverse)) ** 2
            cosine2 = 1 / (1 + tangent2)
            kernel = np.exp(-(k + 1) * np.log1p(c * tangent2 * cosine2))
            total += kernel * cosine2 * cosine2 * (power + inverse)
            power *= growth
        return 8 / math.pi * variance * total * half_width * step

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        k = self.concentration
        return rng.poisson(rng.gamma(k, self.mu / k, (size, len(self))))
