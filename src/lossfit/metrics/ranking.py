"""How well predictions put rows in order."""

import numpy as np
from numpy.typing import ArrayLike


def normalized_gini(
    y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The area between the gain curve and the diagonal, over that of a perfect order.

    Tied predictions share their ranks, so a constant scores 0 in any row order.
    """
    y, prediction = np.asarray(y, dtype=float), np.asarray(prediction, dtype=float)
    weight = np.ones(y.shape) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    if y.ndim != 1 or not y.shape == prediction.shape == weight.shape:
        raise ValueError("y, prediction and sample_weight must be columns of one length.")
    if not (np.isfinite(y).all() and np.isfinite(prediction).all()):
        raise ValueError("y and prediction must be finite, not NaN or infinity.")
    if not len(y) or y.min() == y.max():
        return 0.0
    excess = weight * (y - np.average(y, weights=weight))
    return float(excess @ _midranks(prediction, weight) / (excess @ _midranks(y, weight)))


def _midranks(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weight below each value, less the weight above it."""
    place = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(place, weight)
    cumulative = np.cumsum(mass)
    return (2 * cumulative - mass - cumulative[-1])[place]
