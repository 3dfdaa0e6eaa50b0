"""Matplotlib plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lossfit import metrics
from lossfit.report import canvas
from lossfit.report.distribution import plot_distribution
from lossfit.report.histogram import plot_target

__all__ = [
    "plot_deciles",
    "plot_distribution",
    "plot_gain",
    "plot_importance",
    "plot_pit",
    "plot_target",
]

Predictions = Mapping[str, ArrayLike] | ArrayLike
_CURVE_POINTS = 400


def plot_deciles(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None, *, ax: Any = None
) -> Any:
    """The mean prediction and mean label of each tenth of the rows, highest predictions first."""
    ax = canvas.axes(ax)
    _, predicted, actual = metrics.decile_table(y, prediction, sample_weight=sample_weight)
    places = np.arange(1, len(actual) + 1)
    drawn = {
        "actual": ax.bar(places, actual, color=canvas.ACTUAL),
        "predicted": ax.plot(places, predicted, "o-", color=next(canvas.colours()), ms=4)[0],
    }
    low, high = np.nanmin([predicted, actual]), np.nanmax([predicted, actual])
    ax.set(xticks=places, xlabel="tenth of rows, highest predictions first", ylabel="mean")
    canvas.legend(ax, drawn, loc="upper right", ncols=2, borderaxespad=0.1)
    if high > 0 and high > low:
        ax.set_ylim(top=high + 0.18 * (high - min(low, 0)))
    return ax


def plot_gain(
    y: ArrayLike,
    predictions: Predictions,
    sample_weight: ArrayLike | None = None,
    *,
    ax: Any = None,
) -> Any:
    """The share of the total in the rows with the highest predictions, for one model or a dict."""
    ax = canvas.axes(ax)
    drawn: dict[str, Any] = {}
    named = predictions if isinstance(predictions, Mapping) else {"model": predictions}
    along = np.linspace(0, 1, _CURVE_POINTS + 1) ** 2  # the curves bend most at their start

    def draw(prediction: ArrayLike, **style: Any) -> Any:
        rows, gain = metrics.gain_curve(y, prediction, sample_weight=sample_weight)
        return ax.plot(along, np.interp(along, np.r_[0, rows], np.r_[0, gain]), **style)[0]

    for (name, prediction), colour in zip(named.items(), canvas.colours(), strict=False):
        drawn[canvas.label(name)] = draw(
            prediction, color=colour, lw=1.6, zorder=3 - len(drawn) / 99
        )
    drawn["perfect order"] = draw(y, color=canvas.INK, lw=1, ls=":")
    drawn["random order"] = ax.plot([0, 1], [0, 1], color=canvas.ACTUAL, lw=1)[0]
    ax.set(xlabel="share of rows, highest predictions first", ylabel="share of the total")
    canvas.percent(ax.xaxis)
    canvas.percent(ax.yaxis)
    canvas.legend(ax, drawn, loc="lower right", labelspacing=0.2)
    return ax


def plot_pit(pit: ArrayLike, sample_weight: ArrayLike | None = None, *, ax: Any = None) -> Any:
    """A histogram of `metrics.pit`. It is flat where the predicted distributions are right."""
    ax, levels = canvas.axes(ax), np.asarray(pit, dtype=float)
    weight = np.ones(len(levels)) if sample_weight is None else np.asarray(sample_weight, float)
    bars = 20 if len(levels) >= 1000 else 10
    heights, edges = np.histogram(levels, bars, (0, 1), weights=weight, density=True)
    chance = 2 * np.sqrt((bars - 1) * (weight @ weight)) / weight.sum()
    ax.stairs(heights, edges, fill=True, color=next(canvas.colours()), alpha=0.55)
    ax.axhspan(1 - chance, 1 + chance, color=canvas.INK, alpha=0.12, lw=0)
    ax.axhline(1, color=canvas.INK, lw=1)
    ax.set(xlim=(0, 1), ylim=(0, max(2, 1.05 * heights.max())), ylabel="actual ÷ expected rows")
    ax.set_xlabel("the label's percentile in its prediction")
    canvas.percent(ax.xaxis)
    return ax


def plot_importance(importances: Mapping[str, float], most: int = 12, *, ax: Any = None) -> Any:
    """The `most` important columns, from a dict of each column's share."""
    ax = canvas.axes(ax)
    ranked = sorted(importances.items(), key=lambda entry: -entry[1])[:most]
    ax.barh(range(len(ranked)), [share for _, share in ranked], color=next(canvas.colours()))
    ax.set_yticks(range(len(ranked)), [canvas.label(name) for name, _ in ranked])
    ax.set(ylim=(max(len(ranked), 5) - 0.4, -0.6), xlabel="share of the gain in fit")
    ax.tick_params(axis="y", length=0)
    canvas.percent(ax.xaxis)
    return ax
