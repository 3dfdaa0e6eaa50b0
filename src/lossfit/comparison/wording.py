"""The diagnosis in plain words. A user's text goes in by its repr, which has no control codes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lossfit.backend import weighted
from lossfit.comparison import standings
from lossfit.comparison.assumptions import LIKELIER, Peaks
from lossfit.comparison.contenders import AUTO, CONSTANT_RATE, LOG_MSE
from lossfit.comparison.scoring import HIGHER_IS_BETTER, Estimate, Judge
from lossfit.comparison.standings import Standing
from lossfit.comparison.task import Round, Task
from lossfit.metrics import censoring, exposure
from lossfit.regressor import Regressor
from lossfit.selection.diagnosis import FEW_LEVELS

_SPOKEN = {
    "gini": "Gini",
    "spearman": "Spearman correlation",
    "deviance": "deviance",
    "angular_error": "angular error",
    "weighted_kappa": "kappa",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def shape(judge: Judge) -> list[str]:
    task = judge.task
    said = _plain_shape(task) if judge.horizon == math.inf else _censored_shape(judge)
    if judge.exposure is not None:
        rate = number(judge.y @ judge.weight / (judge.exposure @ judge.weight))
        capped = ", capped," * (judge.horizon != math.inf)
        said.append(f"The scored rows{capped} average {rate} per unit of exposure.")
    return said


def _label(value: float, task: Task) -> str:
    return number(value) if task.order is None else repr(task.order[int(value)])


def _censored_shape(judge: Judge) -> list[str]:
    task, y, weight = judge.task, judge.y, judge.weight
    assert task.censored is not None
    median, beyond = weighted.median(y, weight), weighted.mean(y == judge.horizon, weight)
    said = [
        f"{task.target!r} is censored on {weighted.mean(task.censored, task.weight):.1%} of rows. "
        f"Allowing for that, its median is {'at least ' * (median == judge.horizon)}"
        f"{_label(median, task)}, and {beyond:.1%} of rows reach {_label(judge.horizon, task)}."
    ]
    if task.is_amount and (zeros := weighted.mean(y == 0, weight)) > 0.03:
        said.append(f"{zeros:.1%} of rows are exactly zero.")
    return said


def _plain_shape(task: Task) -> list[str]:
    y, weight, found, name = task.y, task.weight, task.shape, repr(task.target)
    if task.period is not None:
        return [
            f"{name} is an angle: {task.period:g} meets 0, so a plain average can point anywhere."
        ]
    if task.order is not None or found.levels <= FEW_LEVELS:
        values, shares, _ = weighted.tally(y, weight)
        level = _label(values[shares.argmax()], task)
        return [
            f"{name} takes {found.levels} ordered values. The commonest, {level}, is "
            f"{shares.max():.1%} of rows."
        ]
    kind = "a count that runs" if found.is_count else "a share that runs" if found.is_share else ""
    said = [
        f"{name} {'is ' + kind if kind else 'runs'} from {number(y.min())} to {number(y.max())}, "
        f"with median {number(weighted.median(y, weight))} and mean "
        f"{number(weighted.mean(y, weight))}."
    ]
    has_spike = task.is_amount and found.zeros > 0.03
    if has_spike:
        said.append(f"{found.zeros:.1%} of rows are exactly zero.")
    subject = "The rest have" if has_spike else "It has"
    if found.peaks > 1:
        said.append(f"{subject} {found.peaks} separate peaks.")
        subject = "There is also"
    if found.lean > 2:
        top_rows = y >= weighted.quantile(y, weight, np.array([0.99]))[0]
        tail = f"{subject} a long upper tail"
        if task.is_amount and weighted.mean(top_rows, weight) < 0.015:
            held = (y * top_rows) @ weight / (y @ weight)
            tail += f": the top 1% of rows hold {held:.0%} of the total"
        said.append(f"{tail}.")
    elif found.lean < 0.5:
        said.append(f"{subject} a long lower tail.")
    elif found.peaks == 1:
        said.append(f"{subject} one peak, and no great skew.")
    return said


def mean_as_outcome(peaks: Peaks) -> list[str]:
    said = [
        f"On {peaks.unlikely_mean:.0%} of rows the mean is an unlikely outcome: values near the "
        f"mode are over {LIKELIER} times as likely (by {peaks.head})."
    ]
    if peaks.unlikely_mean < 0.005:
        said = [f"On next to no rows is the mean an unlikely outcome (by {peaks.head})."]
    if peaks.several >= 0.03:
        said.append(f"{peaks.several:.0%} of rows have more than one peak.")
    if peaks.unlikely_mean >= 0.2:
        said.append("To say what one row will do, use its median, mode or an interval.")
    return said


def verdict(ranked: Sequence[Standing], best: Standing, judge: Judge, metric: str) -> list[str]:
    said = _cost_of_mse(ranked, best, judge, metric)
    if flat := standings.baseline(ranked, CONSTANT_RATE):
        theirs, ours = (judge.loss("deviance", standing.forecast) for standing in (flat, best))
        change = _change(theirs.minus(ours), theirs.value, "deviance")
        said.append(f"Against one rate for all rows, its deviance is {change}.")
    return [*said, *_rivals(ranked, best, metric)]


def method(judge: Judge, rounds: Sequence[Round]) -> str:
    task = judge.task
    scored = sum(len(each.scored) for each in rounds)
    fitted = len(rounds[0].train) + (0 if rounds[0].check is None else len(rounds[0].check))
    which = "the latest " if task.time is not None else ""
    whose = ", in whole groups," if task.groups is not None else ""
    if len(rounds) > 1:
        said = f"Of {len(task.y):,} rows, {'all' if scored == len(task.y) else f'{scored:,}'} were"
        said += f" scored{whose} in {len(rounds)} turns, each by models that never saw them."
    else:
        said = f"Of {len(task.y):,} rows, {fitted:,} trained and tuned the models, and {which}"
        said += f"{scored:,}{whose} that no model saw were scored."
    said += " Scores are weighted." * task.is_weighted
    if judge.horizon != math.inf:
        said += f" {censoring.EXPLANATION.format(cap=_label(judge.horizon, task))}"
        said += " The baselines are fitted as if no label were censored."
    if task.exposure is not None:
        said += f" {exposure.EXPLANATION} mse is fitted to the rate, weighted by exposure."
    return said


def code(best: Standing, model: Regressor, task: Task, left_out: Sequence[str]) -> str:
    head: Any = model.head
    parts = head if isinstance(head, list) else [head]
    shown = ["heads." * (not isinstance(part, str)) + repr(part) for part in parts]
    argument = f"[{', '.join(shown)}]" if isinstance(head, list) else shown[0]
    defaults = Regressor().get_params()
    for name in ("engine", "engine_params", "metric"):
        if getattr(model, name) != defaults[name]:
            argument += f", {name}={getattr(model, name)!r}"
    given = {"sample_weight": task.is_weighted or None, "time": task.time, "groups": task.groups}
    keywords = "".join(f", {name}={name}" for name, value in given.items() if value is not None)
    named = task.context_columns
    keywords += "".join(f", {e}={repr(named[e]) if e in named else e}" for e in task.context)
    new = "X_new" + ", exposure=exposure_new" * ("exposure" in task.context.keys() - named)
    lines = [
        "from lossfit import Regressor" + ", heads" * (not isinstance(head, str)),
        "",
        *([f"# X without {', '.join(map(repr, left_out))}"] if left_out else []),
        f"model = Regressor({argument})",
        f"model.fit(X, y{keywords})",
        f"model.predict({new})",
    ]
    if next(iter(best.forecast.blend)) != "mse" and not best.is_point:
        lines += [f"dist = model.predict_distribution({new})", "dist.interval(0.9)"]
    return "\n".join(lines)


def _cost_of_mse(
    ranked: Sequence[Standing], best: Standing, judge: Judge, ranking: str
) -> list[str]:
    mse = standings.baseline(ranked)
    if mse is None:
        return []
    if mse is best:
        return [f"No head beats squared error on {_spoken(ranking)} by a margin worth having."]
    of_mean = "rmse" if judge.task.period is None else "angular_error"
    # The CRPS of a point would overstate the cost.
    metric = of_mean if mse.is_point and ranking == "crps" else ranking
    gains, changes = {}, {}
    for name in dict.fromkeys([metric, of_mean]):
        theirs, ours = (
            s.loss if name == ranking else judge.loss(name, s.forecast) for s in (mse, best)
        )
        gains[name] = theirs.minus(ours)
        changes[name] = f"its {_spoken(name)} is {_change(gains[name], theirs.value, name)}."
    said = f"Against mse, {changes[metric]}"
    if all(abs(gain.value) <= gain.margin < math.inf for gain in gains.values()):
        said = f"These rows cannot show that squared error costs anything. {said}"
    if metric != of_mean:
        said += f" For the mean alone, {changes[of_mean]}"
    if math.isfinite(total := best.scores.get("total_ratio", math.nan)):
        said += f" Its predictions add up to {total:.2f} times the actual total"
        said += " of capped values" * (judge.horizon != math.inf)
        said += f" (mse: {mse.scores['total_ratio']:.2f})."
    return [said]


def _change(gain: Estimate, base: float, metric: str) -> str:
    if not math.isfinite(gain.margin):
        direction = "better" if gain.value > 0 else "no better"
        return f"{direction}, but too few groups or times were scored for an error bar"
    if metric in HIGHER_IS_BETTER or not base:
        size, margin = f"{abs(gain.value):.3f}", f"{gain.margin:.3f}"
    else:
        size, margin = f"{abs(gain.value / base):.1%}", f"{gain.margin / base:.1%}"
    change = f"{size} {'better' if gain.value >= 0 else 'worse'}"
    return f"tied ({change}, ±{margin})" if gain.could_be_zero else f"{change} (±{margin})"


def _rivals(ranked: Sequence[Standing], best: Standing, metric: str) -> list[str]:
    said, leader = [], ranked[0]
    others = [standing for standing in ranked if standing is not best]
    if tied := [s.name for s in others if s.loss.minus(best.loss).could_be_zero]:
        said.append(f"It is tied with {listed(tied)}: these rows cannot tell them apart.")
    elif leader is best and others:
        said.append("It beats every other head by more than chance.")
    if leader is not best:
        if not leader.contender.can_serve:
            reason = "is only a baseline"
        elif leader.total_is_off and metric != "mae":
            reason = f"its total is {leader.scores['total_ratio']:.2f} times the actual one"
        elif leader.name == AUTO:
            reason = "one head is simpler and quicker than a blend"
        else:
            reason = "gives no distribution"
        said.append(f"{leader.name} scores best, but {reason}.")
    if best.name == AUTO:
        shares = [f"{name} {share:.0%}" for name, share in best.forecast.blend.items()]
        single = next((s for s in others if s.contender.can_serve), None)
        said.append(f"Here auto is {listed(shares)}.")
        if single is not None:
            said.append(f"For one loss in your own training loop, the best is {single.name}.")
    logged = next((s for s in others if s.name == LOG_MSE and s.total_is_off), None)
    warning = []
    if logged is not None:
        warning.append(
            f"Taking logs is no cure: log_mse predicts {logged.scores['total_ratio']:.2f} times "
            "the actual total."
        )
    return [" ".join(part) for part in (said, warning) if part]


def _spoken(metric: str) -> str:
    return _SPOKEN.get(metric, metric.upper())
