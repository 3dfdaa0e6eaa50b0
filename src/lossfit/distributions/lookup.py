"""Finding many values among a few hundred knots, several times as fast as `np.searchsorted`."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from lossfit import backend

_FEW = 2048  # values for which a table would cost more than it saves
_SLOTS = 2**16


class Lookup:
    """For each value, the last of the sorted `knots` at or below it; the first if there is none.

    A table of slots gives each search a start that is seldom more than a knot short. Slots are
    equally wide if `even`, and otherwise widen away from the middle knot, as floats do.
    """

    def __init__(self, knots: np.ndarray, even: bool = False) -> None:
        self.knots = knots
        self._slot: Callable[[np.ndarray], np.ndarray] = self._even if even else self._widening

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if not backend.is_numpy(values) or values.size <= _FEW:
            return np.searchsorted(self.knots[1:], values, side="right")
        start, following = self._tables
        index = start.take(self._slot(values), mode="clip").astype(np.intp)
        index += following.take(index) <= values
        short = np.flatnonzero(following.take(index) <= values)
        index.put(short, np.searchsorted(self.knots[1:], values.take(short), side="right"))
        return index

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        in_slot = np.bincount(np.clip(self._slot(self.knots[1:]), 0, _SLOTS - 1), minlength=_SLOTS)
        return (np.cumsum(in_slot) - in_slot).astype(np.int32), np.append(self.knots[1:], np.nan)

    def _even(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.knots[0]) * (_SLOTS / 4 / (np.ptp(self.knots) or 1))).astype(np.intp)

    def _widening(self, values: np.ndarray) -> np.ndarray:
        offset = (values - self.knots[len(self.knots) // 2]).astype(np.float32)
        bits = offset.view(np.int32) >> 16
        return (bits ^ ((bits >> 15) & 0x7FFF)) + _SLOTS // 2  # negative floats count backwards
