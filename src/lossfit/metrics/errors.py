"""How far predictions are from their labels."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lossfit.metrics import columns


def mae(y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The mean absolute error, which is lowest for the median."""
    from sklearn.metrics import mean_absolute_error

    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    return float(mean_absolute_error(y, prediction, sample_weight=weight))


def rmse(y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The root of the mean squared error, which is lowest for the mean."""
    from sklearn.metrics import root_mean_squared_error

    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    return float(root_mean_squared_error(y, prediction, sample_weight=weight))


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
    from sklearn.metrics import mean_tweedie_deviance

    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    if not math.isfinite(power) or 0 < power < 1:
        raise ValueError(f"power must be at most 0 or at least 1, as in 1.5; got {power}.")
    if power >= 2:
        columns.refuse(y <= 0, y, f"Tweedie deviance of power {power:g} needs y above 0")
    elif power >= 1:
        columns.refuse(y < 0, y, "Tweedie deviance needs y of 0 or more")
        # Predicting 0 for 0 is exactly right, but scikit-learn refuses it. So is 1 for 1.
        exact = (y == 0) & (prediction == 0)
        y, prediction = y + exact, prediction + exact
    if power:
        columns.refuse(prediction <= 0, prediction, "Tweedie deviance needs predictions above 0")
    return float(mean_tweedie_deviance(y, prediction, sample_weight=weight, power=power))


def angular_error(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None, period: float = 360
) -> float:
    """The mean distance the short way round a circle, in the labels' units."""
    if not 0 < period < math.inf:
        raise ValueError(f"period must be positive, such as 360 for degrees; got {period}.")
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    apart = np.abs(prediction - y) % period
    return float(np.average(np.minimum(apart, period - apart), weights=weight))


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
    from sklearn.metrics import mean_pinball_loss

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
    losses = [
        mean_pinball_loss(y, quantile, sample_weight=weight, alpha=level)
        for quantile, level in zip(table.T, levels, strict=True)
    ]
    return float(np.mean(losses))
