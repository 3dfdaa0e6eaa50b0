"""A picture of one row's distribution."""

import math
from typing import Any

import numpy as np

from lossfit import backend
from lossfit.distributions import Distribution, profile

_POINTS = 600
_TAIL = 0.005  # the chance left out of view at each end
_COLOUR = "tab:blue"


def plot_distribution(dist: Distribution, ax: Any = None) -> Any:
    """Draw the density, the atoms, and the mean, median and modes. Returns the axes."""
    if math.prod(dist.shape) != 1:
        raise ValueError(
            f"plot() draws one row, but this has shape {dist.shape}. Pick one: dist[0].plot()."
        )
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    row = dist[(0,) * len(dist.shape)][None]._map(backend.to_numpy)
    mean, median, modes = row.mean()[0], row.median()[0], row.modes()[0]
    low, high = _view(row, [mean, *modes])
    with np.errstate(all="ignore"):
        drawn = _draw_density(row, low, high, ax)
        drawn += _draw_atoms(row, low, high, ax, beside_density=bool(drawn))
    span = (high - low) or abs(high) or 1

    def text(value: float) -> str:
        return f"{round(value, 3 - math.floor(math.log10(span))) + 0.0:.12g}"

    drawn.append(ax.axvline(mean, color="tab:red", label=f"mean {text(mean)}"))
    drawn.append(ax.axvline(median, color="tab:orange", ls="--", label=f"median {text(median)}"))
    label = ("mode " if len(modes) == 1 else "modes ") + ", ".join(map(text, modes[:4]))
    on_axis = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 5}
    drawn += ax.plot(modes, np.zeros(len(modes)), "k^", label=label, **on_axis)
    ax.set(xlim=(low - 0.03 * span, high + 0.03 * span), xlabel="outcome")
    ax.legend(handles=drawn, frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def _view(row: Distribution, marks: list[float]) -> tuple[float, float]:
    if hasattr(row, "period"):
        return 0.0, row.period
    low, near_low, near_high, high = row.quantile([_TAIL, 0.1, 0.9, 1 - _TAIL])[0]
    room = (near_high - near_low) or math.inf  # a long tail must not squeeze out the body
    return min(max(low, near_low - room), *marks), max(min(high, near_high + room), *marks)


def _draw_density(row: Distribution, low: float, high: float, ax: Any) -> list[Any]:
    if row._grid() is None or low == high:
        return []
    x = low + (high - low) * (np.arange(_POINTS) + 0.5) / _POINTS
    height = row._height(x[:, None])
    if row._ripple > profile.SMOOTH:
        height = profile.steadied(height, np.full(height.shape, x[1] - x[0]))
    height = height[:, 0]
    if not height.any():
        return []
    area = ax.fill_between(x, height, facecolor=(_COLOUR, 0.3), edgecolor=_COLOUR, label="density")
    # A pole at an end of the support must not flatten the rest.
    ax.set(ylim=(0, 1.1 * min(height.max(), 2 * np.sort(height)[-6]) or None), ylabel="density")
    return [area]


def _draw_atoms(
    row: Distribution, low: float, high: float, ax: Any, beside_density: bool
) -> list[Any]:
    atoms = np.unique(row._atoms())
    mass = row._mass(atoms[:, None])[:, 0]
    shown = (mass > 1e-4) & (atoms >= low) & (atoms <= high)
    if not shown.any():
        return []
    ax = ax.twinx() if beside_density else ax  # chances and densities have different units
    ax.vlines(atoms[shown], 0, mass[shown], color="tab:green")
    dots = ax.plot(atoms[shown], mass[shown], "o", color="tab:green", label="exact value")
    ax.set(ylim=(0, 1.1 * mass[shown].max()), ylabel="chance of an exact value")
    return dots
