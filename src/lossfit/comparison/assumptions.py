"""Whether each head's assumption holds, and how often the mean is an unlikely outcome."""

from typing import NamedTuple

import numpy as np

from lossfit.backend import weighted
from lossfit.comparison.contenders import ASSUMPTIONS
from lossfit.comparison.scoring import Judge
from lossfit.comparison.standings import Standing
from lossfit.comparison.task import Task
from lossfit.distributions import Distribution
from lossfit.metrics.errors import distance
from lossfit.metrics.probabilistic import cdf_step
from lossfit.selection.diagnosis import FEW_LEVELS

# The largest gap between a predicted and an actual percentile, beyond what chance explains.
HOLDS, ROUGHLY = 0.01, 0.04
LIKELIER, NEGLIGIBLE = 3, 0.02  # how much more chance the mode's window needs than the mean's
NEAR = 0.2  # standard deviations to each side
PEAK_ROWS = 400  # finding peaks is slow
SHAPE_ROWS = 2000
_LEVELS = np.linspace(0.05, 0.95, 19)


class Check(NamedTuple):
    head: str
    assumption: str
    verdict: str  # "holds", "roughly" or "fails"
    evidence: list[str]


class Peaks(NamedTuple):
    """From one head's distributions."""

    head: str
    unlikely_mean: float  # the share of rows whose mode is far likelier than their mean
    several: float  # the share of rows with more than one peak
    examples: dict[str, int]  # rows of the distribution, by what they are an example of


def check(standing: Standing, judge: Judge) -> Check | None:
    dist, pit, weight = standing.forecast.distribution, standing.forecast.pit, judge.weight
    if dist is None or pit is None:
        return None
    below = np.array([weighted.mean(pit <= level, weight) for level in _LEVELS])
    worst = np.abs(below - _LEVELS).argmax()
    level, gap = _LEVELS[worst], abs(below - _LEVELS)[worst]
    margin = judge.jackknife(lambda rows: weighted.mean(pit[rows] <= level, weight[rows])).margin
    # The worst of many levels strays further than one would: 1.36 is Kolmogorov's 95% point.
    chance = 1.36 * np.sqrt(weight @ weight) / weight.sum()
    excess = gap - max(chance, margin if np.isfinite(margin) else 0)
    evidence = [
        f"{below[0]:.1%} of labels fall below their 90% interval and {1 - below[-1]:.1%} above; "
        "5% each is right."
    ]
    if excess > HOLDS:
        evidence.append(f"{below[worst]:.0%} fall below the point meant to hold {level:.0%}.")
    faults = _impossibilities(dist, judge) + _spike_fault(dist, judge)
    if standing.total_is_off:
        evidence.append(f"Its total is {standing.scores['total_ratio']:.2f} times the actual one.")
    verdict = "holds" if excess <= HOLDS and not standing.total_is_off else "roughly"
    if faults or excess > ROUGHLY:
        verdict = "fails"
    kind = standing.name if standing.name in ASSUMPTIONS else next(iter(standing.forecast.blend))
    assumption = ASSUMPTIONS.get(kind, "its own family of distributions")
    return Check(standing.name, assumption, verdict, faults + evidence)


def peaks(standing: Standing, judge: Judge) -> Peaks | None:
    dist = standing.forecast.distribution
    if dist is None:
        return None
    rows = _spread_out(len(dist), PEAK_ROWS)
    few, task = dist[rows], judge.task
    mean, modes = few.mean(), few.modes(0.1)
    # The diagnosis tells of zeros separately, and counts heap on round numbers.
    is_hill = np.isfinite(modes) & ~((modes == 0) & task.is_amount)
    has_several = (is_hill.sum(axis=1) > 1) & (task.period is not None or not task.shape.is_count)
    is_unlikely = _is_unlikely(few, mean, modes[:, 0], task)
    ranked = np.argsort(mean if task.period is None else few.std(), kind="stable")
    kinds = ["low", "middling", "high"] if task.period is None else ["sure", "typical", "vague"]
    places = ranked[(np.array([0.1, 0.5, 0.98]) * len(rows)).astype(int)]
    if len(peaked := ranked[has_several[ranked]]) and not has_several[places].any():
        kinds[1], places[1] = "many-peaked", peaked[len(peaked) // 2]
    return Peaks(
        standing.name,
        unlikely_mean=weighted.mean(is_unlikely, judge.weight[rows]),
        several=weighted.mean(has_several, judge.weight[rows]),
        examples={kind: int(rows[place]) for kind, place in zip(kinds, places, strict=True)},
    )


def _is_unlikely(dist: Distribution, mean: np.ndarray, mode: np.ndarray, task: Task) -> np.ndarray:
    """By the chances of two windows of one width, since atoms and densities do not compare."""
    if task.period is None and (task.shape.levels <= FEW_LEVELS or task.shape.is_count):
        # A mean rating of 5.9 is as likely as a rating of 6.
        levels = np.unique(task.y)
        between = (levels[1:] + levels[:-1]) / 2
        mean, mode = (levels[np.searchsorted(between, centre)] for centre in (mean, mode))
        reach = np.diff(levels).min() / 2
    else:
        reach = np.minimum(NEAR * dist.std(), distance(mean, mode, task.period) / 2)
    near_mean, near_mode = (dist.cdf(x + reach) - dist.cdf(x - reach) for x in (mean, mode))
    if task.period is not None:
        near_mean, near_mode = near_mean % 1, near_mode % 1
    return near_mode > LIKELIER * near_mean + NEGLIGIBLE


def _impossibilities(dist: Distribution, judge: Judge) -> list[str]:
    if not judge.task.is_amount:
        return []
    rows = _spread_out(len(dist), SHAPE_ROWS)
    negative = weighted.mean(dist[rows].cdf(0.0) - dist[rows].prob_zero(), judge.weight[rows])
    return [f"It gives negative values a {negative:.0%} chance."] if negative > 0.03 else []


def _spike_fault(dist: Distribution, judge: Judge) -> list[str]:
    """A smooth curve can have the right percentiles and still deny the commonest label."""
    values, shares, _ = weighted.tally(judge.y, judge.weight)
    shares[values == judge.horizon] = 0  # the cap made that spike
    value, actual, rows = values[shares.argmax()], shares.max(), _spread_out(len(dist), SHAPE_ROWS)
    before, through = cdf_step(value, dist[rows])
    expected = weighted.mean(through - before, judge.weight[rows])
    if actual - expected <= max(0.05, 0.5 * actual, 2 / np.sqrt(len(judge.y))):
        return []
    shown = f"{value:g}" if judge.task.order is None else repr(judge.task.order[int(value)])
    return [f"It expects {expected:.0%} of rows to be exactly {shown}, and {actual:.0%} are."]


def _spread_out(rows: int, most: int) -> np.ndarray:
    return np.linspace(0, rows - 1, min(rows, most)).astype(int)
