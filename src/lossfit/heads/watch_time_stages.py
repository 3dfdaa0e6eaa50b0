"""Buckets that know a video's length, and how likely each is among videos of like length.

Early exits follow the clock and late ones follow the video, so there are three stages, each with a
`Binning` of its own: time from the start, the share of the closing stretch, and time past the end.
A video uses the first stage's buckets that fit well within it; its closing stretch is the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Binning
from lossfit.heads import bucketing

OPENING = 2**-0.25  # the most of a video that the first stage covers; irrational, so nothing ties
CLOSING_EDGES = (0.0, *(1 - 0.45 ** np.arange(1, 5)), 1.0)
LENGTH_GROUPS = 16  # of equal mass; each is cut again wherever another bucket comes to fit
BANDWIDTH = 0.15  # lengths whose logarithms are this close count as alike
REACHES = (16, 4, 4, 1)  # how many buckets on each side share a departure from the common shape
PRIOR_ROWS = 5.0  # how many rows' worth of evidence holds a group's bucket to the common shape
CLOSED = -1e30  # the logit of a bucket that a video has no room for; finite, to keep 0 × ∞ out


class Layout(NamedTuple):
    """Groups of like length, from the shortest; a last group is for rows with no length."""

    cuts: Array  # between the groups with a length
    n_open: Array  # for each group, how many of the first stage's buckets it uses
    edge: Array  # and where they end

    @classmethod
    def fitted(cls, first: Binning, length: np.ndarray, weight: np.ndarray) -> Layout:
        needed = first.high / OPENING  # the length that each bucket needs
        cuts, known = np.union1d(needed, [0.0]), length > 0
        if known.any():
            tally = bucketing.Tally(length[known], weight[known], LENGTH_GROUPS, ())
            cuts = np.union1d(cuts, tally.midpoints(tally.equal_mass_gaps(LENGTH_GROUPS)))
        n_open = np.append(np.searchsorted(needed, cuts, side="right"), len(needed))
        return cls(cuts, n_open, np.append(0.0, first.high)[n_open])

    def group_of(self, length: Array) -> Array:
        xp = backend.of(length)
        found = xp.count_below(backend.like(self.cuts, length), length, True) - 1
        return xp.where(length > 0, found, self.cuts.shape[0])

    def place(self, first: Binning, y: Array, length: Array) -> Place:
        xp, group = backend.of(y), self.group_of(length)
        n_open, edge = (xp.take(backend.like(table, y), group) for table in self[1:])
        bucket = first.bucket_of(y)
        is_after = (length > 0) & (y >= length)
        is_closing = (xp.like(bucket, y) >= n_open) & ~is_after
        share = (y - edge) / xp.where(length > 0, length - edge, 1.0)
        return Place(group, bucket, is_closing, share, is_after, y - length)


class Place(NamedTuple):
    """Where each label lies in each stage, and which stage it belongs to."""

    group: Array
    bucket: Array
    is_closing: Array
    share: Array
    is_after: Array
    past: Array

    def number(self, first: Binning, closing: Binning, after: Binning) -> Array:
        """The label's bucket, counting on through the stages."""
        xp, skipped = backend.of(self.share), first.mass.shape[0]
        index = xp.where(self.is_closing, skipped + closing.bucket_of(self.share), self.bucket)
        skipped += closing.mass.shape[0]
        return xp.where(self.is_after, skipped + after.bucket_of(self.past), index)


def later_binnings(
    place: Place, weight: np.ndarray, n_buckets: int, unit: float
) -> tuple[Binning, Binning]:
    """The binnings of the closing stretch and of the time past the end."""

    def tally(x: Array, rows: np.ndarray, atoms: tuple[float, ...]) -> bucketing.Tally:
        if not rows.any():  # a stage that no label reaches still needs buckets
            return bucketing.Tally(np.array(atoms or (0.5,)), np.ones(1), n_buckets, atoms)
        return bucketing.Tally(x[rows], weight[rows], n_buckets, atoms)

    # Labels on a grid give values that differ only by rounding, which no cut may part.
    share = np.clip(np.round(place.share, 9), 1e-9, 1 - 1e-9)
    step = unit * 2.0**-30
    closing = tally(share, place.is_closing, ())
    after = tally(np.round(place.past / step) * step, place.is_after, (0.0,))
    return (
        bucketing.fit_binning(closing, n_buckets, CLOSING_EDGES),
        bucketing.fit_binning(after, n_buckets, "tapered"),
    )


def chances(
    counts: np.ndarray, layout: Layout, log_length: np.ndarray, binnings: Sequence[Binning]
) -> np.ndarray:
    """Each group's chance of each bucket, from the weight of labels in it: (groups, buckets).

    Groups share one shape, cut to their open buckets, and depart from it as like groups do.
    """
    rows, first = counts.sum(axis=1, keepdims=True), binnings[0].mass
    stage = np.repeat(range(len(binnings)), [len(binning.mass) for binning in binnings])
    is_open = np.arange(len(stage)) < layout.n_open[:, None]
    is_open[:-1, len(first) :] = True

    def raked(table: np.ndarray, total: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """`table` with its columns scaled until the groups together give each its total."""
        for _ in range(100):
            table = table / table.sum(axis=1, keepdims=True)
            table = table * np.sqrt((total + 1e-12) / ((weight * table).sum(axis=0) + 1e-12))
        return table / table.sum(axis=1, keepdims=True)

    # A trace of a label keeps each open bucket possible, and settles those that no group reaches.
    usual = np.append(first, counts.sum(axis=0)[len(first) :] / counts.sum()) + 1e-3 / len(stage)
    padded = counts + 1e-4 * is_open * usual / len(counts) * counts.sum() ** 0.5
    total, weight = padded.sum(axis=0), padded.sum(axis=1, keepdims=True)
    table = raked(is_open * total, total, weight)
    table[-1, : len(first)] = first  # with no length, the start is the shape of all labels
    # Lengths beyond those seen are like the nearest seen.
    if len(seen := log_length[:-1][rows[:-1, 0] > 0]):
        log_length = np.clip(log_length, seen.min(), seen.max())
    alike = _closeness(log_length, BANDWIDTH)
    alike[-1] = alike[:, -1] = np.arange(len(alike)) == len(alike) - 1
    # Broad departures come first, so that a sparse bucket follows its neighbours.
    for reach in REACHES:
        beside = _closeness(np.arange(len(stage)), reach) * (stage[:, None] == stage)
        found, expected = (alike @ x @ beside + PRIOR_ROWS for x in (counts, rows * table))
        table = raked(table * found / expected, total, weight)
    return table


def _closeness(x: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.exp(-0.5 * ((x[:, None] - x) / bandwidth) ** 2)
