"""`lossfit evaluate`."""

import json
import math
import textwrap
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lossfit.cli import options, terminal

if TYPE_CHECKING:
    import numpy as np

    from lossfit.cli.inputs import Predictions

MOST_RATINGS = 11  # a scale from 0 to 10
_NO_MEANS = (
    "A prediction alone does not tell the mean of the capped value, so RMSE, deviance, totals and "
    "deciles are left out. MAE takes the prediction for a median."
)


def evaluate(
    file: Annotated[
        Path, Argument(help="A table of labels and predictions; - for standard input.")
    ],
    target: Annotated[str, options.column("The column of actual values.")],
    prediction: Annotated[list[str], options.column("A model's predictions. Repeatable.")],
    weight: Annotated[str | None, options.column("Row weights.")] = None,
    group: Annotated[str | None, options.column("Also score the order within each group.")] = None,
    angle_period: options.AnglePeriod = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also write an HTML page with charts.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    censored: Annotated[
        str | None, options.column("True where the target is only a lower bound.")
    ] = None,
    exposure: Annotated[
        str | None, options.column("Judge the order of rows per unit of this exposure.")
    ] = None,
) -> None:
    """Score the predictions of any models, side by side."""
    import polars as pl

    from lossfit.cli import inputs

    inputs.refuse_overwriting(report, file)
    if group is not None and angle_period is not None:
        raise ValueError("--group scores an order, which angles lack. Leave it out.")
    if angle_period is not None and (censored is not None or exposure is not None):
        raise ValueError("Angles can take neither --censored nor --exposure.")
    data = inputs.read_predictions(file, target, prediction, weight, group, censored, exposure)
    if data.groups is not None:  # numbered once for all models, and far faster than by NumPy
        groups = pl.Series(data.groups).cast(pl.String).cast(pl.Categorical).to_physical()
        data = replace(data, groups=groups.to_numpy())
    notes = _notes(data)
    scores = {name: _scores(data, name, angle_period) for name in data.columns}
    if report is not None:
        from lossfit.report import evaluation

        evaluation.write(
            report,
            data.y,
            data.columns,
            scores,
            data.weight,
            data.target,
            period=angle_period,
            horizon=data.horizon,
            exposure=data.exposure,
            notes=notes,
        )
        terminal.note(f"Saved {report}")
    if as_json:
        defined = {
            model: {name: value if math.isfinite(value) else None for name, value in row.items()}
            for model, row in scores.items()
        }
        found = {"target": data.target, "rows": len(data.y), "scores": defined}
        if notes:
            found |= {"horizon": None if data.horizon == math.inf else data.horizon, "notes": notes}
        print(json.dumps(found, indent=2))
    else:
        _print_table(data, scores)
        for note in notes:
            print(textwrap.fill(note, 80))


def _notes(data: Predictions) -> list[str]:
    from lossfit.metrics import censoring, exposure

    said = [exposure.EXPLANATION] * (data.exposure is not None)
    if data.horizon != math.inf:
        said += [censoring.EXPLANATION.format(cap=f"{data.horizon:,.6g}"), _NO_MEANS]
    return said


def _scores(data: Predictions, column: str, period: float | None) -> dict[str, float]:
    """Those that suit the labels, so that every model gets the same ones."""
    from lossfit import metrics

    y, prediction, weight = data.y, data.columns[column], data.weight
    if period is not None:
        return {"angular_error": metrics.angular_error(y, prediction, weight, period)}
    is_amount, has_means = y.min() >= 0 and y.max() > 0, data.horizon == math.inf
    # The median of a capped value is the capped median. No such rule holds for the mean.
    errors = y, prediction.clip(max=data.horizon), weight
    order: Any = y, prediction, weight
    if data.exposure is not None:
        order = metrics.rates(y, prediction, data.exposure, weight)
    plan: list[tuple[Callable[..., float], Any, bool]] = [
        (metrics.rmse, errors, has_means),
        (metrics.mae, errors, True),
        (metrics.tweedie_deviance, errors, is_amount and has_means),
        (metrics.total_ratio, errors, is_amount and has_means),
        (metrics.decile_mape, order, is_amount and has_means),
        (metrics.normalized_gini, order, True),
        (metrics.spearman, order, True),
        (metrics.nonzero_auc, order, is_amount and y.min() == 0),
        (metrics.weighted_kappa, errors, _are_ratings(y) and has_means and data.exposure is None),
    ]
    scores = {}
    for metric, arguments, suits in plan:
        try:
            if suits:
                scores[metric.__name__] = metric(*arguments)
        except ValueError as error:  # as when a squared-error model predicts below 0
            terminal.note(f"Column {column!r} lacks a score. {error}")
            scores[metric.__name__] = math.nan
    y, prediction, weight = order
    scores["xauc"] = metrics.xauc(y, prediction, None, weight)
    if data.groups is not None:
        scores["group_xauc"] = metrics.xauc(y, prediction, data.groups, weight)
    return scores


def _are_ratings(y: np.ndarray) -> bool:
    return bool(0 < y.max() - y.min() < MOST_RATINGS and (y == y.round()).all())


def _print_table(data: Predictions, scores: dict[str, dict[str, float]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from lossfit.report import cells

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("score", no_wrap=True)
    for model in scores:
        table.add_column(Text(terminal.plain(model)), justify="right", overflow="fold")
    for name in next(iter(scores.values())):
        values = [row[name] for row in scores.values()]
        form = cells.column_format(name, values)
        table.add_row(cells.title(name), *(cells.cell(value, form) for value in values))
    terminal.allow_any_letter()
    console = Console(highlight=False)
    console.print(Text(f"Scores for {data.target!r} on {len(data.y):,} rows."))
    console.print(table)
