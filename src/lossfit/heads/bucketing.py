"""Choosing buckets from labels."""

from collections.abc import Sequence

import numpy as np

from lossfit.backend import weighted
from lossfit.distributions.binning import Binning, pieces_with_mean, tail_pieces

FEW_LEVELS = 10  # this many distinct values are levels, however seldom each is seen
CELLS_PER_BUCKET = 8  # how finely the labels' distribution within a bucket is kept
EMPTY_SHARE = 1e-3  # an empty bucket counts as at most this much of the lightest label
BY_MASS = ("mass", "tapered")
TAPER = 0.6  # the share of a tail that lies beyond its next cut
MAX_TAPERS = 16


class Tally:
    """The distinct labels in order, and which of them are atoms."""

    def __init__(
        self, y: np.ndarray, weight: np.ndarray, n_buckets: int, atoms: str | Sequence[float]
    ) -> None:
        self.values, self.mass, counts = weighted.tally(y, weight)
        self.floor = EMPTY_SHARE * min(self.mass.min(), EMPTY_SHARE)
        if isinstance(atoms, str):
            self.is_atom = _shared_values(self.values, self.mass, counts, n_buckets)
            self.atoms = self.values[self.is_atom]
        else:
            self.atoms = np.unique(np.asarray(atoms, dtype=float))
            self.is_atom = np.isin(self.values, self.atoms)
        self.spread_out = np.where(self.is_atom, 0.0, self.mass)

    def equal_mass_gaps(self, count: int) -> np.ndarray:
        """After which values to cut, for `count` runs of equal mass among the non-atoms."""
        cumulative = np.cumsum(self.spread_out)
        levels = (np.arange(1, count) / count - weighted.ROUNDING) * cumulative[-1]
        return np.searchsorted(cumulative, levels)

    def midpoints(self, gaps: np.ndarray) -> np.ndarray:
        """The middles of the gaps after these values; beside an atom no other cut is needed."""
        gaps = np.unique(gaps[(gaps >= 0) & (gaps < len(self.values) - 1)])
        gaps = gaps[~self.is_atom[gaps] & ~self.is_atom[gaps + 1]]
        return self.values[gaps] + (self.values[gaps + 1] - self.values[gaps]) / 2


def fit_binning(
    tally: Tally, n_buckets: int, edges: str | Sequence[float] = "mass", uniform: bool = False
) -> Binning:
    """About `n_buckets` buckets: one for each atom, and the rest between `edges`."""
    if tally.is_atom.all() and isinstance(edges, str):
        mass = np.full(len(tally.atoms), tally.floor)
        mass[np.searchsorted(tally.atoms, tally.values)] = tally.mass
        return Binning.assembled(tally.atoms, tally.atoms, mass, np.arange(len(mass)))
    inner, first, last = _edges(tally, max(n_buckets - len(tally.atoms), 1), edges)
    bounds = np.unique(np.concatenate([[first, last], inner, tally.atoms]))
    if len(bounds) == 1:  # one value, and the caller wants no atom there
        bounds = bounds + np.array([-1e-6, 1e-6]) * (abs(bounds[0]) or 1)
    values, mass = tally.values[~tally.is_atom], tally.mass[~tally.is_atom]
    cuts = bounds if uniform else np.union1d(bounds, _fine_cuts(tally, bounds))
    cell = np.clip(np.searchsorted(cuts, values, side="right") - 1, 0, len(cuts) - 2)
    low, high = cuts[:-1], cuts[1:]
    cell_mass = np.bincount(cell, mass, len(low))
    seen = cell_mass > 0
    kept = seen if isinstance(edges, str) and edges in BY_MASS else np.ones_like(seen)
    if uniform:
        pieces = [(low[kept], high[kept], np.maximum(cell_mass, tally.floor)[kept])]
    else:
        offset = np.bincount(cell, mass * (values - low[cell]), len(low))
        mean = low + np.where(seen, offset / np.where(seen, cell_mass, 1), (high - low) / 2)
        cell_mass = np.maximum(cell_mass, tally.floor)
        tails = _tails(tally, cuts, mean, seen)
        body = kept & ~np.isin(np.arange(len(low)), list(tails))
        lows, highs, shares = pieces_with_mean(low[body], high[body], mean[body])
        pieces = [(lows.ravel(), highs.ravel(), (shares * cell_mass[body, None]).ravel())]
        pieces += [(a, b, share * cell_mass[end]) for end, (a, b, share) in tails.items()]
    atom_mass = np.full(len(tally.atoms), tally.floor)
    atom_mass[np.searchsorted(tally.atoms, tally.values[tally.is_atom])] = tally.mass[tally.is_atom]
    return _assembled(pieces, bounds, tally.atoms, atom_mass)


