"""Sorting a column and finding its ties, faster than `np.argsort` alone."""

from typing import NamedTuple

import numpy as np

from lossfit.metrics.columns import Weight

BATCH = 2**15  # values at a time, so that temporary arrays stay in the cache


class Runs(NamedTuple):
    """The rows in rising order, and the places in that order where a new value starts."""

    order: np.ndarray
    is_start: np.ndarray

    def totals(self, values: Weight) -> np.ndarray:
        """The sum of `values`, or else the count of rows, for each distinct value."""
        if self.is_start.all():
            return np.ones(len(self.order)) if values is None else values.take(self.order)
        starts = np.flatnonzero(self.is_start)
        if values is None:
            return np.diff(starts, append=len(self.order)).astype(float)
        return np.add.reduceat(values.take(self.order), starts)

    def codes(self) -> np.ndarray:
        """Each row's place among the distinct values."""
        codes = np.empty_like(self.order)
        codes[self.order] = np.cumsum(self.is_start) - 1
        return codes


def runs(values: np.ndarray) -> Runs:
    """Sort finite float64 values, keeping tied rows in their order.

    `np.sort` is several times faster than `np.argsort`, so each row's number rides in the last
    bits of its value. Rows whose remaining bits agree are then settled by their exact values.
    """
    row_mask = (1 << len(values).bit_length()) - 1
    keys, is_start = np.empty(len(values), dtype=np.int64), np.ones(len(values), dtype=bool)
    for start in range(0, len(values), BATCH):
        bits = (values[start : start + BATCH] + 0.0).view(np.int64)  # -0.0 becomes 0.0
        bits ^= (bits >> 63) & np.iinfo(np.int64).max  # negative floats count downwards
        keys[start : start + BATCH] = bits & ~row_mask | np.arange(start, start + len(bits))
    keys.sort()
    for start in range(1, len(values), BATCH):
        leading = keys[start - 1 : start + BATCH] & ~row_mask
        is_start[start : start + BATCH] = leading[1:] != leading[:-1]
    order = np.bitwise_and(keys, row_mask, out=keys)

    close = ~is_start
    close[:-1] |= close[1:]
    places = slice(None) if 2 * np.count_nonzero(close) > len(close) else np.flatnonzero(close)
    exact = values.take(order[places])
    if (exact[1:] < exact[:-1]).any():
        settled = np.argsort(exact, kind="stable")
        order[places], exact = order[places][settled], exact[settled]
    if len(exact):
        is_start[places] = np.append(True, exact[1:] != exact[:-1])
    return Runs(order, is_start)
