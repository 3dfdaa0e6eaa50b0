"""Columns that would make a comparison mislead: identifiers, those that hold the answer, and
those that tell which labels are censored."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import stats

from lossfit import metrics
from lossfit.comparison.task import Task
from lossfit.features import Features, Table

MOST_ROWS = 20_000
NEARLY_ALL = 0.95
GIVES_AWAY = 0.99  # the share of variance that one column explains
UNEVEN, SURE = 0.15, 4.5  # a bin's weight is off by this share, and this many standard errors
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(u?u?id|guid|key|index|row|no)$|^unnamed|^$)|[a-z]I[Dd]$")
_ENTITY = re.compile(r"(?i:[\W_]id$)|[a-z]I[Dd]$")


class Screening(NamedTuple):
    identifiers: list[str]
    leaks: list[str]
    warnings: list[str]
    notes: list[str]


def screen(task: Task, spared: Collection[str], rng: np.random.Generator) -> Screening:
    rows = np.sort(rng.permutation(len(task.y))[:MOST_ROWS])
    table = Table(task.features(rows))
    features = Features.fit(table)
    matrix, y = features.transform(table), task.y[rows]
    firsts = np.searchsorted(features.owners, np.arange(len(features.columns)))
    ranks = stats.rankdata(y)
    has_zeros = task.is_amount and min((y == 0).sum(), (y != 0).sum()) >= 10
    identifiers, leaks, repeated, uneven = [], {}, [], []
    surplus = None
    if task.censored is not None:
        weight = task.weight[rows]
        surplus = metrics.capped(y, task.censored[rows], weight).weight - weight
    for column, first in zip(features.columns, firsts, strict=True):
        name, values = column.name, matrix[:, first]
        bins = _bins(values, column.kind == "category")
        # The sample is a quick first test: in it, even a column that does repeat can seem not to.
        tests = (_is_identifier(name, column.kind, t, len(task.y)) for t in (table, task.table))
        if name not in spared and all(tests):
            identifiers.append(name)
        elif _explained(ranks, bins) > GIVES_AWAY:
            leaks[name] = "gives the target away: alone, it puts nearly every row in order"
        elif has_zeros and _explained(y == 0, bins) > GIVES_AWAY:
            leaks[name] = "gives away which rows are zero"
        elif task.groups is None and _ENTITY.search(name) and len(np.unique(values)) > 20:
            repeated.append(name)
        if surplus is not None:
            coarse = bins if column.kind == "category" else 5 * bins // (bins.max() + 1)
            uneven += [name] * _is_uneven(surplus, weight, coarse)
    if len(identifiers) == len(features.columns):
        identifiers = []
    warnings = [
        f"Column {name!r} {fault}. If it is not known when you predict, these scores are too "
        "good: leave it out (--ignore)."
        for name, fault in leaks.items()
    ]
    if uneven:
        warnings.append(
            f"The chance of being censored depends on {', '.join(map(repr, uneven[:5]))}"
            f"{' and more' * (len(uneven) > 5)}. The fits allow for that, but the scores assume "
            "otherwise, and may mislead. Compare again on rows that were followed about as long."
        )
    notes = []
    if identifiers:
        notes.append(f"Left out as identifiers: {', '.join(map(repr, identifiers))}.")
    if repeated:
        notes.append(
            f"Rows share values of {', '.join(map(repr, repeated))}. If you will predict for new "
            "ones, score on whole groups (--group, or groups=)."
        )
    return Screening(identifiers, list(leaks), warnings, notes)


def _is_identifier(name: str, kind: str, table: Table, all_rows: int) -> bool:
    """Text that hardly repeats; or such whole numbers, if they count rows or are named as keys."""
    column = table.column(name)
    if kind == "date":
        return False
    cells = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
    if kind == "number" and not all(isinstance(x, int | float) and x % 1 == 0 for x in cells):
        return False
    distinct = set(cells)
    if len(distinct) < NEARLY_ALL * len(cells):
        return False
    if kind == "category":
        return sum(isinstance(cell, str) for cell in distinct) >= NEARLY_ALL * len(cells)
    counts_rows = len(distinct) == len(cells) and max(distinct) - min(distinct) < 1.05 * all_rows
    return counts_rows or bool(_IDENTIFIER.search(name))


def _bins(values: np.ndarray, is_category: bool) -> np.ndarray:
    """Bins of about equal size. Gaps, and any value that fills a bin, get one of their own."""
    if not is_category:
        ranked = np.sort(values)
        edges = np.unique(ranked[:: max(len(values) // 100, 4)])
        shared = edges[np.searchsorted(ranked, edges, "right") - np.searchsorted(ranked, edges) > 3]
        places = np.searchsorted(edges, values) + np.searchsorted(shared, values, "right")
        values = np.where(np.isnan(values), -1, places)
    return np.unique(values, return_inverse=True)[1]


def _is_uneven(surplus: np.ndarray, weight: np.ndarray, bins: np.ndarray) -> bool:
    """If cuts fall at random, censoring's weights give each bin back the weight that it lost."""
    variance = np.maximum(np.bincount(bins, surplus**2), np.bincount(bins) * np.mean(surplus**2))
    allowed = np.maximum(UNEVEN * np.bincount(bins, weight), SURE * np.sqrt(variance))
    return bool((np.abs(np.bincount(bins, surplus)) > allowed).any())


def _explained(y: np.ndarray, bins: np.ndarray) -> float:
    """The share of y's variance that the mean of the other rows in each row's bin explains."""
    y = y - y.mean()
    others = np.bincount(bins)[bins] - 1
    missed = (y - (np.bincount(bins, y)[bins] - y) / np.maximum(others, 1))[others > 0]
    if len(missed) < NEARLY_ALL * len(y) or not y.any():
        return 0.0
    return float(1 - np.mean(missed**2) / np.mean(y**2))
