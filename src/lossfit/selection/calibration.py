"""An offset for each raw output, so that spreads are honest and totals add up."""

import math
from typing import NamedTuple

import numpy as np

from lossfit.distributions import Mixture
from lossfit.engines.base import Finished, Sample
from lossfit.engines.boosting import OFFSET_PRIOR
from lossfit.heads import Head
from lossfit.heads.context import CENSORED, taken
from lossfit.heads.rows import Observed, Rows

FURTHEST = 2.0  # that a total may move a raw output
SLOPE_ROWS = 500
NARROWING_ROWS = 2000
NARROWING = 0.75  # of what the bulk of the levels asks for; all of it leaves the tails too short
INSISTENCE = 25.0  # how much more a gap in the total counts than its sampling error suggests


class Trial(NamedTuple):
    """A head's outputs on the held-out rows."""

    head: Head
    raw: np.ndarray
    offset: np.ndarray


def held_out_offset(head: Head, raw: np.ndarray, held_out: Observed) -> np.ndarray:
    """The offset that minimises the held-out loss, less what chance would account for."""
    offset = np.zeros(head.n_outputs)
    if not (len(raw) and head.has_distribution):
        return offset
    rows = held_out.rows(head)

    def cost(trial: np.ndarray) -> float:
        return rows.total * rows.loss(head, raw + trial) + OFFSET_PRIOR / 2 * trial @ trial

    least = cost(offset)
    for _ in range(20):
        gradient, curvature = rows.derivatives(head, raw + offset)
        precision = curvature.sum(axis=0, dtype=float) + OFFSET_PRIOR
        pull = gradient.sum(axis=0, dtype=float) + OFFSET_PRIOR * offset
        step = np.clip(-pull / precision, -1, 1)
        if -pull @ step < 0.05:
            break
        trials = ((cost(offset + step * size), size) for size in (1, 0.5, 0.25, 0.1))
        least, size = next((trial for trial in trials if trial[0] < least), (least, 0))
        if not size:
            break
        offset = offset + step * size
    # The training rows know most offsets better, so one within its standard error is dropped.
    variance = np.einsum("nk,nk->k", gradient, gradient, dtype=float) / precision**2
    return offset * np.maximum(1 - variance / np.maximum(offset**2, 1e-300), 0)


