"""Special functions made of simpler ones, for libraries that lack them."""

import math
from collections.abc import Callable

from lossfit import backend
from lossfit.backend import Array

DEPTH = 12  # of the continued fraction


def erfcx(x: Array, erfc: Callable[[Array], Array]) -> Array:
    """exp(x²) erfc(x), with a gradient that stays right for large x."""
    xp = backend.of(x)
    switch = 8.0 if xp.bytes_each(x) == 8 else 2.5  # where the fraction reaches full precision
    is_near = x < switch
    near, far = xp.where(is_near, x, 0.0), xp.where(is_near, switch, x)
    fraction = far
    for level in range(DEPTH, 0, -1):
        fraction = far + (level / 2) / fraction
    return xp.where(is_near, xp.exp(near * near) * erfc(near), 1 / (math.sqrt(math.pi) * fraction))
