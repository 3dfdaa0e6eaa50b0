"""Scoring the order of rows that were observed for different lengths of time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lossfit.metrics import columns

EXPLANATION = "Rows are ranked by their rates, so merely knowing the exposure earns no Gini."


class Rates(NamedTuple):
    """Labels and predictions for one unit of exposure, and weights that carry the exposure."""

    y: np.ndarray
    prediction: np.ndarray
    weight: np.ndarray


def rates(
    y: ArrayLike,
    prediction: ArrayLike,
    exposure: ArrayLike,
    sample_weight: ArrayLike | None = None,
) -> Rates:
    """Labels and predictions per unit of exposure, and weights times the exposure.

    On these, one rate for all rows has a Gini of 0. On the totals it would earn credit for knowing
    that longer exposures have more.
    """
    y = columns.column("y", y)
    prediction = columns.column("prediction", prediction, len(y))
    given, used = columns.weights(sample_weight, len(y))
    size, weight = np.ones(len(y)), np.zeros(len(y))
    size[used] = columns.finite("exposure", columns.column("exposure", exposure, len(y)), used)
    columns.refuse(size <= 0, size, "exposure must be positive")
    weight[used] = size[used] if given is None else size[used] * given
    # Dividing a rate's product by the exposure leaves rounding errors, which would break its ties.
    fraction, power = np.frexp(prediction / size)
    return Rates(y / size, np.ldexp(fraction.astype(np.float32).astype(float), power), weight)
