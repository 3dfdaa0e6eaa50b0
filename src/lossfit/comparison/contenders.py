"""The heads that suit a task, and what each assumes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lossfit import heads
from lossfit.comparison.task import Task
from lossfit.heads import Head, context
from lossfit.selection.diagnosis import FEW_LEVELS

BASELINES = MSE, LOG_MSE, CONSTANT_RATE = "mse", "log_mse", "constant_rate"
AUTO, WATCH_TIME = "auto", "watch_time"
ASSUMPTIONS = {
    "mse": "errors follow one bell curve, of the same width on every row",
    "log_mse": "the logarithm's errors follow one bell curve",
    "normal": "a bell curve, whose width varies by row",
    "student_t": "a symmetric curve with long tails",
    "laplace": "a symmetric curve with a sharp peak",
    "lognormal": "a bell curve in the logarithm",
    "gamma": "a gamma: positive and skewed, with a moderate tail",
    "ziln": "a chance of zero, and otherwise a log-normal amount",
    "zi_gamma": "a chance of zero, and otherwise a gamma amount",
    "beta": "a beta between 0 and 1, with chances of exactly 0 and 1",
    "poisson": "counts whose variance equals their mean",
    "geometric": "counts of which zero is the likeliest",
    "negative_binomial": "counts with one peak, and more spread than Poisson's",
    "von_mises": "one peak on the circle",
    "mixture": "each row comes from one of a few simple peaks",
    "ordinal": "any shape, which the features shift and stretch",
    "buckets": "any shape, which may change freely from row to row",
    "watch_time": "any shape, placed against each video's length",
    "auto": "no one shape: it blends the heads that do best",
}
_INPUTS = {context.CENSORED: "censored labels", context.EXPOSURE: "an exposure"}
_BLEND_METRICS = {"rmse": "mse", "deviance": "deviance", "gini": "gini"}


class Contender(NamedTuple):
    name: str
    head: Any  # as `Regressor` takes it
    can_serve: bool = True  # False for a baseline that cannot be the user's model
    metric: str = "crps"  # what a blend optimises


def contenders(task: Task, given: Sequence[str | Head] | None, metric: str) -> list[Contender]:
    """The baselines come first."""
    # Squared error is a yardstick only where its model would not know what the labels are.
    found = [Contender(MSE, "mse", task.period is None and task.order is None and not task.context)]
    if task.exposure is not None:
        found.append(Contender(CONSTANT_RATE, None, False))
    elif task.is_amount:
        found.append(Contender(LOG_MSE, "mse", False))
    if given is not None and (isinstance(given, str | Head) or not len(given)):
        raise TypeError(f"heads must be a list of names or heads, as in ['ziln']; got {given!r}.")
    entries = list(_suitable(task) if given is None else given)
    if task.duration is not None and not any(isinstance(e, heads.WatchTime) for e in entries):
        entries.append(WATCH_TIME)
    for entry in entries:
        if entry in BASELINES:
            continue
        head = _configured(entry, task)
        name = entry if isinstance(entry, str) else entry.name
        if any(name == other.name for other in found):
            name = entry if isinstance(entry, str) else repr(entry)
        if all(name != other.name for other in found):
            # Censored labels do not tell the mean, so no blend can be tuned for its scores.
            is_tuned = head == AUTO and task.censored is None
            blend_metric = _BLEND_METRICS.get(metric, "crps") if is_tuned else "crps"
            found.append(Contender(name, head, metric=blend_metric))
    return found


def admitted(entered: list[Contender], task: Task) -> tuple[list[Contender], list[str]]:
    """Those that can honour the task's context, and notes that name the others."""
    notes = []
    for entry in task.context:
        refusals = {c.name: error for c in entered if (error := _refusal(c, entry))}
        entered = [contender for contender in entered if contender.name not in refusals]
        if refusals:
            if not any(contender.can_serve for contender in entered):
                raise next(iter(refusals.values()))
            notes.append(f"Left out, as unable to take {_INPUTS[entry]}: {', '.join(refusals)}.")
    return entered, notes


def _refusal(contender: Contender, entry: str) -> ValueError | None:
    if contender.name not in BASELINES and contender.head != AUTO:
        head = contender.head
        try:
            context.require_honoured(heads.get(head) if isinstance(head, str) else head, entry)
        except ValueError as error:
            return error
    return None


def _suitable(task: Task) -> list[str | Head]:
    shape = task.shape
    if task.order is not None:
        return ["ordinal", heads.Ordinal(link="probit"), heads.Ordinal(row_scale=False)]
    if task.period is not None:
        return ["von_mises", "mixture", AUTO]
    names = ["mae", "huber"]
    is_rate = task.exposure is not None
    is_skewed = is_rate or (shape.is_non_negative and (shape.lean > 1.5 or shape.zeros > 0.05))
    if is_skewed:
        names += ["tweedie", "weighted_logistic"]
    is_rating = shape.levels <= (2 if shape.zeros else FEW_LEVELS)  # ratings have no 0
    if shape.is_count and (is_rate or not is_rating):
        names += ["poisson", "geometric", "negative_binomial"]
    if shape.levels > FEW_LEVELS and not (shape.is_count and is_skewed):
        if shape.is_non_negative and task.y.max() <= 1:
            names.append("beta")
        if is_skewed and shape.zeros:
            names += ["ziln", "zi_gamma"]
        elif task.y.min() > 0:
            names += ["lognormal", "gamma"]
        if not (is_skewed and shape.zeros > 0.05):
            names += ["normal", "laplace", "student_t", "mixture"]
    return [*names, "ordinal", "buckets", AUTO]


def _configured(entry: str | Head, task: Task) -> Any:
    """The head with the task's period or order."""
    if not isinstance(entry, str | Head):
        raise TypeError(f"heads must hold names or heads; got {entry!r}.")
    if entry == AUTO:
        if task.period is not None:
            return [_configured(name, task) for name in ("von_mises", "mixture")]
        return entry if task.order is None else heads.Ordinal(order=task.order)
    if entry == WATCH_TIME:
        if task.duration is None:
            raise ValueError("watch_time needs the column of lengths: --duration, or duration=.")
        return heads.WatchTime(duration=task.duration).compact()
    head = heads.get(entry) if isinstance(entry, str) else entry
    options = head.options()
    for option, value in [("period", task.period), ("order", task.order)]:
        if value is not None:
            if option not in options:
                raise ValueError(f"The head {head.name} cannot take the target's {option}.")
            if option == "period" and "family" in options:
                options["family"] = "von_mises"
            return type(head)(**{**options, option: value})
    return entry
