"""Buckets of a number line, and the labels' own distribution within each."""

from typing import NamedTuple

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array

# An outermost cell spreads its mass over these pieces: a tail a little heavier than exponential,
# with mean 1, so that labels beyond those seen still have a density.
_TAIL_SHARE = 0.6 * 0.4 ** np.arange(20) / (1 - 0.4**20)
_TAIL_KNOTS = np.concatenate([[0], np.cumsum(1.3 ** np.arange(20))])
_TAIL_KNOTS /= _TAIL_SHARE @ (_TAIL_KNOTS[:-1] + _TAIL_KNOTS[1:]) / 2


class Binning(NamedTuple):
    """Buckets in order, each made of uniform pieces. An atom is a bucket of no width."""

    low: Array  # for each bucket
    high: Array
    value: Array  # its mean
    mass: Array  # its share of the labels
    cuts_at: Array  # a label at or above one of these is in a later bucket
    cuts_above: Array  # and so is a label above one of these
    piece_low: Array  # for each piece
    piece_high: Array
    piece_share: Array  # of its bucket

    def bucket_of(self, y: Array) -> Array:
        """Each label's bucket. Labels beyond the ends count in the outer buckets."""
        xp = backend.of(y)
        # Cuts round as the labels did, so a float32 label still finds its atom.
        index = xp.count_below(backend.like(self.cuts_at, y), y, True)
        if self.cuts_above.shape[0]:
            index = index + xp.count_below(backend.like(self.cuts_above, y), y, False)
        return index

    def log_within(self, y: Array, index: Array) -> Array:
        """The log-mass (atoms) or log-density of each label, given its bucket."""
        xp = backend.of(y)
        low, high, share = (backend.like(part, y) for part in self[-3:])
        piece = xp.clip(xp.count_below(low, y, True) - 1, 0)
        width = high - low
        density = xp.log(share / xp.where(width > 0, width, 1.0))
        inside = (y >= xp.take(low, piece)) & (y <= xp.take(high, piece))
        spread_out = xp.where(inside, xp.take(density, piece), -np.inf)
        return xp.where(self.is_atom(y, index), 0.0, spread_out)

    def share_from(self, y: Array, index: Array) -> Array:
        """The share of each label's bucket at or above it; all of the last, past its end."""
        xp = backend.of(y)
        low, high, share = (backend.like(part, y) for part in self[-3:])
        count, last = share.shape[0], self.low.shape[0] - 1
        # Sums from the far end keep the digits of the upper tail.
        backwards = xp.integers(count - xp.cumsum(xp.zeros_like(share) + 1))
        onwards = xp.take(xp.cumsum(xp.take(share, backwards)), backwards)
        after = xp.concat([onwards[1:], xp.zeros_like(share[:1])])
        piece = xp.clip(xp.count_below(high, y, False), None, count - 1)
        width = xp.take(high - low, piece)
        fraction = (xp.take(high, piece) - y) / xp.where(width > 0, width, 1.0)
        fraction = xp.where(width > 0, xp.clip(fraction, 0.0, 1.0), 1.0)
        found = xp.take(after, piece) - xp.like(last - index, y) + fraction * xp.take(share, piece)
        whole = (y <= xp.take(backend.like(self.low, y), index)) | (y >= high[-1])
        passed = y >= xp.take(backend.like(self.high, y), index)
        return xp.where(whole, 1.0, xp.where(passed, 0.0, xp.clip(found, 1e-30, 1.0)))

    def is_atom(self, y: Array, index: Array) -> Array:
        xp = backend.of(y)
        low, high = backend.like(self.low, y), backend.like(self.high, y)
        return (y == xp.take(low, index)) & (y == xp.take(high, index))

    def piece_bucket(self) -> np.ndarray:
        return self.bucket_of(self.piece_low + (self.piece_high - self.piece_low) / 2)

    def nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A short quadrature for smooth functions: outcomes, their shares, and their buckets.

        Each run of pieces becomes the two points that have its mean, variance and skewness.
        """
        bucket, share = self.piece_bucket(), self.piece_share
        mass, width = share * self.mass[bucket], self.piece_high - self.piece_low
        # Runs shorten towards the tails, where pieces lie far apart.
        band = np.floor(4 * special.ndtri(np.clip(np.cumsum(mass) - mass / 2, 1e-9, 1 - 1e-9)))
        starts = np.diff(bucket + band, prepend=-np.inf) > 0
        run, total = np.cumsum(starts) - 1, np.add.reduceat(share, np.flatnonzero(starts))
        weight, origin = share / total[run], self.piece_low[starts]
        offset = self.piece_low - origin[run] + width / 2
        mean = np.bincount(run, weight * offset)
        offset -= mean[run]
        variance = np.bincount(run, weight * (offset**2 + width**2 / 12))
        third = np.bincount(run, weight * offset * (offset**2 + width**2 / 4))
        lean = third / np.where(variance > 0, 2 * variance, 1)
        reach = np.sqrt(variance + lean**2)
        upper = 0.5 - lean / np.where(reach > 0, 2 * reach, 1)
        outcomes = origin + mean + lean + np.array([-reach, reach])
        shares = total * np.array([1 - upper, upper])
        return outcomes.ravel(), shares.ravel(), np.tile(bucket[starts], 2)

    def to_numpy(self) -> Binning:
        return Binning(*(backend.to_numpy(part) for part in self))

    @classmethod
    def uniform(cls, edges: Array) -> Binning:
        """Buckets between consecutive edges, each uniform and equally likely."""
        edges = backend.to_numpy(edges)
        if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
            raise ValueError(f"edges must be two or more increasing numbers; got {edges}.")
        if not np.isfinite(edges).all():
            raise ValueError("edges must be finite; labels beyond them count in the outer buckets.")
        low, high = edges[:-1], edges[1:]
        return cls.assembled(low, high, np.ones(len(low)), np.arange(len(low)))

    @classmethod
    def assembled(
        cls, low: np.ndarray, high: np.ndarray, mass: np.ndarray, bucket: np.ndarray
    ) -> Binning:
        """From pieces in order, with each one's mass and bucket."""
        bucket_mass = np.bincount(bucket, mass)
        share = mass / bucket_mass[bucket]
        first = np.flatnonzero(np.diff(bucket, prepend=-1))
        starts, ends = low[first], high[np.append(first[1:], len(bucket)) - 1]
        anchor = np.clip(0, starts, ends)  # sums about a near point keep the labels' precision
        offset = (low - anchor[bucket]) / 2 + (high - anchor[bucket]) / 2
        value = anchor + np.bincount(bucket, share * offset)
        cuts = ends[:-1] + (starts[1:] - ends[:-1]) / 2
        after_atom = (starts[:-1] == ends[:-1]) & (cuts == ends[:-1])
        return cls(
            starts, ends, value, bucket_mass / bucket_mass.sum(),
            cuts[~after_atom], cuts[after_atom], low, high, share,
        )  # fmt: skip


