"""The order of the contenders, their ties, and the one to recommend."""

from collections.abc import Sequence
from dataclasses import dataclass

from lossfit.comparison.contenders import AUTO, MSE, Contender
from lossfit.comparison.forecasts import Forecast
from lossfit.comparison.scoring import Estimate, Judge

TOTAL_TOLERANCE = 0.1
WORTH_A_BLEND = 0.01  # a smaller gain, if it may be chance, does not pay for several heads


@dataclass(frozen=True, eq=False)
class Standing:
    contender: Contender
    forecast: Forecast
    scores: dict[str, float]
    loss: Estimate  # the ranking score, signed so that lower is better
    behind: Estimate  # the leader
    total_is_off: bool

    @property
    def name(self) -> str:
        return self.contender.name

    @property
    def is_tied(self) -> bool:
        return self.behind.could_be_zero

    @property
    def is_point(self) -> bool:
        return self.forecast.distribution is None


def standings(
    fitted: Sequence[tuple[Contender, Forecast]], judge: Judge, metric: str
) -> list[Standing]:
    """Best first."""
    losses = [judge.loss(metric, forecast) for _, forecast in fitted]
    leader = min(losses, key=lambda loss: loss.value)
    found = []
    for (contender, forecast), loss in zip(fitted, losses, strict=True):
        scores = {name: judge.score(name, forecast) for name in judge.columns(metric)}
        is_off = _total_is_off(forecast, judge)
        found.append(Standing(contender, forecast, scores, loss, loss.minus(leader), is_off))
    return sorted(found, key=lambda standing: standing.loss.value)


def recommended(ranked: Sequence[Standing], metric: str) -> Standing:
    able = [standing for standing in ranked if standing.contender.can_serve]
    if metric == "crps":  # where nearly all rows are zero, predicting 0 can win it
        able = [standing for standing in able if not standing.is_point] or able
    best = able[0]
    tied = [standing for standing in able if standing.loss.minus(best.loss).could_be_zero]
    if metric != "mae":  # which asks for medians, and they are not meant to add up
        tied = [standing for standing in tied if not standing.total_is_off] or tied
    if tied[0].name == AUTO and tied[1:]:
        single = tied[1]
        if single.loss.value - tied[0].loss.value < WORTH_A_BLEND * abs(tied[0].loss.value):
            return single
    return tied[0]


def baseline(ranked: Sequence[Standing], name: str = MSE) -> Standing | None:
    return next((standing for standing in ranked if standing.name == name), None)


def _total_is_off(forecast: Forecast, judge: Judge) -> bool:
    if not (judge.task.is_amount and judge.y.any()):
        return False
    total = judge.estimate("total_ratio", forecast)
    return abs(total.value - 1) > max(TOTAL_TOLERANCE, total.margin)
