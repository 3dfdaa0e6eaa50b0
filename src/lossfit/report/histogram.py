"""A histogram of the target, with the shapes that models give it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lossfit.backend import weighted
from lossfit.distributions import Distribution
from lossfit.heads import labels
from lossfit.report import canvas
from lossfit.selection.diagnosis import FEW_LEVELS, Shape

MOST_BARS = 40
MOST_ROWS = 1000  # of a distribution; the mean shape of more would look the same
_TAIL = 0.003


class _Bars(NamedTuple):
    edges: np.ndarray
    logarithmic: bool = False
    zeros_apart: bool = False  # their bar would flatten all the others


def plot_target(
    y: ArrayLike,
    distributions: Mapping[str, Distribution] | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    target: str = "y",
    period: float | None = None,
    order: Sequence[Any] | None = None,
    horizon: float = math.inf,
    ax: Any = None,
) -> Any:
    """The labels' histogram, and over it each distribution averaged over its rows.

    A spike at zero is given in the legend. With `order`, labels are places in it, from 0. Labels
    capped at `horizon` get no bar.
    """
    from matplotlib import ticker

    ax, values = canvas.axes(ax), labels.as_numbers(labels.as_column(y, "y"), "y")
    weight = labels.as_weights(sample_weight, len(values))
    values, weights = values[weight > 0], weight[weight > 0]
    if period is not None:
        values = values % period
    seen = values < horizon
    bars = _bars(values[seen], weights[seen], period)
    edges = np.minimum(bars.edges, np.nextafter(horizon, -math.inf))
    # Bars hold their upper edge, as differences of a cdf do.
    places = np.searchsorted(edges, values)
    heights = np.bincount(places, weights, len(bars.edges) + 1)[1:-1] / weights.sum()
    name = "actual" + bars.zeros_apart * f": {weighted.mean(values == 0, weights):.1%} zero"
    drawn = {name: ax.stairs(heights, bars.edges, fill=True, color=canvas.ACTUAL)}
    top = heights.max()
    for (name, dist), colour in zip((distributions or {}).items(), canvas.colours(), strict=False):
        few = slice(None, None, -(-len(dist) // MOST_ROWS))
        share = weight[few] if len(dist) == len(weight) else None
        dist, name = dist[few], canvas.label(name)
        steps = np.diff([dist.cdf(edge) for edge in edges], axis=0)
        fitted = np.average(steps if period is None else (steps + 1e-9) % 1, 1, share)
        if bars.zeros_apart:
            zero = np.average(dist.prob_zero(), weights=share)
            below = np.average(dist.cdf(0.0), weights=share) - zero
            name += f": {zero:.1%} zero" + (f", {below:.0%} negative" if below > 0.005 else "")
        drawn[name] = ax.stairs(fitted, bars.edges, baseline=None, color=colour, lw=1.6)
        top = max(top, min(fitted.max(), 3 * heights.max()))  # a bad fit must not flatten the rest
    if bars.logarithmic:
        ax.set_xscale("log")
        decades = math.log10(bars.edges[-1] / bars.edges[0])
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3) if decades < 3 else (1,)))
        ax.xaxis.set_major_formatter(lambda x, _: f"{x:,.6g}")
        ax.minorticks_off()
    if order is not None:
        ax.set_xticks(range(len(order)), [canvas.label(level) for level in order])
    ax.set(ylim=(0, 1.35 * top or 1), ylabel="share of rows")
    ax.set_xlabel(canvas.label(target) + " (log scale)" * bars.logarithmic)
    canvas.percent(ax.yaxis)
    canvas.legend(ax, drawn, loc="upper left", borderaxespad=0.1, labelspacing=0.2)
    return ax


def _bars(y: np.ndarray, weight: np.ndarray, period: float | None) -> _Bars:
    count = int(np.clip(math.sqrt(len(y)), 8, MOST_BARS))
    if period is not None:
        # Compass points and whole degrees fall inside bars, not on their edges.
        bars = 36 if count > 24 else 12
        return _Bars((np.arange(bars + 1) - 0.01) * period / bars)
    shape, is_whole = Shape.of(y, weight), bool((y % 1 == 0).all())
    if shape.levels == 1:
        return _Bars(y[0] + max(abs(y[0]), 1) * np.array([-0.05, 0.05]))
    is_scale = is_whole and np.ptp(y) <= FEW_LEVELS
    apart = bool(shape.is_non_negative and shape.zeros > (0.7 if shape.is_count else 0.03))
    apart = apart and not is_scale
    shown = y != 0 if apart else slice(None)
    low, high = weighted.quantile(y[shown], weight[shown], np.array([_TAIL, 1 - _TAIL]))
    if is_scale or low == high:
        low, high = y.min(), y.max()
    if low > 0 and shape.lean > 4 and high > 30 * low and not shape.is_count:
        return _Bars(np.geomspace(low * 0.999, high, count + 1), True, apart)
    if is_whole and high < 1e15:
        low, step = math.floor(low), math.ceil((high - low + 1) / max(count, FEW_LEVELS + 1))
        return _Bars(np.arange(low - 0.5, high + step, step), False, apart)
    first = low * 0.999 if apart else low - (high - low) * 1e-3
    return _Bars(np.linspace(first, high, count + 1), False, apart)
