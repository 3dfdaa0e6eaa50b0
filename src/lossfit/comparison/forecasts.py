"""Fitting one contender, and what it says of the rows that it never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lossfit import metrics
from lossfit.backend import Array, weighted
from lossfit.comparison.contenders import BASELINES, LOG_MSE, Contender
from lossfit.comparison.task import Round, Task
from lossfit.distributions import Distribution, LogNormal, Normal
from lossfit.distributions.base import POSITIVE, REAL
from lossfit.regressor import Regressor


class Forecast(NamedTuple):
    """Arrays have an entry for each scored row, round after round."""

    prediction: np.ndarray
    median: np.ndarray
    crps: np.ndarray
    pit: np.ndarray | None
    distribution: Distribution | None  # of the first round's rows
    importances: np.ndarray
    blend: dict[str, float]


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
    contender: Contender,
    task: Task,
    rounds: Sequence[Round],
    new_model: Callable[[Contender], Regressor],
) -> Forecast:
    parts = [_one_round(contender, task, rows, new_model) for rows in rounds]
    prediction, median, crps, pit, distributions, importances, blends = zip(*parts, strict=True)
    names = dict.fromkeys(name for blend in blends for name in blend)
    found = Forecast(
        prediction=np.concatenate(prediction),
        median=np.concatenate(median),
        crps=np.concatenate(crps),
        pit=None if pit[0] is None else np.concatenate(pit),
        distribution=distributions[0],
        importances=np.mean(importances, axis=0),
        blend={name: float(np.mean([blend.get(name, 0) for blend in blends])) for name in names},
    )
    if not np.isfinite([found.prediction, found.median, found.crps]).all():
        raise ValueError("Some of its predictions or scores are not finite.")
    return found


def _one_round(
    contender: Contender,
    task: Task,
    rows: Round,
    new_model: Callable[[Contender], Regressor],
) -> Forecast:
    learned = task.y if contender.name in BASELINES else task.labels
    if contender.name == LOG_MSE:
        learned = np.log1p(learned) if task.shape.zeros else np.log(learned)
    keywords: dict[str, Any] = task.keywords(rows.train)
    if rows.check is not None:
        keywords.pop("groups", None)
        check = task.features(rows.check), learned[rows.check], task.weight[rows.check]
        keywords["eval_set"] = check
    model = new_model(contender)
    model.fit(task.features(rows.train), learned[rows.train], **keywords)

    X, y, dist = task.features(rows.scored), task.y[rows.scored], None
    if model.heads_[0].has_distribution:
        dist = model.predict_distribution(X)
        median = dist.median()
        prediction = dist.mean()
    else:
        prediction = median = model.predict(X)
        if contender.name in BASELINES and task.period is None:
            # The width is the best one for the scored rows, which can only flatter the baseline.
            errors = learned[rows.scored] - prediction
            width = np.sqrt(weighted.mean(errors**2, task.weight[rows.scored])) or 1e-12
            family: Any = Normal
            if contender.name == LOG_MSE:
                family = LogOnePlusNormal if task.shape.zeros else LogNormal
            dist = family(prediction, width)
            prediction = median = dist.median()
    blend: dict[str, float] = {}
    for head, share in zip(model.heads_, model.weights_, strict=True):
        blend[head.name] = blend.get(head.name, 0) + share
    if dist is None:
        crps, pit = distance(y, prediction, task.period), None
    else:
        crps, pit = dist.crps(y), metrics.pit(y, dist, random_state=int(rows.scored[0]))
    return Forecast(prediction, median, crps, pit, dist, model.feature_importances_, blend)


def distance(y: np.ndarray, prediction: np.ndarray, period: float | None) -> np.ndarray:
    """The shorter way round for angles. It is also the CRPS of a point."""
    gap = np.abs(y - prediction)
    return gap if period is None else np.minimum(gap % period, -gap % period)
