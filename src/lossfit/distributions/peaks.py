"""Modes and highest-density sets of any distribution, from its profile.

Arrays here have the rows on their last axis.
"""

from typing import Any

import numpy as np

from lossfit.distributions.profile import SMOOTH, Hills, Profile, at, density_below, hills, profile

CELLS = 400
TAIL = 1e-9  # the chance that a grid may leave out at each end
WINDOW = 0.25  # interquartile ranges on each side of a top, whose chance an atom must beat
MIN_MASS = 0.02  # a lighter hill is not a peak, unless the caller says so


def modes(distribution: Any, min_mass: float) -> np.ndarray:
    """Peaks, likeliest first. Hills rank by density. An atom outranks a hill if it holds more
    than the density does around the hill's top, over half the density's interquartile range."""
    shape = profile(distribution)
    found = hills(shape.height, shape.mass, distribution._ripple)
    order, real = _ranked(at(shape.height, found.top), found.heavy(min_mass))
    locate = _noisy_tops if distribution._ripple > SMOOTH else _smooth_tops
    tops = locate(distribution, shape, found, order) if real.any() else np.zeros(order.shape)
    if not len(shape.atoms):
        return np.where(real, tops, np.nan)

    first, third = (_density_quantile(shape, level) for level in (0.25, 0.75))
    window, rung = WINDOW * (third - first), _rung(distribution)
    if rung:  # the density carries on a scale of atoms, so it is judged a step at a time
        origin = distribution._fixed_atoms()[0]
        tops = origin + rung * np.round((tops - origin) / rung)
    half = rung / 2 or window
    low, high = (
        density_below(distribution, shape.atoms, shape.atom_mass, tops + side)
        for side in (-half, half)
    )
    hill_score = np.minimum.accumulate(np.where(real, high - low, -1.0), axis=0)
    if distribution._whole:  # a hill of wide counts ranks as the count at its top
        count = np.round(tops)
        is_count = 2 * distribution._mass(count) > distribution._height(count)
        tops = np.where(is_count, count, tops)
        hill_score = np.where(is_count, distribution._mass(count), hill_score)
    runs, step = _runs(distribution, shape), _step(distribution, shape)
    near = np.maximum(step, 4 * window) if rung else step
    for atom, mass in zip(shape.atoms, shape.atom_mass, strict=True):
        real &= (np.abs(tops - atom) >= near) | (hill_score > mass)  # one peak, not two
    score = np.concatenate([at(shape.atom_mass, runs.top), hill_score])
    mass = np.concatenate([runs.mass, at(found.mass, order) * real])
    best = np.where(mass > 0, score, -1.0).max(axis=0)
    order, real = _ranked(score, (mass > 0) & ((mass >= min_mass) | (score == best)))
    return np.where(real, at(np.concatenate([at(shape.atoms, runs.top), tops]), order), np.nan)


