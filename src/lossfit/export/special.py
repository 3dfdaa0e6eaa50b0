"""Functions that ONNX lacks, or that its runtimes have only in single precision."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from lossfit.backend import Array
from lossfit.backend.symbols import RULES, Symbol, symbol
from lossfit.distributions import stirling, tails
from lossfit.export.arrays import rule

DEGREE = 22
SMALL = 1e-5  # below this, two terms of a series are closer than a difference from 1


def _interpolated(function: Callable[[Array], Array], u: Array) -> Array:
    """A smooth function of u in [−1, 1]. A product with powers takes few nodes."""
    coefficients = chebyshev.cheb2poly(chebyshev.chebinterpolate(function, DEGREE))
    return u[..., None] ** np.arange(len(coefficients)) @ coefficients


def _on_half_line(function: Callable[[Array], Array], x: Array) -> Array:
    """A smooth function of x ≥ 0 that levels off."""
    return _interpolated(lambda u: function(8 / (1 - u) - 4), 1 - 8 / (4 + x))


def _erfcx_of_size(x: Array) -> Array:
    return _on_half_line(lambda x: special.erfcx(x) * (1 + x), abs(x)) / (1 + abs(x))


@rule(special.erfcx)
def _erfcx(x: Array) -> Array:
    return np.where(x < 0, 2 * np.exp(x * x) - _erfcx_of_size(x), _erfcx_of_size(x))


@rule(special.erfc)
def _erfc(x: Array) -> Array:
    tail = np.exp(-x * x) * _erfcx_of_size(x)
    return np.where(x < 0, 2 - tail, tail)


@rule(special.ndtri)
def _ndtri(level: Array) -> Array:
    # The score is nearly this depth; their ratio is smooth in the depth's logarithm.
    def ratio(u: np.ndarray) -> np.ndarray:
        depth = np.exp(1.8 + 1.9 * u)
        return special.ndtri_exp(-0.5 * depth**2) / depth

    depth = np.sqrt(-2 * np.log(np.minimum(level, 1 - level)))
    lower = depth * _interpolated(ratio, np.minimum((np.log(depth) - 1.8) / 1.9, 1))
    return np.where(level > 0.5, -lower, lower)


@rule(special.i0e)
def _i0e(x: Array) -> Array:
    return _on_half_line(lambda x: special.i0e(x) * np.sqrt(1 + x), abs(x)) / np.sqrt(1 + abs(x))


@rule(special.i1e)
def _i1e(x: Array) -> Array:
    smooth = _on_half_line(lambda x: special.i1e(x) * (1 + x) ** 1.5 / x, abs(x))
    return x * smooth / (1 + abs(x)) ** 1.5


@rule(np.arctan2)
def _arctan2(north: Array, east: Array) -> Array:
    slope = np.where(north == 0, 0.0, north / east).astype(np.float32)
    rough = Symbol("Atan", [slope], slope.shape, np.float32).astype(float)
    rough += np.where(east < 0, np.copysign(math.pi, north), 0.0)
    # What single precision missed is the small angle from there.
    sine, cosine = np.sin(rough), np.cos(rough)
    return rough + np.nan_to_num((north * cosine - east * sine) / (east * cosine + north * sine))


def _gamma_tail(shape: Array, x: Array, above: bool) -> Array:
    shape, x = symbol(shape), symbol(x)
    return np.where(x <= 0, float(above), np.exp(tails.log_gamma(shape, x, above)))


@rule(special.betainc)
def _betainc(a: Array, b: Array, x: Array) -> Array:
    a, b, x = map(symbol, (a, b, x))
    return np.where((x <= 0) | (x >= 1), x, np.exp(tails.log_beta_below(a, b, x, 1 - x)))


RULES.update(
    {
        np.cos: lambda x: np.sin(x + math.pi / 2),
        np.expm1: lambda x: np.where(abs(x) < SMALL, x * (1 + x / 2), np.exp(x) - 1),
        np.log1p: lambda x: np.where(abs(x) < SMALL, x * (1 - x / 2), np.log(1 + x)),
        np.arcsin: lambda x: _arctan2(x, np.sqrt(1 - x * x)),
        np.arcsinh: lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(x * x + 1)),
        special.expit: lambda x: 1 / (1 + np.exp(-x)),  # Sigmoid loses the lower tail's digits
        special.erf: lambda x: 1 - _erfc(x),
        special.ndtr: lambda x: 0.5 * _erfc(x * -math.sqrt(0.5)),
        special.gammaln: lambda x: stirling.log_gamma_rest(x) + x * (np.log(x) - 1),
        special.gammainc: lambda shape, x: _gamma_tail(shape, x, above=False),
        special.gammaincc: lambda shape, x: _gamma_tail(shape, x, above=True),
    }
)
