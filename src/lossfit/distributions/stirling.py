"""The gamma function's relatives, less their leading terms.

Likelihoods cancel those terms, and in single precision the cancellation would take every digit.
Each function steps its argument up by the recurrence and applies Stirling's series there
(NIST DLMF 5.11.1, 5.11.2 and 5.15.8). That is also several times as fast as SciPy on float32.
"""

import math
from collections.abc import Sequence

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
    return stepped + 0.5 * xp.log(math.tau * inverse) + inverse * _series(_LOG_GAMMA, inverse**2)


def digamma_rest(x: Array) -> Array:
    """ψ(x) − log x."""
    inverse = 1 / (x + STEPS)
    rest = backend.of(x).log1p(STEPS / x) - 0.5 * inverse
    for step in range(STEPS):
        rest = rest - 1 / (x + step)
    return rest - inverse**2 * _series(_DIGAMMA, inverse**2)


def trigamma_rest(x: Array) -> Array:
    """ψ′(x) − 1/x to three digits, which is enough for a step size. Always positive."""
    inverse = 1 / (x + 2)
    rest = inverse**2 * (0.5 + inverse * _series(_BERNOULLI[:2], inverse**2))
    return rest + inverse / (x + 1) ** 2 + 1 / (x * x * (x + 1))


def _series(coefficients: Sequence[float], x: Array) -> Array:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