def highest_density(distribution: Any, coverage: float) -> np.ndarray:
    """(intervals, 2, rows). Atoms come first, heaviest first; then cells, densest first."""
    shape = profile(distribution)
    n_atoms, n_cells = len(shape.atoms), len(shape.mass)
    height = shape.height
    if distribution._ripple > SMOOTH:
        height = _falling_from_tops(height, hills(height, shape.mass, distribution._ripple))
    height = _filled(height)  # so that a cell of no width parts no interval
    heaviest, densest = (np.argsort(-x, axis=0, kind="stable") for x in (shape.atom_mass, height))
    joined = np.diff(shape.atoms, axis=0) <= _step(distribution, shape)
    joined &= (shape.atom_mass[:-1] > 0) & (shape.atom_mass[1:] > 0)
    shape = _bridged(shape, joined)
    order = np.concatenate([heaviest, n_atoms + densest])
    mass = np.concatenate([shape.atom_mass, shape.mass])
    missing = np.empty_like(mass)  # how much is still wanted when each one's turn comes
    sorted_mass = at(mass, order)
    np.put_along_axis(missing, order, coverage - sorted_mass.cumsum(axis=0) + sorted_mass, axis=0)
    chosen = (missing > 1e-12) & (np.concatenate([shape.atom_mass, height]) > 0)

    low, high = shape.edges[:-1], shape.edges[1:]
    partial = chosen[n_atoms:] & (missing[n_atoms:] < shape.mass)
    if partial.any():
        # The last cell grows from its denser side until the set holds just its coverage.
        cell = partial.argmax(axis=0)[None]
        around = np.pad(height, [(1, 1), (0, 0)])
        from_left = at(around, cell) >= at(around, cell + 2)
        wanted = at(missing[n_atoms:], cell)
        cut = _within(
            distribution, shape, cell, np.where(from_left, wanted, at(shape.mass, cell) - wanted)
        )
        is_cut = partial & (np.arange(n_cells)[:, None] == cell)
        low, high = np.where(is_cut & ~from_left, cut, low), np.where(is_cut & from_left, cut, high)

    reach = shape.atoms.copy()
    reach[:-1] = np.where(joined & chosen[:n_atoms][1:], shape.atoms[1:], reach[:-1])
    ends = _merged(np.concatenate([shape.atoms, low]), np.concatenate([reach, high]), chosen)
    if distribution._whole:  # the cells of wide counts end between two counts
        ends = np.where(ends % 1 == 0.5, ends + np.array([[0.5], [-0.5]]), ends)
    return ends


def _bridged(shape: Profile, joined: np.ndarray) -> Profile:
    """An interval over two joined atoms takes in the density between: it goes with the lighter."""
    atom_mass, mass = shape.atom_mass.copy(), shape.mass
    for k in np.flatnonzero(joined.any(axis=1) & mass.any()):
        between = (shape.edges[:-1] >= shape.atoms[k]) & (shape.edges[1:] <= shape.atoms[k + 1])
        bridge = mass * (between & joined[k])
        lighter = k + (shape.atom_mass[k + 1] <= shape.atom_mass[k])
        atom_mass[lighter, np.arange(len(lighter))] += bridge.sum(axis=0)
        mass = mass - bridge
    return shape._replace(atom_mass=atom_mass, mass=mass)