def narrowed_offsets(
    trials: list[Trial], shares: np.ndarray, held_out: Observed
) -> list[np.ndarray]:
    """Offsets for a blend. Calibrated members that disagree make too wide a blend (Gneiting and
    Ranjan, 2013), so all are narrowed alike until the labels' levels spread as uniform ones do."""
    offsets = [trial.offset for trial in trials]
    if len(trials) == 1:
        return offsets
    few = slice(None, None, -(-len(held_out.y) // NARROWING_ROWS))
    some = held_out.take(few)
    weight = some.weight / some.weight.sum()

    def shortfall(offsets: list[np.ndarray]) -> float:
        pairs = zip(trials, offsets, strict=True)
        blend = Mixture([some.distribution(t.head, t.raw[few] + o) for t, o in pairs], shares)
        y = some.completed(blend).y
        below, upto = blend.cdf(np.nextafter(y, -np.inf)), blend.cdf(y)
        return 1 / 12 - weight @ (((below + upto - 1) / 2) ** 2 + (upto - below) ** 2 / 12)

    error = math.sqrt(weight @ weight / 180)  # of the variance of uniform levels
    if not (start := shortfall(offsets)) > error:
        return offsets
    steps = [_narrowing(trial, held_out) for trial in trials]
    closed = start - shortfall([offset + step for offset, step in zip(offsets, steps, strict=True)])
    size = NARROWING * min((start - error**2 / start) / closed, 2.0) if closed > 0 else 0.0
    return [offset + size * step for offset, step in zip(offsets, steps, strict=True)]


def _narrowing(trial: Trial, held_out: Observed) -> np.ndarray:
    """A step in the shaping outputs that narrows any head by about a quarter: half of the step
    that it would take if every label lay at its median."""
    few = slice(None, None, -(-len(trial.raw) // SLOPE_ROWS))
    head, raw, some = trial.head, trial.raw[few] + trial.offset, held_out.take(few)
    finished = {name: values for name, values in some.context.items() if name != CENSORED}
    rows = Rows(head, some.distribution(head, raw).median(), np.ones(len(raw)), context=finished)
    gradient, curvature = rows.derivatives(head, raw)
    step = -gradient.sum(axis=0) / (curvature.sum(axis=0) + OFFSET_PRIOR)
    return np.clip(step / 2, -0.4, 0.4) * np.array(head.shaping)


def estimates_mean(head: Head, observed: Observed) -> bool:
    """Whether the predictions of this newly fitted head are meant to add up to the labels."""
    if head.period is not None or head.order is not None:
        return False
    if head.has_distribution or head.needs_context:
        return True
    gap = head.predict(np.zeros(head.n_outputs)) - np.average(observed.y, weights=observed.weight)
    return bool(abs(gap) <= 1e-9 * np.ptp(observed.y))


def matching_total(
    finished: Finished, offset: np.ndarray, sample: Sample, counted: np.ndarray
) -> tuple[np.ndarray, float | None]:
    """The nearest offset, in likelihood, at which predictions add up to the labels; or, if that
    is too far to go, the given offset and its predicted over the actual total.

    Totals come from all the counted rows: a few whales would decide those of the held-out rows
    alone. A gap that one wild label makes is within sampling error, and moves nothing.
    """
    head, raw = finished.head, finished.raw[counted]
    observed = sample.observed(counted)
    if CENSORED in observed.context:
        observed = observed.completed(observed.distribution(head, raw + offset))
    y, weight, context = observed
    share, context = weight / weight.sum(), head.own(context)
    wanted, unit = share @ y, np.ptp(y)
    if not unit:
        return offset, None

    def errors(trial: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return (head.predict(raw[rows] + trial, context=taken(context, rows)) - y[rows]) / unit

    missed = errors(offset)
    gap = share @ missed
    noise = min(np.sum((share * missed) ** 2), np.sum((share * (y - wanted) / unit) ** 2))
    if finished.error is not None:  # the sample then shows only how the gap moves
        whole, variance = finished.error(offset)
        luck, gap, noise = gap - whole / unit, whole / unit, variance / unit**2
        y, missed = y + luck * unit, missed - luck
    if gap**2 <= noise / 4:
        return offset, None

    few = slice(None, None, -(-len(y) // SLOPE_ROWS))
    weight = share[few] / share[few].sum()
    some = Rows(head, y[few], weight, context=taken(context, few))
    curvature = some.derivatives(head, raw[few] + offset)[1]
    precision = curvature.sum(axis=0, dtype=float) * len(y) + 1
    nudged = np.array([errors(offset + 1e-3 * nudge, few) for nudge in np.eye(len(offset))])
    slope = (nudged - missed[few]) @ weight / 1e-3
    direction = slope / precision
    reach = slope @ direction  # the gap's slope along `direction`, and the model's own variance
    distance, rate = 0.0, reach
    for _ in range(8 if reach > 0 else 0):
        move = -(reach * distance * noise + INSISTENCE * gap * rate)
        move /= reach * noise + INSISTENCE * rate**2
        longest = FURTHEST / np.abs(direction).max()
        move = np.clip(distance + move, -longest, longest) - distance
        distance += move
        if (move * rate) ** 2 <= 2 * noise:  # so short a move is as good as straight
            gap += move * rate
            break
        previous, gap = gap, share @ errors(offset + distance * direction)
        rate = max((gap - previous) / move, reach / 100)
    if gap**2 > 9 * noise and abs(gap) * unit > 0.03 * (share @ np.abs(y)):
        # Going part of the way would spoil the distribution and still leave the total wrong.
        return offset, 1 + (share @ missed) * unit / (wanted or unit)
    return offset + distance * direction, None
