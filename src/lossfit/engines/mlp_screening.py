"""Which columns of a wide table the network reads. Unlike trees, it drowns in idle ones."""

import numpy as np
from scipy import special, stats

from lossfit.engines.base import Sample

WIDE, ROWS_PER_COLUMN = 100, 200  # with fewer columns, or more rows for each, the network copes
ROWS_PER_GROUP, MOST_GROUPS = 50, 8
PASSES = 4
FAINT = 0.1  # a p-value that says nothing of one column, but much if many reach it


def telling_columns(sample: Sample, rows: np.ndarray) -> np.ndarray:
    """A mask of the columns that move the labels or their spread, if those are a clear few.

    Each pass takes out the effects found so far, which would hide weaker ones.
    """
    everything = np.ones(len(sample.levels), bool)
    if len(everything) <= max(WIDE, len(rows) / ROWS_PER_COLUMN):
        return everything
    groups = [_grouped(sample.X[rows, c], count) for c, count in enumerate(sample.levels)]
    weight, rest = sample.weight[rows], stats.rankdata(sample.y[rows])
    kept, chances = ~everything, []
    for _ in range(PASSES):
        rest -= np.average(rest, weights=weight)
        spread = np.abs(rest) - np.average(np.abs(rest), weights=weight)
        chances.append(_chances(groups, weight * rest))
        least = np.fmin(chances[-1], _chances(groups, weight * spread))
        found = np.flatnonzero(~kept & (least < 0.5 / len(kept)))  # about one is a false alarm
        kept[found] = True
        for column in found[np.argsort(least[found])]:
            totals, weights = (np.bincount(groups[column], x) for x in (weight * rest, weight))
            rest -= totals[groups[column]] / weights[groups[column]]
        if not len(found):
            break
    others = chances[0][~kept & ~np.isnan(chances[0])]
    is_diffuse = stats.binom.sf(np.sum(others < FAINT) - 1, len(others), FAINT) < 0.001
    return kept if kept.any() and not is_diffuse else everything


def _grouped(values: np.ndarray, levels: int | None) -> np.ndarray:
    """A number for each row's level, or for its range of values. Gaps are a group too."""
    gaps = np.isnan(values)
    if levels is None:
        count = int(np.clip(len(values) // ROWS_PER_GROUP, 3, MOST_GROUPS))
        edges = np.sort(values)[np.arange(1, count) * np.sum(~gaps) // count]
        # A value that is common enough to be an edge is a group of its own.
        values = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
        values -= (np.bincount(values) == 1)[values] & (values % 2)  # but a lone row is not
    groups = np.where(gaps, 0, values + 1).astype(int)
    return groups.astype(np.min_scalar_type(groups.max()))


@np.errstate(divide="ignore", invalid="ignore")
def _chances(groups: list[np.ndarray], centred: np.ndarray) -> np.ndarray:
    """Each column's p-value in an analysis of variance; NaN where there is nothing to compare."""
    between, sizes = np.zeros((2, len(groups)))
    for column, group in enumerate(groups):
        counts, totals = np.bincount(group), np.bincount(group, centred)
        between[column], sizes[column] = np.sum(totals**2 / counts.clip(1)), np.sum(counts > 0)
    unexplained = np.clip(1 - between / (centred @ centred), 0, 1)
    chances = special.betainc((len(centred) - sizes) / 2, (sizes - 1) / 2, unexplained)
    return np.where((sizes > 1) & (sizes < len(centred)), chances, np.nan)
