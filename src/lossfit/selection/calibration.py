"""An offset for each raw output, so that spreads are honest and totals add up."""

import numpy as np

from lossfit.engines.base import Finished, Sample
from lossfit.engines.boosting import OFFSET_PRIOR
from lossfit.heads import Head
from lossfit.heads.rows import Rows

MOST_ROWS = 50_000  # for a total; a regular sample of this many is exact enough
SLOPE_ROWS = 500
INSISTENCE = 25.0  # how much more a gap in the total counts than its sampling error suggests


def held_out_offset(head: Head, raw: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The offset that minimises the held-out loss, less what chance would account for."""
    offset = np.zeros(head.n_outputs)
    if not (len(y) and head.has_distribution):
        return offset
    rows = Rows(head, y, weight)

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


def estimates_mean(head: Head, y: np.ndarray, weight: np.ndarray) -> bool:
    """Whether the predictions of this newly fitted head are meant to add up to the labels."""
    constant = head.predict(np.zeros(head.n_outputs))
    if head.period is not None or head.order is not None:
        return False
    mean = np.average(y, weights=weight)
    return head.has_distribution or bool(abs(constant - mean) <= 1e-9 * np.ptp(y))


def matching_total(
    fit: Finished, offset: np.ndarray, sample: Sample, counted: np.ndarray
) -> np.ndarray:
    """The nearest offset, in likelihood, at which predictions add up to the labels.

    Totals come from all the counted rows: a few whales would decide those of the held-out rows
    alone. A gap that one wild label makes is within sampling error, and moves nothing.
    """
    head, y, weight = fit.head, sample.y[counted], sample.weight[counted]
    wanted, unit = np.average(y, weights=weight), np.ptp(y)
    if not unit:
        return offset
    spread = np.average(((y - wanted) / unit) ** 2, weights=weight**2) * (weight**2).sum()
    total_weight = weight.sum()
    # Rows in order of their outputs make a regular sample far closer than a random one.
    raw = fit.raw[counted]
    order = np.argsort(raw[:, 0], kind="stable") if len(y) > MOST_ROWS else np.arange(len(y))
    step = -(-len(y) // MOST_ROWS)
    rows = order[step // 2 :: step]
    raw, y, weight = raw[rows].astype(float), y[rows], weight[rows]
    predicted = head.predict(raw + offset)
    share = total_weight / weight.sum()
    noise = min(share * np.sum((weight * (y - predicted) / unit) ** 2), spread) / total_weight**2

    def gap_of(predictions: np.ndarray) -> float:
        return float(np.average(predictions - wanted, weights=weight) / unit)

    gap = gap_of(predicted)
    if gap**2 <= noise / 4:
        return offset
    few = slice(None, None, -(-len(y) // SLOPE_ROWS))
    curvature = Rows(head, y[few], weight[few]).derivatives(head, raw[few] + offset)[1]
    precision = curvature.sum(axis=0, dtype=float) * total_weight / weight[few].sum() + 1
    nudged = [head.predict(raw[few] + offset + 1e-3 * nudge) for nudge in np.eye(len(offset))]
    slope = np.average(np.array(nudged) - predicted[few], axis=1, weights=weight[few]) / unit * 1e3
    direction = slope / precision
    reach = slope @ direction  # the gap's slope along `direction`, and the model's own variance
    if not reach > 0:
        return offset
    longest = 2 / np.abs(direction).max()
    distance, rate = 0.0, reach
    for _ in range(8):
        move = -(reach * distance * noise + INSISTENCE * gap * rate)
        move /= reach * noise + INSISTENCE * rate**2
        move = np.clip(distance + move, -longest, longest) - distance
        if abs(move * rate) ** 2 <= noise / 100:
            break
        distance += move
        previous, gap = gap, gap_of(head.predict(raw + offset + distance * direction))
        rate = max((gap - previous) / move, reach / 100)
    return offset + distance * direction
