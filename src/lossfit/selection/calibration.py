"""An offset for each raw output, so that spreads are honest and totals add up."""

import numpy as np

from lossfit.engines.base import Finished, Sample
from lossfit.engines.boosting import OFFSET_PRIOR
from lossfit.heads import Head
from lossfit.heads.rows import Rows

FURTHEST = 2.0  # that a total may move a raw output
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
    finished: Finished, offset: np.ndarray, sample: Sample, counted: np.ndarray
) -> tuple[np.ndarray, float | None]:
    """The nearest offset, in likelihood, at which predictions add up to the labels; and, if that
    is too far to go, the predicted over the actual total that remains.

    Totals come from all the counted rows: a few whales would decide those of the held-out rows
    alone. A gap that one wild label makes is within sampling error, and moves nothing.
    """
    head, raw, y = finished.head, finished.raw[counted], sample.y[counted]
    share = sample.weight[counted] / sample.weight[counted].sum()
    wanted, unit = share @ y, np.ptp(y)
    if not unit:
        return offset, None

    def errors(trial: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return (head.predict(raw[rows] + trial) - y[rows]) / unit

    missed = errors(offset)
    gap = share @ missed
    noise = min(np.sum((share * missed) ** 2), np.sum((share * (y - wanted) / unit) ** 2))
    if gap**2 <= noise / 4:
        return offset, None

    few = slice(None, None, -(-len(y) // SLOPE_ROWS))
    weight = share[few] / share[few].sum()
    curvature = Rows(head, y[few], weight).derivatives(head, raw[few] + offset)[1]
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
    is_off = gap**2 > 9 * noise and abs(gap) * unit > 0.03 * (share @ np.abs(y))
    return offset + distance * direction, 1 + gap * unit / (wanted or unit) if is_off else None
