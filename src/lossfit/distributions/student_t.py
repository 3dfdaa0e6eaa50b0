"""Student's t distribution."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import quadrature, roots, stirling, tails
from lossfit.distributions.base import POSITIVE, REAL, Terms
from lossfit.distributions.normal import HALF_LOG_TAU
from lossfit.distributions.symmetric import Symmetric

_STEPS = 8
# The Taylor series of sqrt((u/2) / sinh(u/2)).
_SERIES = (1, 0, -1 / 48, 0, 1 / 2560, 0, -61 / 7741440, 0, 1261 / 7431782400)


@dataclass(eq=False, repr=False)
class StudentT(Symmetric):
    """Centre `loc`, width `scale` and `df` degrees of freedom. `mean` is `loc` for every `df`."""

    df: Array
    parameters: ClassVar = {"loc": REAL, "scale": POSITIVE, "df": POSITIVE}

    def terms(self, y: Array) -> Terms:
        xp, df, inverse = backend.of(y), self.df, 1 / self.scale
        z = (y - self.loc) * inverse
        log_kernel = xp.log1p(z * z / df)

        def gradient() -> list[Array]:
            pull = (df + 1) / (df + z * z) * z
            step = stirling.digamma_rest(df / 2) - stirling.digamma_rest((df + 1) / 2)
            in_df = step - xp.log1p(1 / df) + log_kernel + (1 - pull * z) / df
            return [-pull * inverse, (1 - pull * z) * inverse, 0.5 * in_df]

        def curvature() -> list[Array]:
            shared = inverse * inverse / (df + 3)
            # Within 3% of the information about df, whose closed form cancels to nothing.
            in_df = 3.5 / (df * (df + 3.45) + 3.5) / (df * df)
            return [(df + 1) * shared, 2 * df * shared, in_df]

        return Terms(
            loss=lambda: xp.log(self.scale) - _log_peak(df) + 0.5 * (df + 1) * log_kernel,
            gradient=gradient,
            curvature=curvature,
        )

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        return _cdf_and_density(z, _coefficients(self.df))[0]

    def _log_standard_tail(self, z: Array) -> Array:
        xp, df = backend.of(z), self.df
        # The beta function takes z², which has lost its slope at 0. A straight line serves there.
        central = z < 1e-5
        line = xp.log1p(-2 * xp.exp(_log_peak(df)) * xp.where(central, z, 0.0))
        ratio = xp.where(central, 1.0, z * z / df)
        log_x = -xp.log1p(ratio)
        x, rest = xp.exp(log_x), xp.exp(xp.log(ratio) + log_x)
        both = tails.log_beta_below(df / 2, xp.zeros_like(df) + 0.5, x, rest)
        return xp.where(central, line, both) - math.log(2)

    def _curve(self) -> roots.Curve:
        table = _coefficients(self.df)

        def curve(y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scale = self.scale[rows]
            cdf, density = _cdf_and_density((y - self.loc[rows]) / scale, table.take(rows, axis=1))
            return cdf, density / scale

        return curve

    def _standard_quantile(self, level: np.ndarray) -> np.ndarray:
        tail = np.minimum(level, 1 - level)
        size = np.where(tail > 0, special.stdtrit(self.df, tail), np.inf)
        return np.copysign(size, level - 0.5)

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        score = special.ndtri(level) * ((8 * self.df + 3) / (8 * self.df + 1))  # Wallace, 1959
        size = np.sqrt(self.df * np.expm1(np.minimum(score * score / self.df, 600)))
        return self.loc + self.scale * np.copysign(size, score)

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        def at(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self.loc + self.scale * z, -(self.df + 1) / 2 * np.log1p(z * z / self.df)

        end = np.sqrt(self.df * np.expm1(np.minimum(quadrature.reach(nodes) ** 2 / self.df, 300)))
        return quadrature.expectation(function, at, end, end, nodes)

    def _variance(self) -> np.ndarray:
        return np.where(self.df > 2, self.scale**2 * self.df / (self.df - 2), np.inf)

    def _distance(self, y: np.ndarray) -> np.ndarray:
        z = np.clip((y - self.loc) / self.scale, -1e150, 1e150)
        cdf, density = _cdf_and_density(z, _coefficients(self.df))
        beyond = 2 * density * (self.df + z * z) / (self.df - 1)
        return (y - self.loc) * (2 * cdf - 1) + self.scale * beyond

    def _spread(self) -> np.ndarray:
        df = self.df
        log_ratio = 2 * _log_peak(df) - _log_peak(2 * df - 1)
        return 4 * self.scale * df / (df - 1) * np.sqrt(df / (2 * df - 1)) * np.exp(log_ratio)

    def _crps(self, y: np.ndarray) -> np.ndarray:
        # Both terms have a pole at df = 1, but their difference holds down to df = 1/2.
        beside_pole = copy.copy(self)
        beside_pole.df = np.where(np.abs(self.df - 1) < 1e-7, 1 + 1e-7, self.df)
        return np.where(self.df <= 0.5, np.inf, Symmetric._crps(beside_pole, y))

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.loc + self.scale * rng.standard_t(self.df, (size, len(self)))


def _log_peak(df: Array) -> Array:
    """The log of the standard density at zero."""
    rest = stirling.log_gamma_rest((df + 1) / 2) - stirling.log_gamma_rest(df / 2)
    return rest + 0.5 * (df + 1) * backend.of(df).log1p(1 / df) - (0.5 + HALF_LOG_TAU)


def _coefficients(df: np.ndarray) -> np.ndarray:
    """What `_cdf_and_density` needs of each row, so that a search for quantiles pays once.

    The tail is an incomplete beta function. Its first parameter is stepped up by the recurrence,
    and what is left expands in incomplete gamma functions (NIST DLMF 8.17.20 and 8.18.3).
    """
    half, peak = df / 2, np.exp(_log_peak(df))
    stepped = [peak / np.sqrt(df)]
    for step in range(_STEPS):
        stepped.append(stepped[-1] * (half + (step + 0.5)) / (half + (step + 1)))
    front, rate = stepped.pop() * (half + _STEPS), half + (_STEPS - 0.25)
    expanded, carried = [], _SERIES[-1] * front
    for power in range(len(_SERIES) - 1, 0, -1):
        expanded.append(carried / rate)
        carried = _SERIES[power - 1] * front + (power - 0.5) * expanded[-1]
    return np.stack([df, peak, rate, carried * np.sqrt(math.pi / rate), *stepped, *expanded[::-1]])


def _cdf_and_density(z: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    df, peak, rate, front = table[:4]
    ratio = np.minimum(z * z / df, 1e300)
    u, x = np.log1p(ratio), 1 / (1 + ratio)
    power, exponent = np.exp(-0.5 * df * u), rate * u
    tail = power * np.sqrt(ratio * x) * stirling.series(table[4 : 4 + _STEPS], x)
    tail += front * special.erfc(np.sqrt(exponent))
    tail += np.exp(-exponent) * np.sqrt(u) * stirling.series(table[4 + _STEPS :], u)
    tail *= ratio < 1e300
    return np.where(z > 0, 1 - tail, tail), peak * power * np.sqrt(x)
