"""Modes and highest-density sets of any distribution, from its atoms and a grid of cells.

Arrays here have the rows on their last axis.
"""

from typing import Any, NamedTuple

import numpy as np

CELLS = 400
TAIL = 1e-9  # the chance that a grid may leave out at each end
SMOOTH = 0.01  # the ripple of a density that has no sampling noise


class Profile(NamedTuple):
    atoms: np.ndarray  # (atoms, rows), in order
    atom_mass: np.ndarray
    edges: np.ndarray  # (cells + 1, rows)
    cumulative: np.ndarray  # the density's probability below each edge
    mass: np.ndarray  # (cells, rows)
    height: np.ndarray


def profile(distribution: Any) -> Profile:
    rows = len(distribution)
    atoms = distribution._atoms()
    atoms = np.broadcast_to(atoms, (len(atoms), rows))
    atom_mass = distribution._mass(atoms) if len(atoms) else np.empty((0, rows))
    edges = distribution._grid()
    if edges is None:
        edges = np.zeros((2, rows))
    edges = np.broadcast_to(edges, (len(edges), rows))
    cumulative = _density_below(distribution, atoms, atom_mass, edges)
    mass, width = np.diff(cumulative, axis=0), np.diff(edges, axis=0)
    mass = np.where(mass > 1e-12, mass, 0.0)  # smaller differences are rounding
    height = np.where(width > 0, mass / width, np.nan)  # grids of a mixture's parts can coincide
    return Profile(atoms, atom_mass, edges, cumulative, mass, height)


def modes(distribution: Any, min_mass: float) -> np.ndarray:
    """Peaks, likeliest first. Hills rank by density. An atom outranks a hill if it holds more
    than the density does around the hill's top, over half the density's interquartile range."""
    shape = profile(distribution)
    cell, hill_mass = _hills(shape, distribution._ripple)
    keep = hill_mass >= np.minimum(min_mass, hill_mass.max(axis=0, initial=0))
    rank = np.where(keep & (hill_mass > 0), _at(shape.height, cell), -1.0)
    order = np.argsort(-rank, axis=0, kind="stable")[: (rank >= 0).sum(axis=0).max(initial=1)]
    cell, found = _at(cell, order), _at(rank, order) >= 0
    tops = _tops(distribution, shape, cell)
    if not len(shape.atoms):
        return np.where(found, tops, np.nan)

    first, third = (_density_quantile(shape, level) for level in (0.25, 0.75))
    low, high = (
        _density_below(distribution, shape.atoms, shape.atom_mass, tops + side * (third - first))
        for side in (-0.25, 0.25)
    )
    hill_score = np.minimum.accumulate(np.where(found, high - low, -1.0), axis=0)
    mass, joined = shape.atom_mass, _adjacent(distribution, shape.atoms)
    is_peak = np.diff(shape.atoms, axis=0, prepend=-np.inf) > 0
    is_peak[1:] &= ~joined | (mass[1:] > mass[:-1])
    is_peak[:-1] &= ~joined | (mass[:-1] >= mass[1:])
    score = np.concatenate([np.where(is_peak, mass, -1.0), hill_score])
    weight = np.concatenate([np.where(distribution._whole, 1.0, mass), _at(hill_mass, order)])
    score = np.where((weight >= min_mass) | (score == score.max(axis=0)), score, -1.0)
    order = np.argsort(-score, axis=0, kind="stable")[: (score >= 0).sum(axis=0).max(initial=1)]
    return np.where(_at(score, order) >= 0, _at(np.concatenate([shape.atoms, tops]), order), np.nan)


def highest_density(distribution: Any, coverage: float) -> np.ndarray:
    """(intervals, 2, rows). Atoms come first, heaviest first; then cells, densest first."""
    shape = profile(distribution)
    n_atoms, n_cells = len(shape.atoms), len(shape.mass)
    repeated = np.diff(shape.atoms, axis=0, prepend=-np.inf) == 0
    mass = np.concatenate([np.where(repeated, 0.0, shape.atom_mass), shape.mass])
    order = np.concatenate(
        [np.argsort(-mass[:n_atoms], axis=0), n_atoms + np.argsort(-shape.height, axis=0)]
    )
    missing = np.empty_like(mass)  # how much is still wanted when each one's turn comes
    sorted_mass = _at(mass, order)
    np.put_along_axis(missing, order, coverage - sorted_mass.cumsum(axis=0) + sorted_mass, axis=0)
    chosen = (missing > 1e-12) & (mass > 0)

    low, high = shape.edges[:-1].copy(), shape.edges[1:].copy()
    partial = chosen[n_atoms:] & (missing[n_atoms:] < shape.mass)
    cell = partial.argmax(axis=0)[None]
    wanted = _at(missing[n_atoms:], cell)
    # The last cell is cut so that the set holds just its coverage, and grows from the denser side.
    around = np.pad(np.nan_to_num(shape.height), [(1, 1), (0, 0)])
    from_left = _at(around, cell) >= _at(around, cell + 2)
    wanted = np.where(from_left, wanted, _at(shape.mass, cell) - wanted)
    cut = distribution._quantile(np.clip(distribution._cdf(_at(low, cell)) + wanted, 0, 1))
    cut = np.clip(cut, _at(low, cell), _at(high, cell))
    is_cut = partial & (np.arange(n_cells)[:, None] == cell)
    low, high = np.where(is_cut & ~from_left, cut, low), np.where(is_cut & from_left, cut, high)

    reach = shape.atoms.copy()
    if n_atoms:
        joined = _adjacent(distribution, shape.atoms) & chosen[1:n_atoms]
        reach[:-1] = np.where(joined, shape.atoms[1:], reach[:-1])
    return _merged(np.concatenate([shape.atoms, low]), np.concatenate([reach, high]), chosen)