def pieces_with_mean(
    low: np.ndarray, high: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split each cell at `mean` into two uniform pieces whose mixture has just that mean.

    Returns the pieces' lower ends, upper ends and shares, each (cells, 2).
    """
    margin = np.maximum(1e-15 * (high - low), 4 * np.spacing(np.abs(mean)))
    narrow = high - low <= 2 * margin
    mean = np.where(narrow, low, np.clip(mean, low + margin, high - margin))
    upper = np.where(narrow, 1.0, (mean - low) / np.where(narrow, 1.0, high - low))
    return np.stack([low, mean], 1), np.stack([mean, high], 1), np.stack([1 - upper, upper], 1)


def tail_pieces(edge: float, mean: float, limit: float) -> tuple[np.ndarray, ...]:
    """Pieces that fall away from `edge`, have this mean, and stop short of `limit`."""
    knots = edge + (mean - edge) * _TAIL_KNOTS
    if abs(knots[-1] - edge) > abs(limit - edge) or len(np.unique(knots)) < len(knots):
        limit = limit if np.isfinite(limit) else knots[-1]
        ends = np.sort([edge, limit])
        return tuple(part[0] for part in pieces_with_mean(ends[:1], ends[1:], np.array([mean])))
    step = 1 if mean > edge else -1
    return knots[::step][:-1], knots[::step][1:], _TAIL_SHARE[::step]
