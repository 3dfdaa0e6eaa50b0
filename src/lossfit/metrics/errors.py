"""How far predictions are from their labels."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lossfit.metrics import columns


def mae(y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The mean absolute error, which is lowest for the median."""
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    return float(np.average(np.abs(y - prediction), weights=weight))


def rmse(y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The root of the mean squared error, which is lowest for the mean."""
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    return math.sqrt(np.average((y - prediction) ** 2, weights=weight))


def total_ratio(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The predicted total over the actual total; NaN if that is 0."""
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    actual = np.average(y, weights=weight)
    return float(np.average(prediction, weights=weight) / actual) if actual else math.nan


def tweedie_deviance(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None, power: float = 1.5
) -> float:
    """The mean Tweedie deviance: Poisson's at `power` 1, the gamma's at 2."""
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    if not math.isfinite(power) or 0 < power < 1:
        raise ValueError(f"power must be at most 0 or at least 1, as in 1.5; got {power}.")
    if power >= 2:
        columns.refuse(y <= 0, y, f"Tweedie deviance of power {power:g} needs y above 0")
    elif power >= 1:
        columns.refuse(y < 0, y, "Tweedie deviance needs y of 0 or more")
        # Predicting 0 for 0 is exactly right, as is 1 for 1, which the formula can take.
        exact = (y == 0) & (prediction == 0)
        y, prediction = y + exact, prediction + exact
    if power:
        columns.refuse(prediction <= 0, prediction, "Tweedie deviance needs predictions above 0")
    return float(np.average(_deviances(y, prediction, power), weights=weight))


def _deviances(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    if power == 0:
        return (y - mean) ** 2
    if power == 1:
        return 2 * (y * np.log(np.where(y > 0, y / mean, 1)) - y + mean)
    if power == 2:
        return 2 * (np.log(mean / y) + y / mean - 1)
    a, b = 1 - power, 2 - power
    return 2 * (np.maximum(y, 0) ** b / (a * b) + mean**b * (1 / b - y / mean / a))


def angular_error(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None, period: float = 360
) -> float:
    """The mean distance the short way round a circle, in the labels' units."""
    if not 0 < period < math.inf:
        raise ValueError(f"period must be positive, such as 360 for degrees; got {period}.")
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    return float(np.average(distance(y, prediction, period), weights=weight))


def distance(y: np.ndarray, prediction: np.ndarray, period: float | None) -> np.ndarray:
    """Each row's absolute error, the short way round if there is a period."""
    apart = np.abs(y - prediction)
    return apart if period is None else np.minimum(apart := apart % period, period - apart)


def weighted_kappa(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Cohen's kappa with quadratic weights, after moving each prediction to the nearest rating.

    The ratings are the whole numbers in the labels' range, or the labels' own values if some are
    not whole. Constant labels score 0.
    """
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    ratings = np.unique(y)
    if len(ratings) == 1:
        return 0.0
    if (ratings == ratings.round()).all():
        rated = np.clip(np.floor(prediction + 0.5), ratings[0], ratings[-1])
    else:
        rated = ratings[np.searchsorted((ratings[1:] + ratings[:-1]) / 2, prediction, "right")]
    # scikit-learn's table of ratings by ratings grows as their square, and skips unused ones.
    centre = np.average(y, weights=weight)
    by_chance = np.average((y - centre) ** 2 + (rated - centre) ** 2, weights=weight)
    return float(1 - np.average((y - rated) ** 2, weights=weight) / by_chance)


def pinball(
    y: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The pinball loss, averaged over rows and levels. `quantiles` has a column for each level."""
    y, levels = columns.column("y", y), columns.numbers("levels", levels).ravel()
    columns.refuse(~((levels >= 0) & (levels <= 1)), levels, "levels must lie between 0 and 1")
    table = columns.numbers("quantiles", quantiles)
    table = table[:, None] if table.ndim == 1 else table
    if table.shape != (len(y), len(levels)) or not len(levels):
        raise ValueError(
            "quantiles must have a row for each label and a column for each level, "
            f"{(len(y), len(levels))}, but has the shape {table.shape}."
        )
    weight, used = columns.weights(sample_weight, len(y))
    y, table = columns.finite("y", y, used), columns.finite("quantiles", table, used)
    miss = y[:, None] - table
    return float(np.average(miss * (levels - (miss < 0)), axis=0, weights=weight).mean())
