"""Array functions for traced arrays and NumPy constants. `numpy_ops` documents them.

Each is made of a few whole-column steps, which functions such as `softmax` and `logsumexp` then
share. Arrays that a program owns are column-major.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from lossfit.backend.tracing import Traced, UntraceableError, record

type Array = Any  # traced, or a NumPy constant

FEW_EDGES = 255  # comparing with each of these beats a binary search, and a byte holds the count
BESSEL_DEGREE = 16

abs = np.abs
atan2 = np.arctan2
cos = np.cos
digamma = special.digamma
erf = special.erf
erfcx = special.erfcx
exp = np.exp
floor = np.floor
lgamma = special.gammaln
log = np.log
log1p = np.log1p
maximum = np.maximum
minimum = np.minimum
ndtr = special.ndtr
sigmoid = special.expit
sign = np.sign
sin = np.sin
sqrt = np.sqrt


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    raise UntraceableError(f"{name} cannot be traced.")


def floating(x: Array) -> Array:
    return x if x.dtype.kind == "f" else _as(x, np.float64)


def like(values: Any, template: Array) -> Array:
    return _as(values, template.dtype)


def integers(x: Array) -> Array:
    return _as(x, np.intp)


def bytes_each(x: Array) -> int:
    return x.dtype.itemsize


def zeros_like(x: Array) -> np.ndarray:
    return np.zeros(x.shape, x.dtype, order="F")


def by_column(x: Array) -> Array:
    return x


def transposed(matrix: Array) -> Array:
    return _viewed(matrix, np.transpose, "transposed")


def clip(x: Array, low: Any = None, high: Any = None) -> Array:
    # With a single number for a bound, NumPy vectorises clip but not maximum or minimum.
    ends = (-np.inf, np.inf) if x.dtype.kind == "f" else (-(2**62), 2**62)
    bounds = [like(end if b is None else b, x) for b, end in zip((low, high), ends, strict=True)]
    return record(np._core.umath.clip, [x, *bounds], _joint(x, *bounds), x.dtype)  # type: ignore[attr-defined]


def surely_within(x: Array, low: Any, high: Any) -> bool:
    if not (isinstance(x, Traced) and x.trace.hopeful):
        return False
    x.trace.guards.append(clip(x, low, high) != x)
    return True


def where(condition: Array, x: Any, y: Any) -> Array:
    dtype = np.result_type(*(getattr(part, "dtype", part) for part in (x, y)))
    x, y = _as(x, dtype), _as(y, dtype)
    # Blending bits has no branch to mispredict, as np.where has on every mixed column.
    bits = np.dtype(f"i{dtype.itemsize}")
    x, y = _reread(x, bits), _reread(y, bits)
    return _reread(y ^ ((x ^ y) * _as(condition, bits)), dtype)


def one_minus_exp(x: Array) -> Array:
    return -np.expm1(-x)


def softplus(x: Array) -> Array:
    # An exponential that underflows takes a slow path.
    return clip(x, 0) + log1p(exp(clip(-abs(x), math.log(np.finfo(x.dtype).tiny) + 1)))


def i0e(x: Array) -> Array:
    return special.i0e(x) if x.dtype != np.float32 else _bessel_part(0, abs(x))


def i1e(x: Array) -> Array:
    return special.i1e(x) if x.dtype != np.float32 else _bessel_part(1, abs(x)) * x / (1 + abs(x))


def logsumexp(x: Array) -> Array:
    return _largest(x) + log(sum(exp(_shifted(x))))


def log_softmax(x: Array) -> Array:
    return _shifted(x) - log(sum(exp(_shifted(x))))[..., None]


def softmax(x: Array) -> Array:
    powers = exp(_shifted(x))
    return powers * (1 / sum(powers))[..., None]


def sum(x: Array) -> Array:
    return record(_sum, [x], x.shape[:-1], x.dtype)


def cumsum(x: Array) -> Array:
    return record(_cumsum, [x], x.shape, x.dtype)


def matmul(x: Array, matrix: Array) -> Array:
    return record(np.matmul, [x, matrix], (*x.shape[:-1], *matrix.shape[1:]), x.dtype)


def columns(x: Array) -> list[Array]:
    return [x[..., k] for k in range(x.shape[-1])]


def stack(parts: Sequence[Array]) -> Array:
    return concat([part[..., None] for part in parts])


def concat(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    shape = (*parts[0].shape[:-1], int(np.sum([part.shape[-1] for part in parts])))
    return record(_concat, parts, shape, np.result_type(*(part.dtype for part in parts)))


def count_below(edges: Array, y: Array, inclusive: bool) -> Array:
    if edges.shape[0] > FEW_EDGES:
        return record(_search, [edges, y, inclusive], y.shape, np.intp)
    passed = y[..., None] >= edges if inclusive else y[..., None] > edges
    return integers(sum(_reread(passed, np.dtype(np.uint8))))


def take(table: Array, index: Array) -> Array:
    return record(_take, [table, index], (*index.shape, *table.shape[1:]), table.dtype)


def pick(x: Array, index: Array) -> Array:
    return record(_pick, [x, _places(index)], index.shape, x.dtype)


def one_hot(index: Array, size: int, template: Array) -> Array:
    return scatter(like(1, template), index, size)


def scatter(values: Array, index: Array, size: int) -> Array:
    return record(_scatter, [values, _places(index)], (index.shape[0], size), values.dtype)


def sum_by(index: Array, values: Array, size: int) -> Array:
    return record(_sum_by, [index, values], (size,), values.dtype)


def _as(values: Any, dtype: Any) -> Array:
    if not isinstance(values, Traced):
        return np.asarray(values, dtype)
    return values if values.dtype == dtype else record(_cast, [values], values.shape, dtype)


def _viewed(x: Array, view: Any, name: str) -> Array:
    return x.viewed(view, name) if isinstance(x, Traced) else view(x)


def _reread(x: Array, dtype: np.dtype) -> Array:
    """The same bits, as another type of the same size."""
    return _viewed(x, lambda values: values.view(dtype), dtype.name)


def _joint(*arrays: Array) -> tuple[int, ...]:
    return np.broadcast_shapes(*(x.shape for x in arrays))


def _largest(x: Array) -> Array:
    return record(_max, [x], x.shape[:-1], x.dtype)


def _shifted(x: Array) -> Array:
    return x - _largest(x)[..., None]


def _places(index: Array) -> Array:
    """Where each row's entry lies in a column-major array."""
    rows = index.shape[0]
    return index * rows + np.arange(rows).reshape(rows, *[1] * (index.ndim - 1))


