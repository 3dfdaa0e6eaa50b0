"""The pictures in a comparison's page."""

from functools import partial
from typing import TYPE_CHECKING, Any

from lossfit.report import canvas, evaluation, plots
from lossfit.report.figures import Picture, picture

if TYPE_CHECKING:
    from lossfit.comparison import Comparison
    from lossfit.comparison.forecasts import Forecast


def target(result: Comparison) -> Picture:
    return _histogram(result, "The target and the fitted shapes", [result.best_name, "mse"])


def assumption(result: Comparison, head: str) -> list[Picture]:
    pit, weight = _forecasts(result)[head].pit, result.judge.weight
    assert pit is not None
    return [
        _histogram(result, f"The target and the shape that {head} gives it", [head]),
        picture(f"PIT histogram of {head}", "", lambda ax: plots.plot_pit(pit, weight, ax=ax)),
    ]


def ranking(result: Comparison) -> list[Picture]:
    if result.judge.task.period is not None:
        return []
    forecasts = _forecasts(result)
    names = [name for name in (result.best_name, "mse") if name in forecasts]
    shown = {name: result.judge.ordered(forecasts[name]) for name in names}
    y, _, weight = shown[result.best_name]
    return evaluation.ranking_pictures(
        y,
        {name: rows.prediction for name, rows in shown.items()},
        weight,
        is_rate=result.judge.exposure is not None,
        has_totals=result.judge.exposure is None or result.horizon is None,
    )


def examples(result: Comparison) -> list[Picture]:
    if result.peaks is None:
        return []
    return [_example(result, result.peaks.head, *entry) for entry in result.peaks.examples.items()]


def importance(result: Comparison) -> Picture | None:
    shares = {name: share for name, share in result.importances.items() if share > 0}
    if not shares:
        return None
    return picture("Feature importance", "", lambda ax: plots.plot_importance(shares, ax=ax), True)


def _example(result: Comparison, head: str, kind: str, row: int) -> Picture:
    task, label = result.judge.task, result.judge.y[row]
    dist = _forecasts(result)[head].distribution
    assert dist is not None

    def draw(ax: Any) -> None:
        plots.plot_distribution(dist[row], ax).set_xlabel(canvas.label(task.target))
        if task.order is not None:
            ax.set_xticks(range(len(task.order)), [canvas.label(level) for level in task.order])

    actual = f"{label:,.6g}" if task.order is None else task.order[int(label)]
    actual = f"{actual} or more" if label == result.horizon else actual
    return picture(f"A {kind} prediction", f"The label turned out to be {actual}.", draw, True)


def _histogram(result: Comparison, title: str, heads: list[str]) -> Picture:
    judge, task, forecasts = result.judge, result.judge.task, _forecasts(result)
    fitted = {name: forecasts[name].distribution for name in heads if name in forecasts}
    shapes = {name: dist for name, dist in fitted.items() if dist is not None}
    about: dict[str, Any] = {"target": task.target, "period": task.period, "order": task.order}
    # The distributions are of the first round, and censoring's weights must apply to them too.
    rows = slice(None if result.horizon is None else len(judge.rounds[0].scored))
    rows = rows if (judge.y[rows] < judge.horizon).any() else slice(None)
    draw = partial(plots.plot_target, judge.y[rows], shapes, judge.weight[rows], **about)
    return picture(title, "", lambda ax: draw(ax=ax, horizon=judge.horizon))


def _forecasts(result: Comparison) -> dict[str, Forecast]:
    return {standing.name: standing.forecast for standing in result.standings}
