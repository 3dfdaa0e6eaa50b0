"""Array functions for NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

abs = np.abs
atan2 = np.arctan2
broadcast_to = np.broadcast_to
cos = np.cos
digamma = special.digamma
erf = special.erf
erfcx = special.erfcx
exp = np.exp
expm1 = np.expm1
floor = np.floor
i0e = special.i0e
i1e = special.i1e
lgamma = special.gammaln
log = np.log
maximum = np.maximum
minimum = np.minimum
ndtr = special.ndtr
sign = np.sign
sin = np.sin
sort = np.sort
sqrt = np.sqrt
to_numpy = np.asarray
transposed = np.transpose
where = np.where
zeros_like = np.zeros_like


def floating(x: Any) -> np.ndarray:
    """`x` as an array of at least single precision."""
    x = np.asarray(x)
    return x.astype(np.float32 if x.dtype in (np.float16, np.float32) else np.float64, copy=False)


def like(values: Any, template: np.ndarray) -> np.ndarray:
    return np.asarray(values, dtype=template.dtype)


def beside(values: Any, template: np.ndarray) -> np.ndarray:
    """`values` as floats in the library and device of `template`, with their own precision."""
    return floating(values)


def clip(x: np.ndarray, low: Any = None, high: Any = None) -> np.ndarray:
    # np.clip spends several microseconds in Python, which small batches feel.
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def detached(x: np.ndarray) -> np.ndarray:
    """`x`, as a constant to autodiff."""
    return x


def bytes_each(x: np.ndarray) -> int:
    return x.dtype.itemsize


def surely_within(x: np.ndarray, low: Any, high: Any) -> bool:
    """For skipping work. Libraries that cannot look at values cheaply answer False."""
    if not x.ndim or not x.size:
        return False
    if x.size <= 64:  # reductions take longer to set up than to run
        return np.count_nonzero((x >= low) & (x <= high)) == x.size
    rows = x if x.ndim > np.ndim(low) else x[None]
    return bool(((rows.min(axis=0) >= low) & (rows.max(axis=0) <= high)).all())


def by_column(x: np.ndarray) -> np.ndarray:
    """`x`, laid out for work on a few long columns."""
    return x if x.ndim != 2 or x.strides[0] == x.itemsize else np.asfortranarray(x)


def mean(x: np.ndarray) -> np.ndarray:
    return x.sum() / max(x.size, 1)


def log1p(x: np.ndarray) -> np.ndarray:
    # NumPy vectorises log but not log1p. The second term restores what 1 + x rounds away.
    rounded = 1 + x
    return np.log(rounded) + (x - (rounded - 1)) / rounded


def one_minus_exp(x: np.ndarray) -> np.ndarray:
    """1 − exp(−x) for x ≥ 0, accurate near zero."""
    if x.dtype != np.float32:
        return -np.expm1(-x)
    half = np.tanh(0.5 * x)  # vectorised in single precision, which expm1 is not
    return 2 * half / (1 + half)


def sigmoid(x: np.ndarray) -> np.ndarray:
    if x.dtype != np.float32:
        return special.expit(x)
    return 1 / (1 + np.exp(np.minimum(-x, 80)))


def softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + log1p(np.exp(-np.abs(x)))


def log_softmax(x: np.ndarray) -> np.ndarray:
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(sum(np.exp(shifted)))[..., None]


def logsumexp(x: np.ndarray) -> np.ndarray:
    largest = np.maximum(x.max(axis=-1), np.finfo(x.dtype).min)  # a row may be all −inf
    with np.errstate(divide="ignore"):
        return largest + np.log(sum(np.exp(x - largest[..., None])))


def softmax(x: np.ndarray) -> np.ndarray:
    powers = x - x.max(axis=-1, keepdims=True)
    np.exp(powers, out=powers)
    powers *= 1 / sum(powers)[..., None]
    return powers


def sum(x: np.ndarray) -> np.ndarray:
    """The sum over the last axis."""
    return np.einsum("...k->...", x)  # several times as fast as sum on a short axis


def matmul(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """x @ matrix, keeping column-major rows column-major."""
    if x.ndim == 2 and matrix.ndim == 2 and x.strides[0] == x.itemsize:
        return (matrix.T @ x.T).T
    return x @ matrix


def cumsum(x: np.ndarray) -> np.ndarray:
    return np.cumsum(x, axis=-1)


def columns(x: np.ndarray) -> list[np.ndarray]:
    return [x[..., k] for k in range(x.shape[-1])]


def stack(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join along a new last axis. Each part stays contiguous, as boosters and `columns` like."""
    joined = np.array(parts)
    return joined.transpose(*range(1, joined.ndim), 0)


def concat(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts, axis=-1)


def count_below(edges: np.ndarray, y: np.ndarray, inclusive: bool) -> np.ndarray:
    """How many of the sorted `edges` lie below each `y`, or at it if `inclusive`."""
    return np.searchsorted(edges, y, side="right" if inclusive else "left")


def take(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """The entries, or rows, of `table` that `index` names."""
    return table.take(index, axis=0)


def take_flat(x: np.ndarray, index: np.ndarray) -> np.ndarray:
    """From each row's matrix, read line by line, the entries that `index` names."""
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])[..., index]


def pick(x: np.ndarray, index: np.ndarray) -> np.ndarray:
    """From each row of `x`, the entry that `index` names. A lone row serves several indices."""
    return np.take_along_axis(x, index[..., None], axis=-1)[..., 0]


def one_hot(index: np.ndarray, size: int, template: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.equal.outer(np.arange(size), index), 0, -1).astype(template.dtype)


def scatter(values: np.ndarray, index: np.ndarray, size: int) -> np.ndarray:
    """Rows of `size` zeros, but for each row's `values` at its consecutive places in `index`."""
    rows = np.zeros((*index.shape[:-1], size), values.dtype)
    np.put_along_axis(rows, index, values, axis=-1)
    return rows


def sum_by(index: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The total of `values` for each index from 0 to `size` − 1."""
    return np.bincount(index.ravel(), values.ravel(), size).astype(values.dtype)


def integers(x: np.ndarray) -> np.ndarray:
    return x.astype(np.intp)
