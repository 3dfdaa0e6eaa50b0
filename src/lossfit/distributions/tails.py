"""Logs of tail chances, differentiable in every argument on every array library.

The libraries' own incomplete gamma and beta functions underflow, and lack gradients in their
shapes. In log x (gamma) and logit x (beta) both densities are log-concave. So the tail on the side
away from the peak is the density at the bound times a short integral of a falling function, which
a fixed Gauss-Legendre rule finds. The other side is the complement.
"""

import math
from collections.abc import Callable

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import stirling

_points, _weights = np.polynomial.legendre.leggauss(24)
# Lists, which PyTorch fills in on the device.
_NODES, _WEIGHTS = ((_points + 1) / 2).tolist(), (_weights / 2).tolist()
_DEPTH = 24.0  # the integral stops where the log-density has fallen this far
_LONGEST = 40.0


def log_complement(log_chance: Array) -> Array:
    """log(1 − chance), kept finite where the chance rounds to 1."""
    xp = backend.of(log_chance)
    nearest = -1e-15 if xp.bytes_each(log_chance) == 8 else -2e-7
    return xp.log1p(-xp.exp(xp.clip(log_chance, None, nearest)))


def log_normal_above(z: Array) -> Array:
    """The log-chance that a standard normal exceeds a `z` of 0 or more."""
    xp = backend.of(z)
    return xp.log(0.5 * xp.erfcx(z * math.sqrt(0.5))) - 0.5 * z * z


def log_gamma(shape: Array, x: Array, above: bool) -> Array:
    """The log-chance that a gamma of scale 1 lies above, or below, a positive `x`."""
    xp, x = backend.of(x), _positive(x)
    high = x > shape + 1
    # Below, the recurrence raises the shape by 1, so that even a tiny one falls quickly.
    side, power = 2 * xp.like(high, x) - 1, xp.where(high, shape, shape + 1)
    x_, side_, power_ = x[..., None], side[..., None], power[..., None]

    def fall(step: Array) -> Array:
        step = side_ * step
        return x_ * xp.expm1(step) - power_ * step

    def slope(step: Array) -> Array:
        return side_ * (x_ * xp.expm1(side_ * step) + (x_ - power_))

    area = _area(fall, slope, side * (x - power), x)
    gap = x - shape
    density = shape * _log_ratio(x, shape, gap) - gap - stirling.log_gamma_rest(shape)
    tail = density + xp.log(xp.where(high, area, (1 + x * area) / shape))
    return xp.where(high if above else ~high, tail, log_complement(tail))


def log_beta_below(a: Array, b: Array, x: Array, rest: Array) -> Array:
    """The log-chance that a beta with shapes `a` and `b` lies below `x`. `rest` is 1 − x."""
    xp, x, rest, total = backend.of(x), _positive(x), _positive(rest), a + b
    low = x * (b + 1) < rest * (a + 1)
    a, b = xp.where(low, a, b), xp.where(low, b, a)
    x, rest = xp.where(low, x, rest), xp.where(low, rest, x)
    # The fall has two equal forms. That in the smaller of x and 1 − x cancels less.
    large = x > 0.5
    side_ = (2 * xp.like(large, x) - 1)[..., None]
    small_, power_ = xp.where(large, rest, x)[..., None], xp.where(large, b, a + 1)[..., None]
    total_ = (total + 1)[..., None]

    def fall(step: Array) -> Array:
        step = side_ * step
        return total_ * xp.log1p(small_ * xp.expm1(step)) - power_ * step

    def slope(step: Array) -> Array:
        grown = small_ * xp.expm1(side_ * step)
        return side_ * (total_ * (small_ + grown) / (1 + grown) - power_)

    area = _area(fall, slope, (a + 1) * rest - b * x, (total + 1) * x * rest)
    gap = (x * b - rest * a) / total
    density = a * _log_ratio(x, a / total, gap) + b * _log_ratio(rest, b / total, -gap)
    of_a, of_b, of_total = map(stirling.log_gamma_rest, (a, b, total))
    tail = density + (of_total - of_a - of_b) + xp.log((1 + total * x * area) / a)
    return xp.where(low, tail, log_complement(tail))


def _area(
    fall: Callable[[Array], Array], slope: Callable[[Array], Array], start: Array, bend: Array
) -> Array:
    """The integral of exp(−fall) from 0 on. `start` and `bend` are fall's derivatives at 0."""
    xp = backend.of(start)
    # Near where a parabola would reach the depth; then Newton's steps, in logs.
    length = xp.clip(_DEPTH / (xp.abs(start) + xp.sqrt(0.5 * _DEPTH * bend)), None, _LONGEST)
    length = xp.detached(length)[..., None]
    for _ in range(2):
        fallen = xp.clip(fall(length), 1.0)
        power = fallen / xp.maximum(length * slope(length), fallen)
        length = xp.detached(xp.clip(length * xp.exp(power * xp.log(_DEPTH / fallen)), 0, _LONGEST))
    heights = xp.exp(-fall(length * xp.like(_NODES, start)))
    return length[..., 0] * xp.sum(heights * xp.like(_WEIGHTS, start))


def _positive(x: Array) -> Array:
    xp = backend.of(x)
    return xp.clip(x, 1e-300 if xp.bytes_each(x) == 8 else 1e-30)


def _log_ratio(a: Array, b: Array, gap: Array) -> Array:
    """log(a / b), given a − b. Its gradient does not overflow when they are far apart."""
    xp = backend.of(a)
    near = xp.abs(gap) < 0.5 * b
    return xp.where(near, xp.log1p(xp.where(near, gap, 0.0) / b), xp.log(a) - xp.log(b))
