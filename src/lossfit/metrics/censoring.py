"""Scoring against labels of which some are only lower bounds.

Nothing can be known of values beyond the last cut, so labels and distributions are both capped at a
horizon. Rows cut off below it are dropped, and the others are weighted to stand in for them.
"""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lossfit import backend
from lossfit.backend import weighted
from lossfit.metrics import columns

if TYPE_CHECKING:
    from lossfit.distributions import Distribution

LEAST_CHANCE = 0.2  # of escaping the cut, so that no row stands in for more than five
EXPLANATION = (
    "Censored labels are lower bounds, so the scores are of values capped at {cap}, and say "
    "nothing of what lies beyond. Rows cut off below the cap are left out, and the others are "
    "weighted to stand in for them, which is fair if cuts fall regardless of a row's features and "
    "value."
)
_TAIL = np.array([1e-6, 1e-4, 1e-3, 0.01, 0.04])
_LEVELS = np.concatenate([_TAIL, np.linspace(0.1, 0.9, 9), 1 - _TAIL[::-1]])
_NODES = 5


class Capped(NamedTuple):
    """A sample of min(true value, horizon), with an entry for each row."""

    y: np.ndarray
    weight: np.ndarray  # 0 where a label was cut off below the horizon
    horizon: float


def capped(
    y: ArrayLike,
    censored: ArrayLike | None,
    sample_weight: ArrayLike | None = None,
    horizon: float | None = None,
) -> Capped:
    """Labels and weights on which any score estimates its value on the capped true labels.

    Where `censored` is true, the true value is at least `y`. A weight is the inverse of the
    Kaplan-Meier chance of not being cut off, which assumes that cuts are independent of the
    features and the true value. The default horizon is the largest label with a chance of 0.2 or
    more, or infinity if none is censored.
    """
    y = columns.column("y", y)
    given, used = columns.weights(sample_weight, len(y))
    labels = columns.finite("y", y, used)
    mass = np.ones(len(labels)) if given is None else given
    marks = np.zeros(len(y)) if censored is None else columns.column("censored", censored, len(y))
    marks = marks[used]
    columns.refuse((marks != 0) & (marks != 1), marks, "censored must be true or false, 1 or 0")
    cut = marks == 1
    values, place, past = weighted.uncut(labels, mass, cut)
    reaching = np.append(1.0, past)
    if horizon is None:
        horizon = values[reaching[:-1] >= LEAST_CHANCE][-1] if cut.any() else math.inf
    elif not horizon > -math.inf:
        raise ValueError(f"horizon must be a number; got {horizon}.")
    elif horizon > values[-1] and cut[labels == values[-1]].any():
        raise ValueError(
            f"horizon must be at most {values[-1]:g}, the largest label: that is censored, so "
            f"nothing is known beyond it; got {horizon:g}."
        )
    is_below = labels < horizon
    chance = np.where(is_below, past[place], reaching[np.searchsorted(values, horizon)])
    weight = np.zeros(len(y))
    weight[used] = np.where(cut & is_below, 0, mass / chance)
    return Capped(np.minimum(y, horizon), weight, float(horizon))


def capped_mean(distribution: "Distribution", horizon: float) -> np.ndarray:
    """Each row's E[min(outcome, horizon)]: the prediction to set beside capped labels."""
    if horizon == math.inf:
        return backend.to_numpy(distribution.mean())
    return capped_mean_and_crps(distribution, np.full(distribution.shape, horizon), horizon)[0]


def capped_mean_and_crps(
    distribution: "Distribution", y: np.ndarray, horizon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Both are integrals of the cdf that stop at the horizon, so no tail can disturb them."""
    y = np.minimum(y, horizon)
    # Between a row's own quantiles its cdf is nearly straight, and large atoms lie on the knots.
    quantiles = np.minimum(backend.to_numpy(distribution.quantile(_LEVELS)), horizon)
    knots = np.sort(np.broadcast_arrays(*quantiles.T, y, horizon), axis=0)
    mean, crps = np.array(knots[0]), np.zeros(y.shape)
    nodes, shares = np.polynomial.legendre.leggauss(_NODES)
    for low, high in pairwise(knots):
        if not (is_wide := high > low).any():
            continue
        # Atoms and the horizon leave most rows nothing between two knots.
        rows: Any = is_wide if distribution.shape and is_wide.mean() < 0.7 else ...
        some = distribution if rows is ... else distribution[rows]
        start, half, is_past = low[rows], (high - low)[rows] / 2, (low >= y)[rows]
        below = np.array([backend.to_numpy(some.cdf(start + half * (1 + x))) for x in nodes])
        mean[rows] += half * (shares @ (1 - below))
        crps[rows] += half * (shares @ (below - is_past) ** 2)
    return mean, crps