def _bessel_part(order: int, x: Array) -> Array:
    """I(x) exp(−x) / (x / (1 + x))^order, to single precision. Libraries do not vectorise it."""
    u = 1 - 8 / (4 + x)
    highest, *rest = _bessel_coefficients(order)
    return functools.reduce(lambda total, c: total * u + c, rest, highest) / sqrt(1 + x)


@functools.cache
def _bessel_coefficients(order: int) -> list[float]:
    def smooth(u: Any) -> Any:
        x = 8 / (1 - u) - 4
        return special.ive(order, x) * np.sqrt(1 + x) * ((1 + x) / x) ** order

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, BESSEL_DEGREE))[::-1].tolist()


# The steps: each fills `out`.


def _cast(x: np.ndarray, out: np.ndarray) -> None:
    out[...] = x


def _sum(x: np.ndarray, out: np.ndarray) -> None:
    np.add.reduce(x, -1, out.dtype, out=out)


def _max(x: np.ndarray, out: np.ndarray) -> None:
    np.maximum.reduce(x, -1, out=out)


def _cumsum(x: np.ndarray, out: np.ndarray) -> None:
    np.add.accumulate(x, -1, out=out)


def _concat(*parts: np.ndarray, out: np.ndarray) -> None:
    np.concatenate(parts, -1, out)


def _search(edges: np.ndarray, y: np.ndarray, inclusive: bool, out: np.ndarray) -> None:
    out[...] = edges.searchsorted(y, "right" if inclusive else "left")


def _take(table: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    table.T.take(index.T, -1, out.T, "clip")


def _pick(x: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    x.T.take(places, None, out, "clip")


def _scatter(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    flat = out.T.reshape(-1)
    flat.view(np.uint8).fill(0)
    flat[places.T.reshape(-1)] = values.T.reshape(-1)


def _sum_by(index: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    out[...] = np.bincount(index, values, len(out))
