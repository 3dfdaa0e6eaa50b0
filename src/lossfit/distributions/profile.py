"""The shape of any distribution as atoms and a grid of cells, and the hills in that shape.

Arrays here have the rows on their last axis.
"""

from typing import Any, NamedTuple

import numpy as np

SMOOTH = 0.01  # the ripple of a density that has no sampling noise
NOISY = 0.5  # and of one whose bucket widths and chances come from a sample
_WINDOW = 0.06  # a noisy density is averaged over this share of its probability on each side
_NEAR, _GAP = 0.02, 2.0  # but stays within a factor of a nearer average, so a real gap survives


class Profile(NamedTuple):
    atoms: np.ndarray  # (atoms, rows), in order, padded with infinity
    atom_mass: np.ndarray
    edges: np.ndarray  # (cells + 1, rows)
    mass: np.ndarray  # (cells, rows)
    height: np.ndarray  # NaN in a cell of no width


class Hills(NamedTuple):
    number: np.ndarray  # (cells, rows): the hill that each cell belongs to
    top: np.ndarray  # (hills, rows): its highest cell
    mass: np.ndarray

    def heavy(self, min_mass: float) -> np.ndarray:
        """Which hills hold `min_mass`; if none does, the heaviest."""
        return (self.mass >= np.minimum(min_mass, self.mass.max(axis=0))) & (self.mass > 0)


def profile(distribution: Any) -> Profile:
    rows = len(distribution)
    listed, grid = distribution._atoms(), distribution._grid()
    listed = np.sort(np.where(np.diff(listed, axis=0, prepend=-np.inf) > 0, listed, np.inf), axis=0)
    atoms = np.broadcast_to(listed, (len(listed), rows))
    atom_mass = distribution._mass(listed) if len(atoms) else np.zeros(atoms.shape)
    if grid is None:
        nothing = np.zeros((1, rows))
        return Profile(atoms, atom_mass, np.zeros((2, rows)), nothing, nothing)
    if len(atoms):  # no cell straddles an atom
        within = np.clip(listed, grid[0], grid[-1])
        grid = np.sort(np.concatenate([grid + 0 * within[0], within]), axis=0)
    edges, width = np.broadcast_to(grid, (len(grid), rows)), np.diff(grid, axis=0)
    mass = np.diff(density_below(distribution, atoms, atom_mass, grid), axis=0)
    mass = np.where(mass > 1e-13, mass, 0.0)  # smaller differences are rounding
    # The grids of a mixture's parts can coincide, or all but.
    has_width = width > 4 * np.spacing(np.abs(grid[1:]))
    height = np.where(has_width, distribution._height(grid[:-1] + width / 2), np.nan)
    if distribution._ripple > SMOOTH:
        height = steadied(height, width)
    return Profile(atoms, atom_mass, edges, mass, height)


def density_below(
    distribution: Any, atoms: np.ndarray, atom_mass: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The chance of `y` or less, leaving out the atoms."""
    below = distribution._cdf(y)
    for atom, mass in zip(atoms, atom_mass, strict=True):
        below = below - mass * (y >= atom)
    return below


def hills(height: np.ndarray, mass: np.ndarray, ripple: float, apart: Any = False) -> Hills:
    """A hill ends at a dip that is more than a ripple, and before each cell that is `apart`."""
    rows, apart = np.arange(mass.shape[1]), np.broadcast_to(apart, mass.shape)
    starts, tops = np.zeros((len(mass) + 1, len(rows)), dtype=int), np.zeros(mass.shape, dtype=int)
    hill, lowest = np.zeros(len(rows), dtype=int), np.zeros(len(rows), dtype=int)
    top, valley = np.zeros(len(rows)), np.zeros(len(rows))
    for cell, own in enumerate(height):
        new = (valley < (1 - ripple) * np.minimum(top, own)) | (apart[cell] & (cell > 0))
        if new.any():
            starts[np.where(apart[cell], cell, lowest + 1)[new], rows[new]] = 1
            hill += new
        higher = new | (own > top)
        lower = higher | (own < valley)
        top, valley = np.where(higher, own, top), np.where(lower, own, valley)
        lowest[lower] = cell
        tops[hill[higher], rows[higher]] = cell
    number, count = starts[:-1].cumsum(axis=0), hill.max(initial=0) + 1
    masses = np.bincount((number * len(rows) + rows).ravel(), mass.ravel(), count * len(rows))
    return Hills(number, tops[:count], masses.reshape(count, len(rows)))


def at(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, index, axis=0)


def steadied(height: np.ndarray, width: np.ndarray) -> np.ndarray:
    """A noisy density, averaged over windows of probability: narrow where it is high."""
    mass = np.nan_to_num(height * width)
    total = mass.sum(axis=0)
    share, logs = np.nan_to_num(mass / total), np.log(height * width.sum(axis=0))
    local = np.fmax(height, total / _around(share, width * (share > 0), _NEAR))
    average = height * np.exp(_around(share, np.nan_to_num(share * logs), _WINDOW) - logs)
    return np.where(
        height > 0, np.fmin(np.where(average > 0, average, height), _GAP * local), height
    )


def _around(share: np.ndarray, amount: np.ndarray, window: float) -> np.ndarray:
    """How much `amount` there is for each unit of probability, within `window` of each cell."""
    if not share.size:
        return share
    below, summed = (np.pad(part.cumsum(axis=0), [(1, 0), (0, 0)]) for part in (share, amount))
    middle = below[:-1] + share / 2
    reach = np.minimum(window, np.minimum(middle, 1 - middle))
    # Setting the rows end to end lets one interpolation serve them all.
    offset = 2.0 * np.arange(share.shape[1])
    knots, values = (below + offset).T.ravel(), summed.T.ravel()
    low, high = (np.interp((middle + side + offset).T, knots, values).T for side in (-reach, reach))
    return np.where(reach > 1e-7, (high - low) / (2 * reach), np.nan)
