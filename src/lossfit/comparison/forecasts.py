"""Fitting one contender, and what it says of the rows that it never saw."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from lossfit import metrics
from lossfit.backend import Array, weighted
from lossfit.comparison.contenders import BASELINES, CONSTANT_RATE, LOG_MSE, Contender
from lossfit.comparison.task import Round, Task
from lossfit.distributions import Distribution, LogNormal, Normal
from lossfit.distributions.base import POSITIVE, REAL
from lossfit.heads.context import Context, taken
from lossfit.metrics.censoring import capped_mean_and_crps
from lossfit.metrics.errors import distance
from lossfit.regressor import Regressor

if TYPE_CHECKING:
    from lossfit.comparison.scoring import Judge


class Forecast(NamedTuple):
    """Arrays have an entry for each scored row, round after round, capped as its label is."""

    prediction: np.ndarray
    median: np.ndarray
    crps: np.ndarray
    pit: np.ndarray | None
    distribution: Distribution | None  # of the first round's rows
    importances: np.ndarray
    blend: dict[str, float]
    uncapped: np.ndarray | None = None  # the prediction, where there is a horizon


@dataclass(eq=False, repr=False)
class LogOnePlusNormal(Distribution):
    """What squared error on log(1 + y) assumes."""

    mu: Array
    sigma: Array
    parameters: ClassVar = {"mu": REAL, "sigma": POSITIVE}

    @property
    def _one_plus(self) -> LogNormal:
        return LogNormal(self.mu, self.sigma, check=False)

    def _mean(self) -> Array:
        return self._one_plus._mean() - 1

    def _log_prob(self, y: Array) -> Array:
        return self._one_plus._log_prob(y + 1)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return self._one_plus._cdf(y + 1)

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        return self._one_plus._quantile(level) - 1

    def _crps(self, y: np.ndarray) -> np.ndarray:
        return self._one_plus._crps(y + 1)


def forecast(
    contender: Contender, judge: Judge, new_model: Callable[[Contender], Regressor]
) -> Forecast:
    if contender.name == CONSTANT_RATE:
        return _constant_rate(judge)
    ends = np.cumsum([len(rows.scored) for rows in judge.rounds])
    parts = [
        _one_round(contender, judge, rows, weight, new_model)
        for rows, weight in zip(judge.rounds, np.split(judge.weight, ends[:-1]), strict=True)
    ]
    prediction, median, crps, pit, dists, importances, blends, uncapped = zip(*parts, strict=True)
    names = dict.fromkeys(name for blend in blends for name in blend)
    found = Forecast(
        prediction=np.concatenate(prediction),
        median=np.concatenate(median),
        crps=np.concatenate(crps),
        pit=None if pit[0] is None else np.concatenate(pit),
        distribution=dists[0],
        importances=np.mean(importances, axis=0),
        blend={name: float(np.mean([blend.get(name, 0) for blend in blends])) for name in names},
        uncapped=None if uncapped[0] is None else np.concatenate(uncapped),
    )
    if not all(np.isfinite(x).all() for x in (found.prediction, found.median, found.crps)):
        raise ValueError("Some of its predictions or scores are not finite.")
    return found


def _constant_rate(judge: Judge) -> Forecast:
    """The rate is that of the scored rows, which can only flatter the baseline."""
    assert judge.exposure is not None
    whole = judge.exposure * (judge.y @ judge.weight) / (judge.exposure @ judge.weight)
    guess, unused = np.minimum(whole, judge.horizon), np.zeros(len(judge.task.table.names))
    return Forecast(guess, guess, np.abs(judge.y - guess), None, None, unused, {}, whole)


def _one_round(
    contender: Contender,
    judge: Judge,
    rows: Round,
    weight: np.ndarray,
    new_model: Callable[[Contender], Regressor],
) -> Forecast:
    task, horizon, model = judge.task, judge.horizon, new_model(contender)
    if contender.name in BASELINES:
        prediction, dist = _baseline(model, contender.name, judge, rows, weight)
    else:
        prediction, dist = _head(model, task, rows)
    y = np.minimum(task.y[rows.scored], horizon)
    uncapped = None if horizon == math.inf else prediction
    prediction = np.minimum(prediction, horizon)
    if dist is None:
        # The CRPS of a point is its distance from the label.
        median, crps, pit = prediction, distance(y, prediction, task.period), None
    else:
        median = np.minimum(dist.median(), horizon)
        pit = metrics.pit(y, dist, random_state=int(rows.scored[0]), horizon=horizon)
        if horizon == math.inf:
            crps = dist.crps(y)
        else:
            mean, crps = capped_mean_and_crps(dist, y, horizon)
            prediction = prediction if contender.name == LOG_MSE else mean
    blend: dict[str, float] = {}
    for head, share in zip(model.heads_, model.weights_, strict=True):
        blend[head.name] = blend.get(head.name, 0) + share
    importances = model.feature_importances_
    return Forecast(prediction, median, crps, pit, dist, importances, blend, uncapped)


def _head(model: Regressor, task: Task, rows: Round) -> tuple[np.ndarray, Distribution | None]:
    _fit(model, task, rows, task.labels, task.weight, task.context)
    X = task.features(rows.scored)
    exposure = None if task.exposure is None else task.exposure[rows.scored]
    if not model.heads_[0].has_distribution:
        return model.predict(X, exposure=exposure), None
    dist = model.predict_distribution(X, exposure=exposure)
    return dist.mean(), dist


def _baseline(
    model: Regressor, name: str, judge: Judge, rows: Round, scored_weight: np.ndarray
) -> tuple[np.ndarray, Distribution | None]:
    """What is done without a head: censored labels are taken at face value, and with an exposure
    the rate is learned, weighted by it."""
    task, learned, cap = judge.task, judge.task.y, judge.horizon
    size = np.ones(len(task.y)) if task.exposure is None else task.exposure
    family: Any = Normal
    if name == LOG_MSE:
        log = np.log1p if task.shape.zeros else np.log
        learned, cap = log(learned), log(cap)
        family = LogOnePlusNormal if task.shape.zeros else LogNormal
    _fit(model, task, rows, learned / size, task.weight * size, {})
    prediction = model.predict(task.features(rows.scored)) * size[rows.scored]
    if task.period is not None:
        return prediction, None
    # The likeliest width for the scored rows. Errors on the training rows would be too small.
    errors = np.minimum(learned[rows.scored], cap) - np.minimum(prediction, cap)
    dist = family(prediction, np.sqrt(weighted.mean(errors**2, scored_weight)) or 1e-12)
    return dist.median(), dist


def _fit(
    model: Regressor,
    task: Task,
    rows: Round,
    y: np.ndarray,
    weight: np.ndarray,
    context: Context,
) -> None:
    train, check = rows.train, rows.check
    keywords = {**task.keywords(train), **taken(context, train), "sample_weight": weight[train]}
    if check is not None:
        keywords.pop("groups", None)
        keywords["eval_set"] = task.features(check), y[check], weight[check], taken(context, check)
    model.fit(task.features(train), y[train], **keywords)
