"""Sorting a column and finding its ties, faster than `np.argsort` alone."""

from typing import NamedTuple

import numpy as np

from lossfit.metrics.columns import Weight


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
    packed = values + 0.0  # a copy, in which -0.0 has become 0.0
    keys = packed.view(np.int64)
    keys &= ~row_mask
    if values.min() < 0:  # the bits of negative floats count downwards
        keys ^= (keys >> 63) & (np.iinfo(np.int64).max & ~row_mask)
    keys |= np.arange(len(values))
    keys.sort()

    is_start = np.ones(len(values), dtype=bool)
    np.greater((keys[1:] ^ keys[:-1]).view(np.uint64), row_mask, out=is_start[1:])
    order = np.bitwise_and(keys, row_mask, out=keys)
    close = ~is_start
    close[:-1] |= close[1:]
    places = np.flatnonzero(close)
    rows = order[places]
    exact = values.take(rows)
    if (exact[1:] < exact[:-1]).any():
        settled = np.argsort(exact, kind="stable")
        order[places], exact = rows[settled], exact[settled]
    is_start[places[1:]] = exact[1:] != exact[:-1]
    return Runs(order, is_start)
