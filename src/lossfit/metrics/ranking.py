"""How well predictions put rows in order."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lossfit.metrics import columns
from lossfit.metrics.columns import Weight
from lossfit.metrics.inversions import inversions
from lossfit.metrics.ordering import Runs, runs


def normalized_gini(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The area between the gain curve and the diagonal, over that of a perfect order.

    Tied predictions share their ranks, so a constant scores 0 in any row order.
    """
    y, prediction, weight = _checked(y, prediction, sample_weight)
    if y.min() == y.max():
        return 0.0
    excess = y - np.average(y, weights=weight)
    if weight is not None:
        excess *= weight

    def area(ranked: Runs) -> float:
        return ranked.totals(excess) @ _midranks(ranked.totals(weight))

    if weight is None:  # tied labels are interchangeable, so their values alone will do
        ranks = np.arange(1.0 - len(y), len(y), 2)
        best = np.sort(excess) @ ranks
    else:
        best = area(runs(y))
    return float(np.clip(area(runs(prediction)) / best, -1, 1))


def spearman(y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The correlation of the ranks, which ties share. It is 0 if either column is constant."""
    y, prediction, weight = _checked(y, prediction, sample_weight)
    if y.min() == y.max() or prediction.min() == prediction.max():
        return 0.0
    first, second = (
        _midranks(ranked.totals(weight))[ranked.codes()] for ranked in (runs(y), runs(prediction))
    )
    covariance, *variances = (
        np.average(product, weights=weight) for product in (first * second, first**2, second**2)
    )
    return float(np.clip(covariance / math.sqrt(math.prod(variances)), -1, 1))


def nonzero_auc(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The ROC AUC for telling rows with y > 0 from the others; NaN unless there are both."""
    y, prediction, weight = _checked(y, prediction, sample_weight)
    if y.min() > 0 or y.max() <= 0:
        return math.nan
    return xauc(y > 0, prediction, sample_weight=weight)


def xauc(
    y: ArrayLike,
    prediction: ArrayLike,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of all pairs with different labels that the predictions put in the right order.

    A tied prediction earns half, and a pair weighs the product of its rows' weights. With
    `groups`, it is each group's own score, averaged by the groups' weights; a group whose labels
    are all alike has none. With no pair to judge, the result is 0.5.
    """
    rows = len(labels := columns.column("y", y))
    y, prediction, weight = _checked(labels, prediction, sample_weight)
    if groups is not None:
        group = _group_codes(groups, rows, columns.weights(sample_weight, rows)[1])
        return _xauc_within(group, y, prediction, np.ones(len(y)) if weight is None else weight)
    if y.min() == y.max():
        return 0.5
    wrong, pairs = _wrong_pairs(y, prediction, weight)
    return float(np.clip(1 - wrong / pairs, 0, 1))


def _xauc_within(
    group: np.ndarray, y: np.ndarray, prediction: np.ndarray, weight: np.ndarray
) -> float:
    # Ranked by group first, a pair from two groups is never in the wrong order.
    y, prediction = (runs(_ranks_by(group, values)).codes() for values in (y, prediction))
    label_weight, group_weight = np.bincount(y, weight), np.bincount(group, weight)
    owner = np.empty(len(label_weight), dtype=np.intp)
    owner[y] = group
    pairs = np.bincount(owner, label_weight * (group_weight[owner] - label_weight)) / 2
    judged = (np.bincount(owner) > 1) & (pairs > 0)
    if not judged.any():
        return 0.5
    # Rescaled so that each group's pairs add up to its weight, one count serves all groups.
    scale = np.sqrt(np.divide(group_weight, pairs, out=np.zeros(len(pairs)), where=judged))
    wrong, _ = _wrong_pairs(y.astype(float), prediction.astype(float), weight * scale[group])
    return float(np.clip(1 - wrong / group_weight[judged].sum(), 0, 1))


def _ranks_by(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    return group * float(len(values)) + runs(values).codes()


def _wrong_pairs(y: np.ndarray, prediction: np.ndarray, weight: Weight) -> tuple[float, float]:
    """Among pairs with different labels: the weight of the misordered, and that of all."""
    by_prediction = runs(prediction)
    by_label = runs(y.take(by_prediction.order))
    ranks, tied = by_label.order, 0.0
    ordered = None if weight is None else weight.take(by_prediction.order)
    final = None if ordered is None else ordered.take(ranks)
    if not by_prediction.is_start.all():
        ranks = (np.cumsum(by_prediction.is_start, dtype=np.uint32) - 1).take(ranks)
        either_differs = by_label.is_start.copy()
        either_differs[1:] |= ranks[1:] != ranks[:-1]
        tied = _pairs_across(either_differs, final) - _pairs_across(by_prediction.is_start, ordered)
    return inversions(ranks, final) + tied / 2, _pairs_across(by_label.is_start, final)


def _pairs_across(is_start: np.ndarray, weight: Weight) -> float:
    """The weight of the pairs whose rows lie in different runs."""
    if weight is None:
        # A stretch of k rows that repeat a value holds k(k + 1)/2 tied pairs.
        turns = np.flatnonzero(np.diff(is_start, append=True))
        lengths = turns[1::2] - turns[::2]
        return (len(is_start) * (len(is_start) - 1) - int(lengths @ (lengths + 1))) / 2
    mass = weight if is_start.all() else np.add.reduceat(weight, np.flatnonzero(is_start))
    return float(mass[1:] @ np.cumsum(mass[:-1]))


def _group_codes(groups: Any, rows: int, used: np.ndarray | slice) -> np.ndarray:
    names = columns.one_column("groups", np.asarray(groups), rows)[used]
    try:
        missing = (names != names).any() or (names.dtype == object and None in names)
    except TypeError:  # pandas' NA cannot be compared
        missing = True
    if missing:
        raise ValueError("groups has missing values. Fill them in, or drop those rows.")
    if names.dtype != object:
        return np.unique(names, return_inverse=True)[1]
    seen: dict[Any, int] = {}
    return np.array([seen.setdefault(name, len(seen)) for name in names])


def _checked(y: Any, prediction: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, Weight]:
    y, prediction, weight = columns.checked(y, prediction, sample_weight)
    if weight is None or weight.min() == weight.max():
        return y, prediction, None
    return y, prediction, weight / weight.max()  # or else their products could overflow


def _midranks(mass: np.ndarray) -> np.ndarray:
    """The weight below each distinct value, less the weight above it."""
    ranks = np.cumsum(mass)
    total = ranks[-1]
    ranks *= 2
    ranks -= mass
    ranks -= total
    return ranks
