"""Soft targets: a label's weight spread over the buckets near it."""

import math

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Binning

DEFAULT_WIDTHS = {"gaussian": 0.75, "laplace": 0.5, "two_hot": 1.0}  # in buckets
# In widths. Less of a label's weight lies further out than single precision can add to 1.
REACH = {"gaussian": 5.3, "laplace": 16.0, "two_hot": 1.0}


def soft_targets(binning: Binning, y: Array, raw: Array, kind: str, width: float) -> Array:
    """Shape (..., buckets); each row sums to 1. Nothing enters or leaves the zero bucket."""
    xp, index, size = backend.of(y), binning.bucket_of(y), binning.low.shape[0]
    low, high, value = (backend.like(x, y) for x in (binning.low, binning.high, binning.value))
    # Only a band of buckets around each label is worked out.
    reach = math.ceil(REACH[kind] * width)
    count = min(2 * reach + 1, size)
    first = xp.clip(index - reach, 0, size - count)
    steps = xp.cumsum(xp.like(low == low, raw))[:count]  # 1, 2, ...: the band's upper edges
    own = xp.like(index - first, raw) + 1
    if kind == "two_hot":
        # Between the two nearest bucket values, so that the target's mean is the label.
        left = xp.clip(xp.count_below(value, y, True) - 1, 0)
        right = xp.clip(left + 1, None, size - 1)
        fraction = _fraction(y, xp.take(value, left), xp.take(value, right), 0.0)
        place = xp.like(left - first + 1, raw) + xp.like(fraction, raw)
        spread = xp.clip(1 - xp.abs(steps - place[..., None]) / width, 0)
    else:
        fraction = _fraction(y, xp.take(low, index), xp.take(high, index), 0.5)
        place = own - 1 + xp.like(fraction, raw)
        rate = (math.sqrt(0.5) if kind == "gaussian" else 1) / width
        z = (xp.concat([steps[:1] - 1, steps]) - place[..., None]) * rate
        # Twice the cdf, less 1: the total is divided out below.
        below = xp.erf(z) if kind == "gaussian" else xp.sign(z) * (1 - xp.exp(-xp.abs(z)))
        spread = below[..., 1:] - below[..., :-1]
    open_bucket = xp.like((low != 0) | (high != 0), raw)
    band = first[..., None] + (xp.integers(steps) - 1)
    spread = spread * xp.take(open_bucket, band)
    total = xp.sum(spread) * xp.take(open_bucket, index)
    alone = xp.like(total == 0, raw)
    factor = (1 - alone) / (total + alone)
    shares = spread * factor[..., None] + xp.like(steps == (own * alone)[..., None], raw)
    return xp.scatter(shares, band, size)


def _fraction(y: Array, start: Array, end: Array, if_equal: float) -> Array:
    xp = backend.of(y)
    fraction = xp.clip((y - start) / xp.where(end > start, end - start, 1.0), 0, 1)
    return xp.where(end > start, fraction, if_equal)
