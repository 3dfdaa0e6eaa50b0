"""The von Mises distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import peaks, roots, stirling
from lossfit.distributions.base import POSITIVE, REAL, Distribution, Terms, require
from lossfit.distributions.circular import Circular

_LARGE = 50.0  # above this, I₁/I₀ is too near 1 to subtract in single precision
# log(I₀(κ) exp(−κ) √(2πκ)) in powers of 1/κ, and from it 1 − I₁/I₀ and the slope of I₁/I₀.
_LOG_BESSEL = (0, 1 / 8, 1 / 16, 25 / 384, 13 / 128, 1073 / 5120, 103 / 192)
_SHORTENING = (0, 0.5, *(n * c for n, c in enumerate(_LOG_BESSEL) if n))
_INFORMATION = (0, *(n * c for n, c in enumerate(_SHORTENING[:5])))
_DEPTH = 32  # integrals stop where the log-density has fallen by this much
_POINTS, _WEIGHTS = special.roots_sh_legendre(24)


@dataclass(eq=False, repr=False)
class VonMises(Circular):
    """A bell curve on a circle of length `period`, around `loc` in the labels' units."""

    loc: Array
    concentration: Array
    period: float = math.tau
    parameters: ClassVar = {"loc": REAL, "concentration": POSITIVE}

    def __post_init__(self, check: bool) -> None:
        super().__post_init__(check)
        if check:
            if np.ndim(self.period):
                raise ValueError("period must be one number for all rows.")
            self.period = float(self.period)
            require("period", np.array([self.period]), POSITIVE)

    @property
    def params(self) -> dict[str, Any]:
        return {**super().params, "period": self.period}

    def terms(self, y: Array) -> Terms:
        xp, k, rate = backend.of(y), self.concentration, math.tau / self.period
        angle = (y - self.loc) * rate
        fall = _versine(angle)

        def curvature() -> list[Array]:
            length = xp.i1e(k) / xp.i0e(k)
            information = _or_series(k, 1 - length * (1 / k + length), _INFORMATION)
            return [k * length * rate**2, information]

        return Terms(
            loss=lambda: k * fall + _log_bessel(k) + xp.log(backend.like(self.period, k)),
            gradient=lambda: [-k * rate * xp.sin(angle), fall - self._shortening()],
            curvature=curvature,
        )

    def rescaled(self, scale: Array, shift: Array) -> VonMises:
        period = float(scale) * self.period
        return VonMises(shift + scale * self.loc, self.concentration, period, check=False)

    def _shortening(self) -> Array:
        xp, k = backend.of(self.concentration), self.concentration
        return _or_series(k, 1 - xp.i1e(k) / xp.i0e(k), _SHORTENING)

    def _mean(self) -> Array:
        return self._wrapped(self.loc)

    def _mode(self) -> np.ndarray:
        return self._mean()

    def _modes(self, min_mass: float) -> np.ndarray:
        return self._mode()[None]

    def _densest(self, coverage: float) -> np.ndarray:
        return self._reported(np.array([[1 - coverage], [1 + coverage]]) / 2)[None]

    def _winding(self) -> roots.Curve:
        mean, peak = self._mean(), self._peak()

        def winding(y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            k, turns = self.concentration[rows], (y - mean[rows]) / self.period
            angle = math.tau * (turns - np.round(turns))
            tail = peak[rows] * _integral(k, np.abs(angle), 0)
            density = peak[rows] * np.exp(-k * _versine(angle)) * (math.tau / self.period)
            return np.round(turns) + (angle > 0) + np.where(angle > 0, -tail, tail), density

        return winding

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return self._cdf(2 * self._mean() - y)

    def _peak(self) -> np.ndarray:
        """The density at the mean, for each radian."""
        return np.exp(-_log_bessel(self.concentration)) / math.tau

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        # 2 √κ sin(θ/2) is nearly normal for large κ; for small κ, θ is nearly uniform.
        bell = special.ndtri(level) / (2 * np.sqrt(self.concentration))
        turns = np.fmin(np.abs(np.arcsin(bell)) / math.pi, np.abs(level - 0.5))
        return self._mean() + self.period * np.copysign(turns, level - 0.5)

    def _evenly(self, fractions: np.ndarray) -> np.ndarray:
        """Points at these signed fractions of the arc on which the density is not negligible."""
        reach = _end(self.concentration, np.zeros(1)) * (self.period / math.tau)
        return self._mean() + reach * fractions[:, None]

    def _grid(self) -> np.ndarray:
        return self._evenly(np.linspace(-1, 1, peaks.CELLS + 1))

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        outcomes = self._evenly((2 * np.arange(nodes) + 1) / nodes - 1)
        weight = np.exp(self._log_prob(outcomes))
        return (weight * function(self._wrapped(outcomes))).sum(axis=0) / weight.sum(axis=0)

    def _distance(self, y: np.ndarray) -> np.ndarray:
        k, rate = self.concentration, math.tau / self.period
        angle = np.minimum(np.abs(self._unwrapped(y) - self._mean()) * rate, math.pi)
        # Outcomes more than half a turn from y are nearer the other way round.
        overshoot = _integral(k, angle, 1) - _integral(k, math.pi - angle, 1)
        return (angle + 2 * self._peak() * overshoot) / rate

    def _spread(self) -> np.ndarray:
        # The angle between two draws has a density in proportion to I₀(2κ cos(θ/2)).
        k = self.concentration
        angle = 2 * np.minimum(_end(2 * k, np.zeros(1)), math.pi / 2) * _POINTS[:, None]
        fall = 2 * k * _versine(angle / 2)
        density = special.i0e(2 * k - fall) * np.exp(-fall)
        return _WEIGHTS @ (angle * density) / (_WEIGHTS @ density) * (self.period / math.tau)

    def _distance_to(self, other: Distribution) -> np.ndarray:
        return self._expect(other._distance, 32)

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        angle = rng.vonmises(0, self.concentration, (size, len(self)))
        return self._wrapped(self.loc + angle * (self.period / math.tau))


def _versine(angle: Array) -> Array:
    """1 − cos, accurate near zero."""
    return 2 * backend.of(angle).sin(angle / 2) ** 2


def _or_series(k: Array, direct: Array, coefficients: tuple[float, ...]) -> Array:
    xp = backend.of(k)
    return xp.where(k > _LARGE, stirling.series(coefficients, 1 / xp.clip(k, _LARGE / 2)), direct)


def _log_bessel(k: Array) -> Array:
    """log I₀(κ) − κ."""
    xp = backend.of(k)
    leading = 0.5 * xp.log(math.tau * xp.clip(k, _LARGE / 2))
    return _or_series(k, xp.log(xp.i0e(k)) + leading, _LOG_BESSEL) - leading


def _end(k: np.ndarray, angle: np.ndarray) -> np.ndarray:
    return 2 * np.arcsin(np.sqrt(np.minimum((_versine(angle) + _DEPTH / k) / 2, 1)))


def _integral(k: np.ndarray, angle: np.ndarray, power: int) -> np.ndarray:
    """∫ (θ − angle)^power exp(κ (cos θ − 1)) dθ from `angle` to π."""
    span = _end(k, angle) - angle
    total = sum(
        weight * point**power * np.exp(-k * _versine(angle + span * point))
        for point, weight in zip(_POINTS, _WEIGHTS, strict=True)
    )
    return total * span ** (power + 1)
