"""Counting the pairs of a sequence that are out of order."""

import numpy as np

from lossfit.metrics.columns import Weight


def inversions(values: np.ndarray, weight: Weight) -> float:
    """The pairs whose earlier value is the greater, each counting as its weights' product."""
    weight = np.ones(len(values)) if weight is None else weight
    total = 0.0
    for bit in reversed(range(int(values.max()).bit_length())):
        high, prefix = (values >> bit & 1).astype(bool), values >> bit + 1
        before = np.cumsum(weight * high) - weight * high
        is_start = np.append(True, prefix[1:] != prefix[:-1])
        total += (before - np.maximum.accumulate(before * is_start)) @ (weight * ~high)
        order = np.argsort(high, kind="stable")
        values, weight = values[order], weight[order]
    return float(total)
