"""What right-censored labels say of the true labels' distribution (Kaplan and Meier, 1958)."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from lossfit.backend import weighted

MOST_TAIL_POINTS = 2000
# Under one of these a normal, gamma or log-normal tail is a straight line in the normal score.
STRAIGHTENERS: list[tuple[Callable[[np.ndarray], np.ndarray], ...]] = [
    (np.positive, np.positive),
    (np.cbrt, lambda x: x**3),
    (np.log, np.exp),
]


def uncensored_chance(y: np.ndarray, weight: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """For each row, the estimated chance that a true label of that size is not cut off."""
    _, place, chance = weighted.uncut(y, weight, censored)
    return chance[place]


def unseen_share(y: np.ndarray, weight: np.ndarray, censored: np.ndarray) -> float:
    """The estimated share of true labels that lie beyond every finished one."""
    if y[censored].max(initial=-np.inf) <= y[~censored].max(initial=-np.inf):
        return 0.0
    finished = weight[~censored] / uncensored_chance(y, weight, censored)[~censored]
    return max(1 - finished.sum() / weight.sum(), 0.0)


def completed(
    y: np.ndarray, weight: np.ndarray, censored: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A weighted sample that stands for the true labels: the rows it came from, labels, weights.

    Each finished label also counts for those like it that were cut off. What lies beyond all of
    them is a guess, which continues the trend of the largest.
    """
    censored = np.asarray(censored, dtype=bool)
    if censored.all():
        raise ValueError(
            "Every label is censored, so nothing shows how large they get. True marks a label "
            "that is only a lower bound."
        )
    rows = np.flatnonzero(~censored)
    share = weight[rows] / uncensored_chance(y, weight, censored)[rows] / weight.sum()
    filled = y[rows]
    if unseen := unseen_share(y, weight, censored):
        count = min(math.ceil(unseen * len(y)), MOST_TAIL_POINTS)
        beyond = np.flatnonzero(y > filled.max())
        tail = _tail(filled, share, y.max(), unseen * (np.arange(count) + 0.5) / count, unseen)
        rows, filled = np.append(rows, np.resize(beyond, count)), np.append(filled, tail)
        share = np.append(share, np.full(count, unseen / count))
    return rows, filled, share / share.mean()


def _tail(
    y: np.ndarray, share: np.ndarray, start: float, chances: np.ndarray, unseen: float
) -> np.ndarray:
    """The values that are exceeded with these chances, given that `unseen` lies beyond `start`."""
    values, place = np.unique(y, return_inverse=True)
    if len(values) < 3:
        return np.full(len(chances), start)
    mass = np.bincount(place, share)
    score = special.ndtri(np.clip(np.cumsum(mass) - mass / 2, 1e-12, 1 - 1e-12))
    upper = slice(len(values) // 2, None)
    unit = np.abs(values).max()
    fits = []
    for straighten, undo in STRAIGHTENERS if values[0] >= 0 else STRAIGHTENERS[:1]:
        moments = np.cov(score[upper], straighten(values[upper] / unit), aweights=mass[upper])
        slope = moments[0, 1] / moments[0, 0]
        further = slope * (special.ndtri(unseen) - special.ndtri(chances))
        tail = unit * undo(straighten(np.array(start / unit)) + further)
        fits.append((slope * moments[0, 1] / moments[1, 1], tail))
    tail = max(fits, key=lambda fit: fit[0])[1]
    return np.round(tail) if (values % 1 == 0).all() else tail
