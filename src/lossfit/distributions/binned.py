"""A distribution over buckets."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.backend.symbols import Symbol, symbol
from lossfit.distributions import profile, roots
from lossfit.distributions.base import Distribution, require_shares
from lossfit.distributions.binning import Binning
from lossfit.distributions.lookup import Lookup

_FEW_PIECES = 64  # up to this many, a quadrature can afford several nodes in each
_FAR_TAIL = 1e-5  # below this, rounding in a sum of probabilities spoils its second differences


class BucketModel(Protocol):
    """Turns a few numbers for each row into its buckets' probabilities, when they are needed."""

    def probabilities(self, raw: Array) -> Array: ...

    def log_probability(self, raw: Array, index: Array) -> Array:
        """For one `index` in each row; or for several, where `raw` is (..., 1, outputs)."""


class _Given:
    def probabilities(self, raw: Array) -> Array:
        return raw

    def log_probability(self, raw: Array, index: Array) -> Array:
        return _log(backend.of(raw).pick(raw, index))


class _Pieces(NamedTuple):
    """The binning's pieces, with what the statistics need of each within its own bucket."""

    low: np.ndarray
    width: np.ndarray
    share: np.ndarray
    bucket: np.ndarray
    share_before: np.ndarray
    share_after: np.ndarray
    excess_before: np.ndarray  # E[X − the bucket's mean; X is in an earlier piece]
    by_value: Lookup
    by_share: Lookup  # takes twice the bucket, plus a share of it


