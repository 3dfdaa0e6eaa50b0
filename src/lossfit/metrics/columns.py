"""The checks that every metric makes on its arguments."""

from typing import Any

import numpy as np

from lossfit import backend

type Weight = np.ndarray | None  # None counts every row once, and allows faster paths


def checked(y: Any, prediction: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, Weight]:
    """Finite float64 columns of one length, without the rows of weight 0."""
    y = column("y", y)
    prediction = column("prediction", prediction, len(y))
    weight, used = weights(sample_weight, len(y))
    return finite("y", y, used), finite("prediction", prediction, used), weight


def numbers(name: str, values: Any) -> np.ndarray:
    try:
        if not backend.is_numpy(values):
            return backend.to_numpy(values)
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}.") from None


def column(name: str, values: Any, rows: int | None = None) -> np.ndarray:
    return one_column(name, numbers(name, values), rows)


def one_column(name: str, array: np.ndarray, rows: int | None) -> np.ndarray:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column, but has the shape {array.shape}.")
    if rows is not None and len(array) != rows:
        raise ValueError(f"{name} has {len(array):,} rows, but y has {rows:,}.")
    if not len(array):
        raise ValueError(f"{name} has no rows to score.")
    return array


def weights(sample_weight: Any, rows: int) -> tuple[Weight, np.ndarray | slice]:
    """The positive weights, and an index of their rows."""
    if sample_weight is None:
        return None, slice(None)
    weight = finite("sample_weight", column("sample_weight", sample_weight, rows))
    refuse(weight < 0, weight, "sample_weight cannot be negative")
    if weight.all():
        return weight, slice(None)
    if not weight.any():
        raise ValueError("sample_weight is 0 in every row, which leaves nothing to score.")
    return weight[weight > 0], weight > 0


def finite(name: str, values: np.ndarray, used: np.ndarray | slice = slice(None)) -> np.ndarray:
    values = values[used]
    refuse(~np.isfinite(values), values, f"{name} must be finite, not missing, NaN or infinity")
    return values


def refuse(faulty: np.ndarray, values: np.ndarray, rule: str) -> None:
    if faulty.any():
        raise ValueError(
            f"{rule}; found {values[faulty][0]:g} ({faulty.sum():,} of {faulty.size:,} values)."
        )