def _at(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, index, axis=0)


def _density_below(
    distribution: Any, atoms: np.ndarray, atom_mass: np.ndarray, y: np.ndarray
) -> np.ndarray:
    below = distribution._cdf(y)
    previous = np.full(atoms.shape[1:], -np.inf)
    for atom, mass in zip(atoms, atom_mass, strict=True):
        below = below - np.where((y >= atom) & (atom > previous), mass, 0.0)
        previous = atom
    return below


def _density_quantile(shape: Profile, level: float) -> np.ndarray:
    cumulative = shape.mass.cumsum(axis=0)
    wanted = level * cumulative[-1]
    cell = (cumulative >= wanted).argmax(axis=0)[None]
    overshoot = np.nan_to_num((_at(cumulative, cell) - wanted) / _at(shape.height, cell))
    return _at(shape.edges, cell + 1) - overshoot


def _adjacent(distribution: Any, atoms: np.ndarray) -> np.ndarray:
    """Whether each atom and the next are neighbouring steps of a scale, as ratings are."""
    gaps = np.diff(atoms, axis=0)
    if distribution._whole:
        return np.ones(gaps.shape, dtype=bool)
    return (gaps <= 1.5 * gaps.min(axis=0, initial=np.inf)) & (len(atoms) > 2)


def _hills(shape: Profile, ripple: float) -> tuple[np.ndarray, np.ndarray]:
    """The top cell and the mass of each hill. A hill ends at a dip that is more than a ripple."""
    rows = np.arange(shape.mass.shape[1])
    tops, masses = np.zeros(shape.mass.shape, dtype=int), np.zeros(shape.mass.shape)
    hill, top, valley = np.zeros(len(rows), dtype=int), np.zeros(len(rows)), np.zeros(len(rows))
    for cell, (height, mass) in enumerate(zip(shape.height, shape.mass, strict=True)):
        starts = valley < (1 - ripple) * np.minimum(top, height)
        hill += starts
        higher = starts | (height > top)
        top = np.where(higher, height, top)
        valley = np.where(higher, height, np.fmin(valley, height))
        tops[hill[higher], rows[higher]] = cell
        masses[hill, rows] += mass
    count = hill.max(initial=0) + 1
    return tops[:count], masses[:count]


def _tops(distribution: Any, shape: Profile, cell: np.ndarray) -> np.ndarray:
    if distribution._ripple > SMOOTH:  # the density within a cell is noise: take its median
        level = distribution._cdf(_at(shape.edges, cell)) + _at(shape.mass, cell) / 2
        return distribution._quantile(np.clip(level, 0, 1))
    low = _at(shape.edges, np.maximum(cell - 2, 0))
    high = _at(shape.edges, np.minimum(cell + 3, len(shape.mass)))
    for _ in range(24):
        middle, nudge = (low + high) / 2, (high - low) * 1e-2
        rising = distribution._log_prob(middle + nudge) > distribution._log_prob(middle - nudge)
        low, high = np.where(rising, middle - nudge, low), np.where(rising, high, middle + nudge)
    return (low + high) / 2


def _merged(low: np.ndarray, high: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The union of the chosen intervals, as few disjoint ones."""
    order = np.argsort(np.where(chosen, low, np.inf), axis=0, kind="stable")
    low, chosen = _at(low, order), _at(chosen, order)
    high = np.maximum.accumulate(_at(high, order), axis=0)
    starts, ends = chosen.copy(), chosen.copy()
    starts[1:] &= low[1:] > high[:-1]
    ends[:-1] &= starts[1:] | ~chosen[1:]
    number = starts.cumsum(axis=0) - 1
    intervals = np.full((number.max(initial=0) + 1, 2, low.shape[1]), np.nan)
    for side, (marks, values) in enumerate([(starts, low), (ends, high)]):
        intervals[number[marks], side, np.nonzero(marks)[1]] = values[marks]
    return intervals
