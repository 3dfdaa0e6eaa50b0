"""Quantiles by searching a distribution function, for many rows and levels at once.

Arrays here have the rows on their last axis. Each search goes on with only its unfinished entries.
"""

from collections.abc import Callable

import numpy as np

# (values, the row of each) -> (the cdf there, the density there)
type Curve = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

TOLERANCE = 1e-5  # of the smaller tail; one more Newton step then follows, which about squares it
ROUNDING = 1e-14  # a level that rounding puts a hair past an atom still belongs to it
_NEWTON_STEPS = 10  # after these, every other step is a bisection, which bounds the search
_MAX_STEPS = _NEWTON_STEPS + 2 * 64


def bracket(
    level: np.ndarray, knots: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bounds on each quantile and a guess between them, from the cdf at `knots`: (knots, rows).

    A knot given twice, with the chances on either side of its jump, closes the bounds on it.
    """
    count, rows = knots.shape
    knots, chances = np.sort(knots, axis=0), np.sort(chances, axis=0)  # they rise together
    reached = level * (1 - ROUNDING)
    passed = np.zeros(np.broadcast_shapes(level.shape, (rows,)), dtype=np.int16)
    for chance in chances:
        passed += chance < reached
    place = passed.astype(np.intp) * rows + np.arange(rows)
    ends = np.ones((1, rows))
    padded = np.concatenate([-np.inf * ends, knots, np.inf * ends])
    low, high = padded.take(place), padded.take(place + rows)
    margin = (knots[-1] - knots[0]) / count
    padded[0], padded[-1] = knots[0] - margin, knots[-1] + margin
    chances = np.concatenate([0 * ends, chances, ends])
    start, below = padded.take(place), chances.take(place)
    fraction = np.fmin((level - below) / (chances.take(place + rows) - below), 1)
    return low, high, start + fraction * (padded.take(place + rows) - start)


def solve(
    curve: Curve, level: np.ndarray, low: np.ndarray, high: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """Where the cdf reaches `level` between `low` and `high`, by Newton's method from `x`."""
    found = np.array(high, order="C")
    entry = np.flatnonzero((low < high) & (level > 0) & (level < 1))
    rows = entry % max(found.shape[-1], 1)
    level, low, high, x = (
        np.broadcast_to(part, found.shape).take(entry) for part in (level, low, high, x)
    )
    allowed = TOLERANCE * np.minimum(level, 1 - level) + 4e-16 * level
    for step in range(_MAX_STEPS):
        if not len(entry):
            break
        cdf, density = curve(x, rows)
        excess = cdf - level
        short = excess < 0
        low, high = np.where(short, x, low), np.where(short, high, x)
        tried, x = x, x - excess / density
        going = np.abs(excess) > allowed
        is_newton = step < _NEWTON_STEPS or step % 2 == 1
        stray = np.flatnonzero(~((x > low) & (x < high) & (is_newton or ~going)))
        if len(stray):
            a, b = low[stray], high[stray]
            middle = a / 2 + b / 2
            middle = np.where(np.isfinite(middle) & is_newton, middle, _middle_float(a, b))
            parted = (middle > a) & (middle < b)
            x[stray] = np.where(going[stray], np.where(parted, middle, b), tried[stray])
            going[stray] &= parted
        found.reshape(-1)[entry] = x
        if not going.all():
            left = np.flatnonzero(going)
            entry, rows, level, allowed, low, high, x = (
                part.take(left) for part in (entry, rows, level, allowed, low, high, x)
            )
    return found


def solve_whole(
    cdf: Callable[[np.ndarray, np.ndarray], np.ndarray], level: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    """The least whole number at which `cdf(values, rows)` reaches a `level` inside (0, 1)."""
    found = np.array(np.round(guess), order="C")
    entry = np.flatnonzero(np.broadcast_to((level > 0) & (level < 1), found.shape))
    level, x = np.broadcast_to(level * (1 - ROUNDING), found.shape).take(entry), found.take(entry)
    low, high = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    stride = 0.5
    while len(entry):
        short = cdf(x, entry % found.shape[-1]) < level
        low, high = np.where(short, x, low), np.where(short, high, x)
        found.reshape(-1)[entry] = high
        # Strides grow until the answer is enclosed; then the gap halves.
        reach = np.maximum(max(stride, 1), np.abs(x) * 1e-15) // 1
        x = np.where(np.isinf(high - low), x + (2 * short - 1) * reach, np.floor((low + high) / 2))
        left = np.flatnonzero((x > low) & (x < high))
        entry, level, low, high, x = (part.take(left) for part in (entry, level, low, high, x))
        stride *= 2
    return found


def _middle_float(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The float with as many floats between it and `low` as between it and `high`."""
    a, b = (np.abs(end).view(np.int64) * np.where(end < 0, -1, 1) for end in (low, high))
    middle = (a >> 1) + (b >> 1) + (a & b & 1)
    return np.copysign(np.abs(middle).view(np.float64), middle)
