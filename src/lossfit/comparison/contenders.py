"""The heads that suit a task, and what each assumes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lossfit import heads
from lossfit.comparison.task import Task
from lossfit.heads import Head
from lossfit.selection.diagnosis import FEW_LEVELS

BASELINES = MSE, LOG_MSE = "mse", "log_mse"
AUTO = "auto"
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
    "auto": "no one shape: it blends the heads that do best",
}
_BLEND_METRICS = {"rmse": "mse", "deviance": "deviance", "gini": "gini"}


class Contender(NamedTuple):
    name: str
    head: Any  # as `Regressor` takes it
    can_serve: bool = True  # False for a baseline that cannot be the user's model
    metric: str = "crps"  # what a blend optimises


def contenders(task: Task, given: Sequence[str | Head] | None, metric: str) -> list[Contender]:
    """The baselines come first."""
    # Squared error on angles or category numbers is a yardstick only: its model knows of neither.
    found = [Contender(MSE, "mse", task.period is None and task.order is None)]
    if task.is_amount:
        found.append(Contender(LOG_MSE, "mse", False))
    if given is not None and (isinstance(given, str | Head) or not len(given)):
        raise TypeError(f"heads must be a list of names or heads, as in ['ziln']; got {given!r}.")
    for entry in _suitable(task) if given is None else given:
        if entry in BASELINES:
            continue
        head = _configured(entry, task)
        name = entry if isinstance(entry, str) else entry.name
        if any(name == other.name for other in found):
            name = entry if isinstance(entry, str) else repr(entry)
        if all(name != other.name for other in found):
            blend_metric = _BLEND_METRICS.get(metric, "crps") if head == AUTO else "crps"
            found.append(Contender(name, head, metric=blend_metric))
    return found


def _suitable(task: Task) -> list[str | Head]:
    shape = task.shape
    if task.order is not None:
        return ["ordinal", heads.Ordinal(link="probit"), heads.Ordinal(row_scale=False)]
    if task.period is not None:
        return ["von_mises", "mixture", AUTO]
    names = ["mae", "huber"]
    is_skewed = shape.is_non_negative and (shape.lean > 1.5 or shape.zeros > 0.05)
    if is_skewed:
        names += ["tweedie", "weighted_logistic"]
    if shape.is_count and shape.levels > (2 if shape.zeros else FEW_LEVELS):  # ratings have no 0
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