def _shared_values(
    values: np.ndarray, mass: np.ndarray, counts: np.ndarray, n_buckets: int
) -> np.ndarray:
    """Which values deserve a bucket of their own."""
    if len(values) <= min(n_buckets, max(FEW_LEVELS, counts.sum() / 4)):
        return np.ones(len(values), dtype=bool)
    # Shares are of the other labels, so that 99% zeros do not hide a common price.
    share = mass / max(mass.sum() - mass.max(), 1e-300)
    padded = np.pad(mass, 1)
    spike = mass > (3 + 1e-6) * np.maximum(padded[:-2], padded[2:])
    limit = (values == values[0]) | (values == values[-1])
    common = (share * n_buckets > np.where(spike, 1, 2)) | (spike & limit & (share > 0.005))
    chosen = (common & (counts >= 5)) | ((values == 0) & (spike | limit) & (counts >= 2))
    heaviest = np.argsort(-np.where(chosen, mass, 0), kind="stable")[: max(n_buckets // 2, 1)]
    return chosen & np.isin(np.arange(len(values)), heaviest)


def _edges(
    tally: Tally, count: int, edges: str | Sequence[float]
) -> tuple[np.ndarray, float, float]:
    """The inner edges, and the two ends."""
    first, last = tally.values[0], tally.values[-1]
    if not isinstance(edges, str):
        given = np.asarray(edges, dtype=float)
        return given[1:-1], min(first, given[0]), max(last, given[-1])
    if edges in BY_MASS:
        count = min(count, max((~tally.is_atom).sum() // 2, 2))
        gaps = tally.equal_mass_gaps(count)
        if edges == "tapered" and count > 4:
            gaps = np.concatenate([gaps, _tapering_gaps(tally, gaps, count)])
        return tally.midpoints(gaps), first, last
    # The nudge keeps labels on a round grid off the edges, where rounding would decide their side.
    steps = np.arange(1, count) / count - weighted.ROUNDING
    if edges == "width" or last == 0:
        return first + (last - first) * steps, first, last
    smallest = tally.values[tally.values > 0][0]
    return smallest * (last / smallest) ** steps, first, last


def _tapering_gaps(tally: Tally, gaps: np.ndarray, count: int) -> np.ndarray:
    """Further cuts in the outer buckets, for as long as they make buckets of some width."""
    values, cumulative = tally.values, np.cumsum(tally.spread_out)
    usual = (values[gaps[-1]] - values[gaps[0]]) / count * (1 + 1e-6)
    shares = TAPER ** np.arange(MAX_TAPERS + 1) / count
    found = []
    for levels in (shares, 1 - shares):
        steps = np.searchsorted(cumulative, (levels - weighted.ROUNDING) * cumulative[-1])
        beyond = np.minimum(steps + 1, len(values) - 1 - steps)[1:]
        found.append(steps[1:][(beyond >= 3) & (np.abs(np.diff(values[steps])) > usual)])
    return np.concatenate(found)


def _fine_cuts(tally: Tally, bounds: np.ndarray) -> np.ndarray:
    """Cuts within buckets: equal-mass, and ever closer towards the extremes."""
    size = len(tally.values)
    steps = 2 ** np.arange(1, max(size // (CELLS_PER_BUCKET * len(bounds)), 2).bit_length())
    gaps = np.concatenate(
        [
            tally.equal_mass_gaps(min(CELLS_PER_BUCKET * len(bounds), size // 3)),
            steps - 1,
            size - 1 - steps,
        ]
    )
    cuts = tally.midpoints(gaps)
    after = np.clip(np.searchsorted(tally.values, cuts), 1, size - 1)
    before, following = (
        np.searchsorted(bounds, tally.values[k], "right") for k in (after - 1, after)
    )
    return cuts[np.minimum(before, len(bounds) - 1) == np.minimum(following, len(bounds) - 1)]


def _tails(
    tally: Tally, cuts: np.ndarray, mean: np.ndarray, seen: np.ndarray
) -> dict[int, tuple[np.ndarray, ...]]:
    """Pieces for each outermost cell that ends at a label. They keep the labels' sign."""
    tails, last = {}, len(mean) - 1
    if last and seen[0] and cuts[0] == tally.values[0] and cuts[0] not in tally.atoms:
        tails[0] = tail_pieces(cuts[1], mean[0], 0.0 if cuts[0] >= 0 else -np.inf)
    if last and seen[last] and cuts[-1] == tally.values[-1] and cuts[-1] not in tally.atoms:
        tails[last] = tail_pieces(cuts[-2], mean[last], 0.0 if cuts[-1] <= 0 else np.inf)
    return tails


def _assembled(
    pieces: Sequence[tuple[np.ndarray, ...]],
    bounds: np.ndarray,
    atoms: np.ndarray,
    mass: np.ndarray,
) -> Binning:
    low, high, share = (np.concatenate(part) for part in zip(*pieces, strict=True))
    real = (high > low) & (share > 0)
    low, high, share = low[real], high[real], share[real]
    # Spans between bounds take the odd places, and atoms, which are bounds, the even ones.
    span = np.clip(np.searchsorted(bounds, low, side="right") - 1, 0, len(bounds) - 2)
    place = np.concatenate([2 * span + 1, 2 * np.searchsorted(bounds, atoms)])
    low, high, share = np.append(low, atoms), np.append(high, atoms), np.append(share, mass)
    order = np.lexsort((low, place))
    bucket = np.unique(place[order], return_inverse=True)[1]
    return Binning.assembled(low[order], high[order], share[order], bucket)
