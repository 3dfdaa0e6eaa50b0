"""Weighted summaries of a column of labels, in NumPy."""

import numpy as np

# Sums of weights that differ only by rounding count as equal, so scaling weights changes nothing.
ROUNDING = 1e-9


def tally(y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values in order, each one's share of the weight, and its count of rows."""
    if weight.min() == weight.max():
        values, counts = np.unique(y, return_counts=True)
        return values, counts / len(y), counts
    values, inverse, counts = np.unique(y, return_inverse=True, return_counts=True)
    return values, np.bincount(inverse, weight) / weight.sum(), counts


def uncut(y: np.ndarray, weight: np.ndarray, censored: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct values, each row's place among them, and for each value Kaplan and Meier's
    chance that a true label of that size is not cut off. Of equal labels, the censored leave
    first: they tell nothing of whether the true label is just that value."""
    values, place = np.unique(y, return_inverse=True)
    at_risk = np.cumsum(np.bincount(place, weight)[::-1])[::-1]
    hazard = np.bincount(place, weight * censored) / at_risk
    return values, place, np.cumprod(np.maximum(1 - hazard, 0))


def mean(y: np.ndarray, weight: np.ndarray) -> float:
    return float(np.average(y, weights=weight))


def std(y: np.ndarray, weight: np.ndarray) -> float:
    deviation = y - mean(y, weight)
    largest = np.abs(deviation).max() or 1.0  # squares of very large or small labels overflow
    return float(largest * np.sqrt(mean((deviation / largest) ** 2, weight)))


def quantile(y: np.ndarray, weight: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The values that minimise the pinball loss; the midpoint where a whole range does."""
    values, share, _ = tally(y, weight)
    cumulative = np.cumsum(share)[:-1]
    low = values[np.searchsorted(cumulative, levels - ROUNDING)]
    high = values[np.searchsorted(cumulative, levels + ROUNDING)]
    return low + (high - low) / 2


def median(y: np.ndarray, weight: np.ndarray) -> float:
    return float(quantile(y, weight, np.array([0.5]))[0])


def centre_and_spread(y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """The median, and the median distance from it of the other labels. The spread is positive."""
    centre = median(y, weight)
    others = y != centre
    if not others.any():
        return centre, abs(centre) or 1.0
    return centre, median(np.abs(y[others] - centre), weight[others])
