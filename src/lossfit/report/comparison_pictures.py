"""The pictures in a comparison's page."""

from typing import TYPE_CHECKING, Any

from lossfit.report import canvas, html, plots
from lossfit.report.figures import Picture, picture

if TYPE_CHECKING:
    from lossfit.comparison import Comparison
    from lossfit.comparison.forecasts import Forecast


def target(result: "Comparison") -> Picture:
    return _histogram(result, "The target and the fitted shapes", [result.best_name, "mse"])


def assumption(result: "Comparison", head: str) -> list[Picture]:
    pit, weight = _forecasts(result)[head].pit, result.judge.weight
    assert pit is not None
    return [
        _histogram(result, f"The target and the shape that {head} gives it", [head]),
        picture(f"PIT histogram of {head}", "", lambda ax: plots.plot_pit(pit, weight, ax=ax)),
    ]


def ranking(result: "Comparison") -> list[Picture]:
    if result.judge.task.period is not None:
        return []
    forecasts = _forecasts(result)
    shown = {n: forecasts[n].prediction for n in (result.best_name, "mse") if n in forecasts}
    return html.ranking_pictures(result.judge.y, shown, result.judge.weight)


def examples(result: "Comparison") -> list[Picture]:
    if result.peaks is None:
        return []
    return [_example(result, result.peaks.head, *entry) for entry in result.peaks.examples.items()]


def importance(result: "Comparison") -> Picture | None:
    shares = {name: share for name, share in result.importances.items() if share > 0}
    if not shares:
        return None
    return picture("Feature importance", "", lambda ax: plots.plot_importance(shares, ax=ax), True)


def _example(result: "Comparison", head: str, kind: str, row: int) -> Picture:
    dist, task, label = (
        _forecasts(result)[head].distribution,
        result.judge.task,
        result.judge.y[row],
    )
    assert dist is not None

    def draw(ax: Any) -> None:
        plots.plot_distribution(dist[row], ax).set_xlabel(canvas.label(task.target))
        if task.order is not None:
            ax.set_xticks(range(len(task.order)), [canvas.label(level) for level in task.order])

    actual = f"{label:,.6g}" if task.order is None else task.order[int(label)]
    return picture(f"A {kind} prediction", f"The label turned out to be {actual}.", draw, True)


def _histogram(result: "Comparison", title: str, heads: list[str]) -> Picture:
    judge, task, forecasts = result.judge, result.judge.task, _forecasts(result)
    fitted = {name: forecasts[name].distribution for name in heads if name in forecasts}
    shapes = {name: dist for name, dist in fitted.items() if dist is not None}
    about: dict[str, Any] = {"target": task.target, "period": task.period, "order": task.order}
    return picture(
        title, "", lambda ax: plots.plot_target(judge.y, shapes, judge.weight, ax=ax, **about)
    )


def _forecasts(result: "Comparison") -> dict[str, "Forecast"]:
    return {standing.name: standing.forecast for standing in result.standings}