class Binned(Distribution):
    """`probabilities` of shape (rows, buckets) over a `Binning`, or over a list of edges."""

    _coarseness = 0.2

    def __init__(self, binning: Any, probabilities: Array, *, model: BucketModel | None = None):
        self.binning = binning if isinstance(binning, Binning) else Binning.uniform(binning)
        self.raw = backend.of(probabilities).floating(probabilities)
        self.model = model or _Given()
        self._width = self._mode_width = self.binning.value.shape[0]
        if model is None:
            if self.raw.shape[-1:] != (self._width,):
                raise ValueError(f"Expected {self._width} probabilities in each row.")
            require_shares("probabilities", self.raw)
            self.raw = self.raw / backend.of(self.raw).sum(self.raw)[..., None]
        if isinstance(binning, Binning):
            self._ripple = profile.NOISY
        self._memo: dict[str, Any] = {}  # shared with the chunks cut from this distribution

    @property
    def params(self) -> dict[str, Any]:
        ends = {"low": self.binning.low, "high": self.binning.high, "value": self.binning.value}
        return {"probabilities": self.model.probabilities(self.raw), **ends}

    def _mean(self) -> Array:
        probabilities = self.model.probabilities(self.raw)
        value = backend.like(self.binning.value, probabilities)
        origin = backend.of(value).clip(0 * value[0], value[0], value[-1])
        return origin + backend.of(probabilities).matmul(probabilities, value - origin)

    def _is_atom(self, y: Array) -> Array:
        return self.binning.is_atom(y, self.binning.bucket_of(y))

    def _log_prob(self, y: Array) -> Array:
        xp, index = backend.of(y), self.binning.bucket_of(y)
        if y.ndim == self.raw.ndim - 1:
            chance = self.model.log_probability(self.raw, index)
        else:
            chance = np.log(self._of_bucket(self._chances, index))
        return xp.where(y == y, chance + self.binning.log_within(y, index), y)

    def _log_at_least(self, y: Array) -> Array:
        xp, index = backend.of(y), self.binning.bucket_of(y)
        share = self.binning.share_from(y, index)
        if backend.is_numpy(y) and xp.bytes_each(self.raw) == 8 and self.shape == y.shape != ():
            # Boosters ask often, and in double precision a plain sum serves all but the far tail.
            chances, later = self.model.probabilities(self.raw), np.arange(self._width)
            total = xp.sum(chances * (later > index[..., None])) + share * xp.pick(chances, index)
            found, far = np.log(np.maximum(total, _FAR_TAIL)), total < _FAR_TAIL
            if far.any():
                found[far] = self[far]._summed_in_logs(index[far], share[far])
        else:
            found = self._summed_in_logs(index, share)
        return xp.where((index == 0) & (share == 1), 0.0, found)

    def _summed_in_logs(self, index: Array, share: Array) -> Array:
        """The log-chance of `share` of a bucket and all later ones. Their probabilities may
        underflow, or be differences of numbers near 1."""
        xp, own = backend.of(share), index[..., None]
        place = xp.integers(xp.cumsum(xp.zeros_like(xp.like(self.binning.mass, share)) + 1)) - 1
        logs = self.model.log_probability(self.raw[..., None, :], place + xp.zeros_like(own))
        logs = xp.where(place == own, logs + xp.like(_log(share), logs)[..., None], logs)
        return xp.logsumexp(xp.where(place < own, -np.inf, logs))

    @property
    def _bins(self) -> Binning:
        if "bins" not in self._memo:
            self._memo["bins"] = self.binning.to_numpy()
        return self._memo["bins"]

    @property
    def _pieces(self) -> _Pieces:
        if "pieces" not in self._memo:
            bins = self._bins
            bucket, share = bins.piece_bucket(), bins.piece_share
            width = bins.piece_high - bins.piece_low
            excess = share * (bins.piece_low - bins.value[bucket] + width / 2)
            after = _earlier_in_group(share[::-1], -bucket[::-1])[::-1]
            before, excess = _earlier_in_group(share, bucket), _earlier_in_group(excess, bucket)
            lookups = Lookup(bins.piece_low), Lookup(2 * bucket + before, even=True)
            tables = [bins.piece_low, width, share, bucket, before, after, excess]
            if isinstance(self.raw, Symbol):  # which can index only its own kind
                tables = list(map(symbol, tables))
            self._memo["pieces"] = _Pieces._make([*tables, *lookups])
        return self._memo["pieces"]

    @cached_property
    def _chances(self) -> np.ndarray:
        """(buckets, rows)."""
        if isinstance(self.raw, Symbol):
            return self.model.probabilities(self.raw).T
        return np.ascontiguousarray(self.model.probabilities(np.asfortranarray(self.raw)).T)

    @cached_property
    def _below(self) -> np.ndarray:
        return _earlier(self._chances)

    def _of_bucket(self, table: np.ndarray, bucket: np.ndarray) -> np.ndarray:
        if isinstance(table, Symbol):
            lines = symbol(bucket).reshape(-1, len(self))
            return np.take_along_axis(table, lines, 0).reshape(bucket.shape)
        return table.take(bucket * len(self) + np.arange(len(self)))

    def _locate(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each label's piece, its bucket, and the fraction of the piece at or below the label."""
        pieces = self._pieces
        piece = pieces.by_value(y)
        offset, width = y - pieces.low[piece], pieces.width[piece]
        fraction = np.where(offset >= width, 1.0, np.maximum(offset / width, 0))
        return piece, pieces.bucket[piece], fraction

    def _share_up_to(self, piece: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        return self._pieces.share_before[piece] + fraction * self._pieces.share[piece]

    def _curve(self) -> roots.Curve:
        pieces, count = self._pieces, len(self)
        height = np.where(pieces.width > 0, pieces.share / pieces.width, 0.0)

        def curve(y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            piece, bucket, fraction = self._locate(y)
            within, place = self._share_up_to(piece, fraction), bucket * count + rows
            chance = self._chances.take(place)
            density = chance * (height[piece] * ((fraction > 0) & (fraction < 1)))
            return self._below.take(place) + chance * within, density

        return curve

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        piece, bucket, fraction = self._locate(y)
        own = self._of_bucket(self._chances, bucket) * self._share_up_to(piece, fraction)
        return np.minimum(self._of_bucket(self._below, bucket) + own, 1)

    def _mass(self, y: np.ndarray) -> np.ndarray:
        bucket = self._bins.bucket_of(y)
        return self._of_bucket(self._chances, bucket) * self._bins.is_atom(y, bucket)

    def _sf(self, y: np.ndarray) -> np.ndarray:
        piece, bucket, fraction = self._locate(y)
        within = self._pieces.share_after[piece] + (1 - fraction) * self._pieces.share[piece]
        above = self._of_bucket(_earlier(self._chances[::-1])[::-1], bucket)
        return np.minimum(above + self._of_bucket(self._chances, bucket) * within, 1)

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        pieces, last = self._pieces, len(self._chances) - 1
        bucket = np.zeros(np.broadcast_shapes(level.shape, self.shape), dtype=np.intp)
        # A level that rounding puts a hair past an atom still belongs to it.
        reached = np.maximum(level * (1 - roots.ROUNDING), 1e-300)
        for bit in reversed(range(last.bit_length())):
            further = np.minimum(bucket + (1 << bit), last)
            bucket += (further - bucket) * (self._of_bucket(self._below, further) < reached)
        within = level - self._of_bucket(self._below, bucket)
        within = np.minimum(np.fmax(within / self._of_bucket(self._chances, bucket), 0), 1)
        piece = pieces.by_share(2 * bucket + within)
        fraction = np.clip((within - pieces.share_before[piece]) / pieces.share[piece], 0, 1)
        return pieces.low[piece] + pieces.width[piece] * fraction

    def _variance(self) -> np.ndarray:
        pieces, value = self._pieces, self._bins.value
        offset = pieces.low - value[pieces.bucket] + pieces.width / 2
        inner = np.bincount(pieces.bucket, pieces.share * (offset**2 + pieces.width**2 / 12))
        between = (value[:, None] - self._mean()) ** 2
        return (self._chances * (inner[:, None] + between)).sum(axis=0)

    @cached_property
    def _shortfall(self) -> np.ndarray:
        """For each bucket, E[its mean − X; X is in an earlier bucket]."""
        steps = np.diff(self._bins.value, prepend=self._bins.value[0])[:, None] * self._below
        return _earlier(steps) + steps

    def _distance(self, y: np.ndarray) -> np.ndarray:
        pieces, (piece, bucket, fraction) = self._pieces, self._locate(y)
        past_mean = y - self._bins.value[bucket]
        past_piece = y - pieces.low[piece] - fraction * pieces.width[piece] / 2
        own = pieces.share_before[piece] * past_mean - pieces.excess_before[piece]
        own += pieces.share[piece] * fraction * past_piece
        short = self._of_bucket(self._shortfall, bucket) + own * self._of_bucket(
            self._chances, bucket
        )
        short += past_mean * self._of_bucket(self._below, bucket)
        return 2 * short + (self._mean() - y)

    def _spread(self) -> np.ndarray:
        pieces = self._pieces
        offset = pieces.low - self._bins.value[pieces.bucket] + pieces.width / 2
        to_earlier = offset * pieces.share_before - pieces.excess_before
        inner = pieces.share * (2 * to_earlier + pieces.share * pieces.width / 3)
        inner = np.bincount(pieces.bucket, inner)[:, None]
        return (self._chances * (2 * self._shortfall + self._chances * inner)).sum(axis=0)

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        pieces = self._pieces
        points, weights = np.polynomial.legendre.leggauss(
            np.clip(8 * nodes // len(pieces.low), 2, 64)
        )
        outcomes = pieces.low + pieces.width * (points[:, None] + 1) / 2
        # One column serves all rows, unless the function itself differs by row.
        values = function(outcomes.reshape(-1, 1)) + np.zeros((outcomes.size, 1))
        in_piece = np.tensordot(weights / 2, values.reshape(*outcomes.shape, -1), 1)
        first = np.flatnonzero(np.diff(pieces.bucket, prepend=-1))
        in_bucket = np.add.reduceat(pieces.share[:, None] * in_piece, first)
        return (self._chances * in_bucket).sum(axis=0)

    def _distance_to(self, other: Distribution) -> np.ndarray:
        if len(self._pieces.low) <= _FEW_PIECES:
            return self._expect(other._distance, 49)
        if "nodes" not in self._memo:
            self._memo["nodes"] = self._bins.nodes()
        outcomes, share, bucket = self._memo["nodes"]
        weight = share[:, None] * self._chances[bucket]
        return (weight * other._distance(outcomes[:, None])).sum(axis=0)

    def _fixed_atoms(self) -> np.ndarray:
        return self._bins.low[self._bins.low == self._bins.high]

    def _grid(self) -> np.ndarray | None:
        bins, pieces = self._bins, self._pieces
        if (bins.low == bins.high).all():
            return None
        # An outer bucket's width is mostly tail, so its body gets a cell of its own.
        first, last = pieces.bucket == 0, pieces.bucket == len(bins.low) - 1
        body = [
            bins.piece_low[first & (pieces.share_before <= 0.2)][-1],
            bins.piece_high[last & (pieces.share_after <= 0.2)][0],
        ]
        return np.unique(np.concatenate([bins.low, bins.high, body]))[:, None]

    @cached_property
    def _outline(self) -> tuple[np.ndarray, np.ndarray]:
        """The grid's edges, and the density before, between and after them: (edges + 1, rows)."""
        grid = self._grid()
        if grid is None:
            return np.empty(0), np.zeros((1, len(self)))
        # Each cell's chance comes from the nearer tail, which keeps its digits.
        below, above = self._cdf(grid), self._sf(grid)
        mass = np.where(below[1:] < 0.5, np.diff(below, axis=0), -np.diff(above, axis=0))
        mass -= self._mass(grid[1:])
        heights = np.where(mass > 1e-15, mass / np.diff(grid, axis=0), 0.0)
        return grid[:, 0], np.pad(heights, [(1, 1), (0, 0)])

    def _height(self, y: np.ndarray) -> np.ndarray:
        edges, heights = self._outline
        return self._of_bucket(heights, np.searchsorted(edges, y, side="right"))

    def _template(self) -> Array:
        return self.raw[..., 0]

    def _map(self, function: Callable[[Array], Array]) -> Self:
        mapped = self._copy()
        mapped.raw = function(self.raw)
        return mapped


def merge_alike(
    weighted: Sequence[tuple[np.ndarray, Distribution]],
) -> list[tuple[np.ndarray, Distribution]]:
    """Weighted distributions, with those over one binning made into one."""
    merged: list[tuple[np.ndarray, Distribution]] = []
    for weight, part in weighted:
        for k, (earlier_weight, earlier) in enumerate(merged):
            if not (isinstance(part, Binned) and isinstance(earlier, Binned)):
                continue
            if all(map(np.array_equal, part._bins, earlier._bins, strict=True)):
                total = earlier_weight + weight
                share = np.where(total > 0, weight / total, 0.5)
                chances = (1 - share) * earlier._chances + share * part._chances
                both = Binned(part.binning, chances.T, model=_Given())
                both._memo, both._ripple = part._memo, part._ripple
                merged[k] = total, both
                break
        else:
            merged.append((weight, part))
    return merged


def _log(chance: Array) -> Array:
    """With no NaN in the gradient of a chance of 0."""
    xp = backend.of(chance)
    return xp.where(chance == 0, -np.inf, xp.log(xp.where(chance == 0, 1.0, chance)))


def _earlier(values: np.ndarray) -> np.ndarray:
    """The sum of the earlier entries along the first axis."""
    if isinstance(values, Symbol):
        return np.concatenate([np.zeros_like(values[:1]), values[:-1]]).cumsum(axis=0)
    total = np.zeros(values.shape)
    for k in range(1, len(values)):  # np.cumsum does not vectorise across the rows
        np.add(total[k - 1], values[k - 1], out=total[k])
    return total


def _earlier_in_group(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    # Summing each group apart keeps a huge one from rounding away the others.
    first = np.searchsorted(group, group)
    place, row = np.arange(len(group)) - first, np.unique(first, return_inverse=True)[1]
    table = np.zeros((row[-1] + 1, place.max() + 2))
    table[row, place + 1] = values
    return table.cumsum(axis=1)[row, place]