def _ranked(score: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kept entries' places from the highest score down, and which places are not padding."""
    order = np.argsort(np.where(kept, -score, np.inf), axis=0, kind="stable")
    order = order[: kept.sum(axis=0).max(initial=1)]
    return order, at(kept, order)


def _density_quantile(shape: Profile, level: float) -> np.ndarray:
    cell, fraction = _share_reached(shape.mass, level)
    low, high = at(shape.edges, cell), at(shape.edges, cell + 1)
    return low + fraction * (high - low)


def _share_reached(weight: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The cell in which the running total of `weight` reaches this share, and how far into it."""
    cumulative = weight.cumsum(axis=0)
    wanted = level * cumulative[-1]
    cell = (cumulative >= wanted).argmax(axis=0)[None]
    return cell, 1 - np.nan_to_num((at(cumulative, cell) - wanted) / at(weight, cell))


def _within(distribution: Any, shape: Profile, cell: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The value that has this much of a cell's probability below it."""
    low, high = at(shape.edges, cell), at(shape.edges, cell + 1)
    return np.clip(distribution._quantile(np.clip(distribution._cdf(low) + mass, 0, 1)), low, high)


def _rung(distribution: Any) -> float:
    """The spacing of atoms that start with an even run, as the small values of a count do."""
    gaps = np.diff(distribution._fixed_atoms()[:5])
    return float(gaps[0]) if len(gaps) == 4 and np.allclose(gaps, gaps[0], atol=0) else 0.0


def _step(distribution: Any, shape: Profile) -> np.ndarray | float:
    """Atoms this close are neighbouring steps of a scale, as counts and ratings are."""
    if distribution._whole:
        return 1.0
    if rung := _rung(distribution):
        return 1.5 * rung
    if len(shape.atoms) < 3:
        return 0.0
    # A few common prices among spread-out amounts make no scale.
    lesser = shape.atom_mass.sum(axis=0) - shape.atom_mass.max(axis=0)
    return 1.5 * np.diff(shape.atoms, axis=0).min(axis=0) * (lesser >= shape.mass.sum(axis=0))


def _runs(distribution: Any, shape: Profile) -> Hills:
    """The hills that neighbouring atoms make. A lone atom is a hill of its own."""
    gaps = np.diff(shape.atoms, axis=0, prepend=-np.inf)
    height = np.where(gaps > 0, shape.atom_mass, np.nan)
    ripple = distribution._ripple / (2 if len(gaps) <= 10 else 1)  # few levels are each well known
    return hills(height, shape.atom_mass, ripple, gaps > _step(distribution, shape))


def _smooth_tops(distribution: Any, shape: Profile, found: Hills, order: np.ndarray) -> np.ndarray:
    cell = at(found.top, order)
    middle = (at(shape.edges, cell) + at(shape.edges, cell + 1)) / 2
    low = at(shape.edges, np.maximum(cell - 2, 0))
    high = at(shape.edges, np.minimum(cell + 3, len(shape.mass)))
    for _ in range(24):
        top, nudge = (low + high) / 2, (high - low) * 1e-2
        rising = distribution._height(top + nudge) > distribution._height(top - nudge)
        low, high = np.where(rising, top - nudge, low), np.where(rising, high, top + nudge)
    return np.where(distribution._height(top) > distribution._height(middle), top, middle)


def _noisy_tops(distribution: Any, shape: Profile, found: Hills, order: np.ndarray) -> np.ndarray:
    """The median of each hill's crown, which is steadier than its highest cell."""
    cells, masses = [], []
    for hill in order[:, None]:
        relative = np.nan_to_num(shape.height / at(shape.height, at(found.top, hill)))
        crown = np.where(found.number == hill, shape.mass * relative**8, 0.0)
        cell, fraction = _share_reached(crown, 0.5)
        cells.append(cell[0])
        masses.append((fraction * at(shape.mass, cell))[0])
    return _within(distribution, shape, np.array(cells), np.array(masses))


def _falling_from_tops(height: np.ndarray, found: Hills) -> np.ndarray:
    """The density lowered until it only falls away from its peaks: one interval for each."""
    is_top = at(found.heavy(MIN_MASS), found.number)
    is_top &= at(found.top, found.number) == np.arange(len(height))[:, None]
    # A floor lets a set that needs the lesser hills reach them, across the gaps between.
    floored = np.maximum(height, 1e-200)
    lowered = np.zeros(height.shape)
    for cells in (range(len(height)), reversed(range(len(height)))):
        level = np.zeros(height.shape[1])
        for cell in cells:
            level = np.where(is_top[cell], height[cell], np.fmin(level * (1 - 1e-9), floored[cell]))
            lowered[cell] = np.maximum(lowered[cell], level)
    return np.where(height == 0, 0.0, lowered)


def _filled(height: np.ndarray) -> np.ndarray:
    """`height`, with each NaN replaced by the number before it."""
    known = np.where(np.isnan(height), 0, np.arange(len(height))[:, None])
    return np.nan_to_num(at(height, np.maximum.accumulate(known, axis=0)))


def _merged(low: np.ndarray, high: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The union of the chosen intervals, as few disjoint ones."""
    order = np.argsort(np.where(chosen, low, np.inf), axis=0, kind="stable")
    low, chosen = at(low, order), at(chosen, order)
    high = np.maximum.accumulate(at(high, order), axis=0)
    starts, ends = chosen.copy(), chosen.copy()
    starts[1:] &= low[1:] > high[:-1]
    ends[:-1] &= starts[1:] | ~chosen[1:]
    number = starts.cumsum(axis=0) - 1
    intervals = np.full((number.max(initial=0) + 1, 2, low.shape[1]), np.nan)
    for side, (marks, values) in enumerate([(starts, low), (ends, high)]):
        intervals[number[marks], side, np.nonzero(marks)[1]] = values[marks]
    return intervals
