"""Checking labels and sample weights."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossfit import backend

LARGEST_LABEL = 1e100  # squares and cubes of labels must stay finite
STAND_IN = 1.0  # a label in every head's support


class Support(NamedTuple):
    """The labels that a head takes."""

    description: str
    contains: Callable[[np.ndarray], np.ndarray]


REAL = Support("finite", np.isfinite)
NON_NEGATIVE = Support("zero or positive", lambda y: y >= 0)
POSITIVE = Support("positive", lambda y: y > 0)
COUNT = Support("whole numbers from 0 to 1e15", lambda y: y == np.clip(np.floor(y), 0, 1e15))
SHARE = Support("between 0 and 1", lambda y: (y >= 0) & (y <= 1))


def as_column(values: Any, name: str) -> np.ndarray:
    """A one-dimensional NumPy array from a list, series, tensor or one-column table."""
    if values is None:
        raise ValueError(f"Fitting requires {name} to be passed, but the target {name} is None.")
    column = np.asarray(backend.of(values).to_numpy(values))
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} must be one column of values, but has shape {column.shape}.")
    return column


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A float64 array, with NaN for gaps."""
    array = np.asarray(backend.of(values).to_numpy(values))
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind in "mM":
        raise ValueError(
            f"{name} holds dates or durations; convert it to a number, such as seconds."
        )
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    cells = [np.nan if is_gap(cell) else cell for cell in array.ravel().tolist()]
    text = next((cell for cell in cells if isinstance(cell, str | bytes)), None)
    if text is not None:
        advice = (
            " If these are ordered categories, give their order: heads.Ordinal(order=[...]), an"
            " ordered categorical, or --order on the command line."
        )
        raise ValueError(
            f"{name} must hold numbers, but holds text such as {text!r}.{advice * (name == 'y')}"
        )
    return np.array(cells, dtype=np.float64).reshape(array.shape)


def one_for_each_row(values: Any, rows: Sequence[int | None], name: str) -> Any:
    """`values` of any array library, in the shape of the rows. Nothing is broadcast."""
    shape, rows = tuple(values.shape), tuple(rows)
    if _same_shape(shape, rows):
        return values
    if not _same_shape(shape, (*rows, 1)):
        raise ValueError(f"Expected {name} of shape {rows}, but got {shape}.")
    return values[..., 0]


def _same_shape(first: tuple[int | None, ...], second: tuple[int | None, ...]) -> bool:
    """A length that a TensorFlow graph does not know yet is None, and matches any."""
    return first == second or (
        len(first) == len(second)
        and all(a is None or b is None or a == b for a, b in zip(first, second, strict=True))
    )


def is_gap(cell: Any) -> bool:
    """Whether a cell is None, NaN, or the NA or NaT of pandas."""
    return cell is None or type(cell).__name__ == "NAType" or bool(np.all(cell != cell))


def as_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Weights whose positive entries average 1, so that their scale never matters."""
    if sample_weight is None:
        return np.ones(rows)
    weight = as_numbers(as_column(sample_weight, "sample_weight"), "sample_weight")
    if len(weight) != rows:
        raise ValueError(f"sample_weight has {len(weight)} entries for {rows} rows.")
    bad = ~((weight >= 0) & np.isfinite(weight))
    if bad.any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but {describe(weight, bad)}."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero for every row; some weight must be positive.")
    weight = weight / weight.max()
    return weight / weight[weight > 0].mean()


def describe(values: np.ndarray, bad: np.ndarray) -> str:
    """How many values are bad, and the first of them."""
    count, first = int(bad.sum()), int(bad.argmax())
    verb = "is" if count == 1 else "are"
    example = f"the first is {values.flat[first]}, at index {first}"
    return f"{count:,} of {bad.size:,} {verb} not ({example})"


def declared_order(y: Any) -> list[Any] | None:
    """The levels of an ordered categorical series, lowest first."""
    dtype = getattr(y, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":  # pandas; Polars
        return list(dtype.categories.to_list())  # type: ignore[union-attr]
    if getattr(getattr(y, "type", None), "ordered", False):  # Arrow
        return list((y.combine_chunks() if hasattr(y, "chunks") else y).dictionary.to_pylist())
    return None


def as_codes(y: Any, order: Sequence[Any]) -> np.ndarray:
    """Each label's place in `order`, with NaN for gaps."""
    array = np.asarray(backend.of(y).to_numpy(y))
    places = {level: float(place) for place, level in enumerate(order)}
    cells = array.ravel().tolist()
    unknown = [cell for cell in dict.fromkeys(cells) if not is_gap(cell) and cell not in places]
    if unknown:
        raise ValueError(f"The label {unknown[0]!r} is not among the ordered levels {list(order)}.")
    return np.array([places.get(cell, np.nan) for cell in cells]).reshape(array.shape)


def from_codes(codes: np.ndarray, order: Sequence[Any] | None) -> np.ndarray:
    """Undo `as_codes`. With no order, the numbers are the labels."""
    return codes if order is None else np.array(order)[np.asarray(codes).astype(int)]
