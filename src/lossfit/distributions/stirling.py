"""The gamma function's relatives, less their leading terms.

Likelihoods cancel those terms, and in single precision the cancellation would take every digit.
Each function steps its argument up by the recurrence and applies Stirling's series there
(NIST DLMF 5.11.1, 5.11.2 and 5.15.8). That is also several times as fast as SciPy on float32.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array

STEPS = 6
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_LOG_GAMMA = tuple(b / ((2 * n + 2) * (2 * n + 1)) for n, b in enumerate(_BERNOULLI))
_DIGAMMA = tuple(b / (2 * n + 2) for n, b in enumerate(_BERNOULLI))


def log_gamma_rest(x: Array) -> Array:
    """log Γ(x) − x log x + x."""
    xp = backend.of(x)
    far = x + STEPS
    inverse = 1 / far
    product = x * inverse
    for step in range(1, STEPS):
        product = product * ((x + step) * inverse)
    stepped = x * xp.log1p(STEPS / x) - STEPS - xp.log(product)
    return stepped + 0.5 * xp.log(math.tau * inverse) + inverse * series(_LOG_GAMMA, inverse**2)


def digamma_rest(x: Array) -> Array:
    """ψ(x) − log x."""
    inverse = 1 / (x + STEPS)
    rest = backend.of(x).log1p(STEPS / x) - 0.5 * inverse
    for step in range(STEPS):
        rest = rest - 1 / (x + step)
    return rest - inverse**2 * series(_DIGAMMA, inverse**2)


def trigamma_rest(x: Array) -> Array:
    """ψ′(x) − 1/x to three digits, which is enough for a step size. Always positive."""
    inverse = 1 / (x + 2)
    rest = inverse**2 * (0.5 + inverse * series(_BERNOULLI[:2], inverse**2))
    return rest + inverse / (x + 1) ** 2 + 1 / (x * x * (x + 1))


def log_factorial_rest(count: Array) -> Array:
    """log(count!) − count × log(count + 1) + count."""
    return log_gamma_rest(count + 1) + backend.of(count).log(count + 1) - 1


def half_step(x: np.ndarray) -> np.ndarray:
    """Γ(x + ½) / Γ(x), for NumPy."""
    near = np.exp(special.gammaln(x + 0.5) - special.gammaln(x))
    return np.where(x < 1e4, near, np.sqrt(x - 0.25 + 1 / (32 * x)))


def log_ratio(a: Array, b: Array, gap: Array = None) -> Array:
    """log(a / b), accurate when they are close. `gap` is a − b, where that is known better."""
    xp, gap = backend.of(a), a - b if gap is None else gap
    rising = xp.like(gap > 0, gap)  # abs and minimum would have the wrong slope at a = b
    sign = 2 * rising - 1
    return sign * xp.log1p(sign * gap / (rising * b + (1 - rising) * a))


def series(coefficients: Sequence[float] | np.ndarray, x: Array) -> Array:
    """The polynomial with these coefficients, the constant first."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
