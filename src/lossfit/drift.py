"""Whether a model's buckets and calibration still fit new labels.

Each check is the mean of one number for each row, less what the model predicts for that number.
Its value on the rows held out in fitting is the baseline. A check has moved when it differs from
the baseline by more than the chance in both samples explains, and by enough to matter.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from lossfit.distributions import Mixture
from lossfit.heads import Head
from lossfit.heads.base import require_range
from lossfit.heads.binned import BinnedHead
from lossfit.heads.rows import Observed
from lossfit.metrics.probabilistic import cdf_step, share_under
from lossfit.model import Baseline

FORECAST_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
BUCKET_LEVELS = (0.01, 0.1, 0.5, 0.9, 0.99)
FEWEST_ROWS = 30
MEAN = "mean label"


class Check(NamedTuple):
    name: str
    expected: float
    found: float
    p_value: float
    moved: bool


@dataclass(frozen=True)
class Drift:
    """On independent rows like those it was fitted on, `refit_due` is true at most at `rate`."""

    checks: tuple[Check, ...]
    rows: int
    rate: float

    @property
    def refit_due(self) -> bool:
        """Whether any check has moved."""
        return any(check.moved for check in self.checks)

    def __str__(self) -> str:
        width = max(len(check.name) for check in self.checks)
        lines = [f"{'':{width}}  {'expected':>10}  {'found':>10}"]
        for name, expected, found, _, moved in self.checks:
            form = ">10.4g" if name == MEAN else ">10.1%"
            lines.append(f"{name:{width}}  {expected:{form}}  {found:{form}}{'  moved' * moved}")
        verdict = "A refit is due" if self.refit_due else "No refit is due"
        basis = f"{self.rows:,} rows, with at most a {100 * self.rate:g}% chance of a false alarm"
        return "\n".join([*lines, f"{verdict}: judged on {basis}."])


class Forecast(NamedTuple):
    """A blend's outputs on some rows."""

    heads: Sequence[Head]
    raws: Sequence[np.ndarray]
    shares: Sequence[float]


class _Measure(NamedTuple):
    name: str
    actual: np.ndarray
    predicted: np.ndarray | float
    matters: float  # a smaller change is no reason to refit
    rows: np.ndarray | slice = slice(None)  # those that `actual` is for


def baseline(forecast: Forecast, held_out: Observed, matched: Observed | None) -> Baseline:
    """`matched` are the labels that predictions were made to add up to, if any."""
    found = {m.name: _summary(m, held_out.weight) for m in _measures(forecast, held_out)}
    if matched is not None:
        own, rows = _summary(_Measure(MEAN, matched.y, 0.0, 0.0), matched.weight)[1:]
        # The labels' own spread counts whales that are in every prediction but were not held out.
        found[MEAN] = (0.0, max(math.hypot(*found[MEAN][:2]), own), rows)
    return found


def judge(forecast: Forecast, new: Observed, before: Baseline, rate: float) -> Drift:
    require_range("rate", rate, 1e-9, 0.5)
    if not before:
        raise ValueError(
            "This model has no baseline to measure drift from: it held out no rows, or its file "
            "has format version 1. Fit it again."
        )
    if len(new.y) < FEWEST_ROWS:
        raise ValueError(f"Judging drift takes {FEWEST_ROWS} labels or more; got {len(new.y)}.")
    measures = [measure for measure in _measures(forecast, new) if measure.name in before]
    checks = []
    for measure in measures:
        gap, spread, rows = _summary(measure, new.weight)
        old_gap, old_spread, old_rows = before[measure.name]
        # A sample that missed the rare large values also understates their spread.
        error = max(spread, old_spread) * math.sqrt(1 / rows + 1 / old_rows)
        change = gap - old_gap
        p_value = float(2 * special.ndtr(-abs(change) / (error + 1e-300)))
        found = float(np.average(measure.actual, weights=new.weight[measure.rows]))
        moved = p_value < rate / len(measures) and abs(change) > measure.matters
        checks.append(Check(measure.name, found - change, found, p_value, bool(moved)))
    return Drift(tuple(checks), len(new.y), rate)


def _measures(forecast: Forecast, observed: Observed) -> Iterator[_Measure]:
    first = forecast.heads[0]
    if not first.has_distribution:
        predicted = first.predict(forecast.raws[0], context=first.own(observed.context))
        yield _mean(observed, predicted)
        yield _Measure("labels above the prediction", 1.0 * (observed.y > predicted), 0.0, 0.03)
        return
    parts = list(map(observed.distribution, forecast.heads, forecast.raws, strict=True))
    blend = Mixture(parts, forecast.shares) if parts[1:] else parts[0]
    observed = observed.completed(blend)
    step = cdf_step(observed.y, blend)
    if first.period is None and first.order is None:
        yield _mean(observed, blend.mean())
        if (chance := blend.prob_zero()).any():
            rarer = min(chance.mean(), 1 - chance.mean())
            yield _Measure("zeros", 1.0 * (observed.y == 0), chance, min(0.03, rarer / 5))
            yield from _beyond_zero(np.mean(step, axis=0), observed.y, chance)
    for level in FORECAST_LEVELS:
        yield _level("their forecast's", level, share_under(level, *step), 0.06)
    if head := next((head for head in forecast.heads if isinstance(head, BinnedHead)), None):
        yield from _buckets(head, observed.y)


def _mean(observed: Observed, predicted: np.ndarray) -> _Measure:
    matters = min(0.05 * np.abs(observed.y).mean(), 0.1 * observed.y.std())
    rounding = 1e-4 * np.abs(predicted).mean() * (not matters)
    return _Measure(MEAN, observed.y, predicted, matters + rounding)


def _beyond_zero(percentile: np.ndarray, y: np.ndarray, zero: np.ndarray) -> Iterator[_Measure]:
    """Where most labels are zero, the other checks hardly see the size of the rest."""
    rows = np.flatnonzero(y)
    if len(rows) >= FEWEST_ROWS:
        level = np.clip((percentile - zero * (y > 0)) / np.maximum(1 - zero, 1e-12), 0, 1)[rows]
        yield _Measure("mean percentile of non-zero labels", level, 0.5, 0.02, rows)


def _buckets(head: Head, y: np.ndarray) -> Iterator[_Measure]:
    """Against the labels that placed the buckets, whose distribution is that of zero outputs."""
    head = head if head.shared is None else head.with_shared(0 * head.shared)
    as_fitted = head.distribution(np.zeros((1, head.n_outputs)))
    for level in BUCKET_LEVELS:
        point = as_fitted.quantile(level)
        below = np.where(y == point, share_under(level, *cdf_step(point, as_fitted)), y < point)
        yield _level("the buckets'", level, below, 0.2)


def _level(whose: str, level: float, below: np.ndarray, size: float) -> _Measure:
    side, share = ("below", below) if level <= 0.5 else ("above", 1 - below)
    name, chance = f"labels {side} {whose} {level:.0%} point", min(level, 1 - level)
    return _Measure(name, share, chance, size * math.sqrt(level * (1 - level)))


def _summary(measure: _Measure, weight: np.ndarray) -> tuple[float, float, float]:
    """The mean of actual less predicted, its spread, and the rows that the weights amount to."""
    errors, weight = measure.actual - measure.predicted, weight[measure.rows]
    gap = float(np.average(errors, weights=weight))
    spread = math.sqrt(np.average((errors - gap) ** 2, weights=weight**2))
    return gap, spread, float(weight.sum() ** 2 / (weight @ weight))
