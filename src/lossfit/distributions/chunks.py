"""Running a NumPy statistic over many rows in bounded memory."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lossfit import backend
from lossfit.backend import Array

FLOATS_PER_CHUNK = 2**16  # small enough that temporaries stay in the processor's cache
MIN_ROWS = 256  # below this, Python's own overhead dominates


def joint_shape(rows: tuple[int, ...], labels: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of a statistic of rows and labels. Never a cross of the two."""
    if labels == rows or labels == ():
        return rows
    if _is_single(rows) and len(rows) <= len(labels):
        return labels
    raise ValueError(f"Expected one value, or one for each row {rows}, but got shape {labels}.")


def aligned(*values: Any) -> list[Array]:
    """Parameters as float arrays of one library and one shape."""
    native = next((value for value in values if not backend.is_numpy(value)), None)
    template = np.empty(()) if native is None else backend.of(native).floating(native)
    arrays = [backend.like(value, template) for value in values]
    shapes = [tuple(array.shape) for array in arrays]
    shape = max(shapes, key=lambda given: (not _is_single(given), len(given)))
    if any(given != shape and not _is_single(given) for given in shapes):
        raise ValueError(f"Each parameter needs one value, or one for each row; got {shapes}.")
    return [backend.of(template).broadcast_to(array, shape) for array in arrays]


def by_rows(
    distribution: Any, statistic: Callable[..., np.ndarray], *labels: Array, width: int = 1
) -> Array:
    """Apply `statistic(chunk, *labels)`, which puts the rows last; the result has them first.

    Chunks may differ in the length of their first axis, and are then padded with NaN.
    """
    template = distribution._template()
    arrays = [backend.to_numpy(y) for y in labels]
    shape = joint_shape(distribution.shape, arrays[0].shape) if arrays else distribution.shape
    rows = math.prod(shape)
    flat = distribution._broadcast(shape)._map(
        lambda x: backend.of(x).to_numpy(x).reshape(rows, *x.shape[len(shape) :])
    )
    arrays = [np.broadcast_to(y, shape).reshape(rows) for y in arrays]
    step = max(MIN_ROWS, FLOATS_PER_CHUNK // (width + flat._width))
    result: np.ndarray = np.empty(0)
    # Logarithms of 0 and overflow in branches that `where` discards are expected.
    with np.errstate(all="ignore"):
        for start in range(0, max(rows, 1), step):
            chunk = slice(start, start + step)
            part = (flat if rows <= step else flat[chunk])._map(backend.to_numpy)
            found = np.moveaxis(statistic(part, *(y[chunk] for y in arrays)), -1, 0)
            if start == 0:
                result = np.empty((rows, *found.shape[1:]))
            if found.shape[1:] != result.shape[1:]:
                size = max(found.shape[1], result.shape[1])
                result, found = _padded(result, size), _padded(found, size)
            result[chunk] = found
    result = result.reshape((*shape, *result.shape[1:]))
    return result[()] if backend.is_numpy(template) else backend.like(result, template)


def _is_single(shape: tuple[int, ...]) -> bool:
    return all(length == 1 for length in shape)


def _padded(values: np.ndarray, size: int) -> np.ndarray:
    if values.shape[1] == size:
        return values
    padding = [(0, 0), (0, size - values.shape[1])] + [(0, 0)] * (values.ndim - 2)
    return np.pad(values, padding, constant_values=np.nan)
