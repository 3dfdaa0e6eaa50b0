"""The page and the pictures that judge plain predictions, from any models."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lossfit import metrics
from lossfit.report import cells, html, plots
from lossfit.report.figures import Picture, picture

MOST_DECILE_CHARTS = 6


def write(
    path: str | os.PathLike[str],
    y: ArrayLike,
    predictions: Mapping[str, np.ndarray],
    scores: Mapping[str, Mapping[str, float]],
    sample_weight: ArrayLike | None = None,
    target: str = "y",
    period: float | None = None,
    horizon: float = math.inf,
    exposure: np.ndarray | None = None,
    notes: Sequence[str] = (),
) -> None:
    """A page for the predictions of any models. `scores` holds each model's scores by name."""
    y = np.asarray(y, dtype=float)
    names = dict.fromkeys(name for row in scores.values() for name in row)
    forms = {n: cells.column_format(n, [row.get(n) for row in scores.values()]) for n in names}
    rows = {
        model: [cells.cell(row.get(name), form) for name, form in forms.items()]
        for model, row in scores.items()
    }
    histogram = partial(plots.plot_target, y, None, sample_weight, target=target, period=period)
    pictures = [picture("The target", "", lambda ax: histogram(ax=ax, horizon=horizon))]
    if period is None:
        labels, weight = y, sample_weight
        if exposure is not None:
            rates = {n: metrics.rates(y, x, exposure, weight) for n, x in predictions.items()}
            labels, _, weight = next(iter(rates.values()))
            predictions = {name: found.prediction for name, found in rates.items()}
        is_rate, has_totals = exposure is not None, horizon == math.inf
        pictures += ranking_pictures(labels, predictions, weight, is_rate, has_totals)
    page = html.render(
        "evaluation.html",
        target=target,
        count=len(y),
        names=names,
        rows=rows,
        pictures=pictures,
        notes=notes,
    )
    html.write(path, page)


def ranking_pictures(
    y: np.ndarray,
    predictions: Mapping[str, np.ndarray],
    weight: ArrayLike | None,
    is_rate: bool = False,
    has_totals: bool = True,
) -> list[Picture]:
    """A decile chart for each model, and their gain curves if the labels make a total.

    Predictions that are not capped as their labels are have no totals to compare, so no deciles.
    """
    per_unit = " Rows count by their exposure, and are ordered by their rates." * is_rate

    def deciles(name: str) -> Picture:
        caption = "Falling bars show a good order, and dots on their tops show true totals."
        draw = partial(plots.plot_deciles, y, predictions[name], weight)
        return picture(f"Deciles: {name}", caption + per_unit, lambda ax: draw(ax=ax))

    pictures = [deciles(name) for name in list(predictions)[:MOST_DECILE_CHARTS] if has_totals]
    if y.min() >= 0 and np.average(y, weights=weight) > 0:  # type: ignore[arg-type]
        caption = "How much of the total the rows with the highest predictions hold."
        draw = partial(plots.plot_gain, y, predictions, weight)
        pictures.append(picture("Gain curve", caption + per_unit, lambda ax: draw(ax=ax)))
    return pictures
