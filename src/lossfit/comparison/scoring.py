"""Scores on held-out rows, and the error bars of their differences."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lossfit import metrics
from lossfit.backend import weighted
from lossfit.comparison.forecasts import Forecast
from lossfit.comparison.task import Round, Task
from lossfit.selection.diagnosis import FEW_LEVELS

BLOCKS = 40
# The scored rows do not show the luck of training. Over many simulated tables of 60 to 400 rows,
# the gaps between heads varied up to about this many times as much as the jackknife said.
TRAINING_LUCK = 1.25
OF_ORDER = ("gini", "xauc", "spearman")
HIGHER_IS_BETTER = (*OF_ORDER, "weighted_kappa")
_ALIASES = {"mse": "rmse", "normalized_gini": "gini", "tweedie_deviance": "deviance"}


class Estimate(NamedTuple):
    """A score, and the score again without each block of rows in turn: the jackknife."""

    value: float
    without_blocks: np.ndarray

    def minus(self, other: Estimate) -> Estimate:
        """Both lose the same rows, so the luck that they share cancels."""
        return Estimate(self.value - other.value, self.without_blocks - other.without_blocks)

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        blocks = len(self.without_blocks)
        if blocks < 2 or not np.isfinite(self.without_blocks).all():
            return math.inf
        error = math.sqrt(blocks - 1) * self.without_blocks.std()
        return float(special.stdtrit(blocks - 1, 0.975) * error)

    @property
    def could_be_zero(self) -> bool:
        return abs(self.value) <= self.margin


def ranking_metric(name: str, task: Task) -> str:
    """The score's own name, if it can rank heads on this task."""
    usable = ["crps", "rmse", "mae", "gini", "xauc", "spearman"] + ["deviance"] * task.is_amount
    if task.period is not None:
        usable = ["crps", "angular_error"]
    elif _is_rating(task):
        usable.append("weighted_kappa")
    if not isinstance(name, str) or _ALIASES.get(name, name) not in usable:
        raise ValueError(
            f"For this target, metric must be one of {', '.join(usable)}; got {name!r}."
        )
    return _ALIASES.get(name, name)


class Judge:
    """Holds the scored rows. With censoring, those are the rows whose value is known up to the
    `horizon`; their labels are capped at it, and their weights make up for the others."""

    def __init__(self, task: Task, rounds: Sequence[Round], rng: np.random.Generator) -> None:
        rows = np.concatenate([each.scored for each in rounds])
        # From the scored rows alone, since the latest rows are cut off sooner than the others.
        censored = None if task.censored is None else task.censored[rows]
        y, weight, self.horizon = metrics.capped(task.y[rows], censored, task.weight[rows])
        known = weight > 0
        if self.horizon <= y[known].min() and censored is not None:
            raise ValueError(
                f"Too many labels are censored to compare heads: no scored row is known to end "
                f"below {self.horizon:g}, and few were followed further."
            )
        rows, self.task, self.y, self.weight = rows[known], task, y[known], weight[known]
        self.exposure = None if task.exposure is None else task.exposure[rows]
        kept = (each._replace(scored=each.scored[np.isin(each.scored, rows)]) for each in rounds)
        self.rounds = [each for each in kept if len(each.scored)]
        # Rows of one group, or near in time, share their luck, so they share a block.
        if task.groups is not None:
            places = np.unique(task.groups[rows], return_inverse=True)[1]
            blocks = rng.permutation(places.max() + 1)[places] % BLOCKS
        elif task.time is not None:
            places = np.unique(task.time[rows], return_inverse=True)[1]
            moments = int(places.max()) + 1
            blocks = places * min(BLOCKS, moments) // moments
        else:
            blocks = rng.permutation(len(rows)) % BLOCKS
        numbers = range(blocks.max() + 1 if blocks.any() else 0)
        self._without_blocks = [np.flatnonzero(blocks != number) for number in numbers]

    def columns(self, metric: str) -> list[str]:
        """The scores to show, the ranking one first."""
        if self.task.period is not None:
            names = ["crps", "angular_error"]
        else:
            names = ["crps", "rmse", "mae", "gini"] + ["weighted_kappa"] * _is_rating(self.task)
            names += ["total_ratio"] * self.task.is_amount
        return list(dict.fromkeys([metric, *names, "coverage"]))

    def score(self, name: str, forecast: Forecast, rows: Any = slice(None)) -> float:
        y, weight, prediction = self.y[rows], self.weight[rows], forecast.prediction[rows]
        if name == "crps":
            return weighted.mean(forecast.crps[rows], weight)
        if name == "coverage":
            # Unlike an interval's ends, the randomised PIT is fair to distributions with atoms.
            if forecast.pit is None:
                return math.nan
            return weighted.mean(np.abs(forecast.pit[rows] - 0.5) <= 0.45, weight)
        if name == "angular_error":
            return metrics.angular_error(y, prediction, weight, period=self.task.period or 0)
        if name == "deviance":
            # Squared error can predict zero or less, where the deviance is infinite.
            floor = 1e-3 * self.y.mean() or 1e-300
            return metrics.tweedie_deviance(y, np.maximum(prediction, floor), weight, power=1.5)
        if name == "mae":
            prediction = forecast.median[rows]
        if name in OF_ORDER:
            y, prediction, weight = self.ordered(forecast, rows)
        function: Callable[..., float] = getattr(metrics, name.replace("gini", "normalized_gini"))
        return float(function(y, prediction, sample_weight=weight))

    def ordered(self, forecast: Forecast, rows: Any = slice(None)) -> metrics.Rates:
        """What scores of the order judge: rates, so that knowing the exposure earns nothing."""
        if self.exposure is None:
            return metrics.Rates(self.y[rows], forecast.prediction[rows], self.weight[rows])
        whole = forecast.prediction if forecast.uncapped is None else forecast.uncapped
        return metrics.rates(self.y[rows], whole[rows], self.exposure[rows], self.weight[rows])

    def estimate(self, name: str, forecast: Forecast) -> Estimate:
        return self.jackknife(lambda rows: self.score(name, forecast, rows))

    def loss(self, name: str, forecast: Forecast) -> Estimate:
        """The estimate to set against another head's, signed so that lower is better."""
        value, again = self.estimate(name, forecast)
        sign = -1 if name in HIGHER_IS_BETTER else 1
        return Estimate(sign * value, sign * (value + TRAINING_LUCK * (again - value)))

    def jackknife(self, statistic: Callable[[Any], float]) -> Estimate:
        again = [statistic(rows) for rows in self._without_blocks]
        return Estimate(statistic(slice(None)), np.array(again))


def _is_rating(task: Task) -> bool:
    if task.exposure is not None:
        return False
    return task.order is not None or bool(task.shape.is_count and task.shape.levels <= FEW_LEVELS)
