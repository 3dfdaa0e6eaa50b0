"""A smooth start for peaks that move together, and so blur into one when the labels are pooled.

No gradient parts two components that share a peak. So the labels' additive trend is found first,
and the components are placed in what it leaves.
"""

from typing import NamedTuple

import numpy as np

from lossfit import heads
from lossfit.backend import peaks, weighted
from lossfit.engines import curves
from lossfit.engines.base import Sample
from lossfit.heads import Head


class Trend(NamedTuple):
    curves: curves.Curves  # the labels' distance from their mean: a column for each fold
    residuals: np.ndarray  # of a sample of the rows
    weight: np.ndarray


def of(sample: Sample, masks: np.ndarray, signs: np.ndarray) -> Trend:
    rows = np.flatnonzero(masks.any(axis=0))
    rows = rows[:: -(-len(rows) // curves.MOST_ROWS)]
    y, weight, _ = sample.observed(rows)
    pilot = heads.MSE().fitted_to_numbers(y, weight)
    found = curves.fit(pilot, sample._replace(context={}), masks, signs)[1]
    spread = pilot.constants["scale"]
    unit = spread / curves.SHARE
    found = found._replace(rise=unit * found.rise, level=unit * found.level)
    residuals = y - found.raw(sample.X[rows]).mean(axis=1)
    # A likelihood's gain is measured against the noise that is left.
    noise = max(weighted.std(residuals, weight) / spread, 1e-3)
    return Trend(found._replace(gain=found.gain / noise**2), residuals, weight)


def suits(head: Head) -> bool:
    return isinstance(head, heads.Mixture) and "shift" in head.invariances


def fit(
    head: Head, sample: Sample, masks: np.ndarray, signs: np.ndarray
) -> tuple[Head, curves.Curves]:
    """As `curves.fit`, for a head that this start suits. Flat if the trend leaves one peak."""
    assert isinstance(head, heads.Mixture)
    found, residuals, weight = of(sample, masks, signs)
    if peaks.count(residuals, weight, len(residuals)) == 1:
        return head, curves.Curves.flat(head.n_outputs * len(masks))
    head, step = head.placed_in(residuals, weight)
    rise, level = np.kron(step[:, None], found.rise), np.kron(step, found.level)
    return head, found._replace(rise=rise, level=level)
