"""Totals along the order of the predictions, highest first."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lossfit.metrics import columns
from lossfit.metrics.ordering import runs

CURVE_POINTS = 201
ROUNDING = 1e-12


class Deciles(NamedTuple):
    """Ten entries each, the highest predictions first."""

    weight: np.ndarray  # a tenth of the total weight, or of the rows
    predicted: np.ndarray  # the mean prediction
    actual: np.ndarray  # the mean label


def decile_table(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None
) -> Deciles:
    """Cut the rows into tenths of equal weight. A row or a tie across a cut is shared out."""
    bounds, predicted, actual = _levels(y, prediction, sample_weight)
    cuts = np.linspace(0, bounds[-1], 11)
    # A sliver of a neighbour, left by rounding, would spoil a tenth whose labels are all 0.
    nearest = bounds[np.searchsorted(bounds, cuts - ROUNDING * bounds[-1])]
    cuts = np.where(nearest - cuts <= ROUNDING * bounds[-1], nearest, cuts)
    means = np.empty((2, 10))
    for decile, (low, high) in enumerate(pairwise(cuts)):
        first, last = np.searchsorted(bounds, low, "right") - 1, np.searchsorted(bounds, high)
        share = np.diff(np.clip(bounds[first : last + 1], low, high)) / (high - low)
        means[:, decile] = share @ predicted[first:last], share @ actual[first:last]
    return Deciles(np.diff(cuts), *means)


def decile_mape(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The mean of |predicted − actual| / |actual| over the deciles whose actual mean is not 0."""
    _, predicted, actual = decile_table(y, prediction, sample_weight)
    judged = actual != 0
    return (
        float(np.abs(predicted[judged] / actual[judged] - 1).mean()) if judged.any() else math.nan
    )


def gain_curve(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The share of the labels' total that each top share of the weight holds, from (0, 0).

    It runs straight across ties, and has at most 201 points. It is NaN if the total is 0.
    """
    bounds, _, actual = _levels(y, prediction, sample_weight)
    gained = np.append(0, np.cumsum(np.diff(bounds) * actual))
    share, gain = bounds / bounds[-1], gained / (gained[-1] or math.nan)
    if len(share) <= CURVE_POINTS:
        return share, gain
    even = np.linspace(0, 1, CURVE_POINTS)
    return even, np.interp(even, share, gain)


def _levels(
    y: Any, prediction: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For falling distinct predictions: the running weight from 0, the value, the mean label."""
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    ranked = runs(-prediction)
    mass = ranked.totals(weight)
    actual = ranked.totals(y if weight is None else weight * y) / mass
    return np.append(0, np.cumsum(mass)), prediction.take(ranked.order[ranked.is_start]), actual
