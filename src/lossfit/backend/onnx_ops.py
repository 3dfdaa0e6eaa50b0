"""Array functions for the symbols of an ONNX graph. `numpy_ops` documents them.

Most are NumPy's own, which symbols turn into ONNX operators. All floats are doubles.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from lossfit.backend import numpy_ops
from lossfit.backend.symbols import RULES, call, constant, symbol
from lossfit.backend.tracing import UntraceableError

type Array = Any  # a symbol, or a NumPy constant

abs = np.abs
atan2 = np.arctan2
bytes_each = numpy_ops.bytes_each
columns = numpy_ops.columns
concat = numpy_ops.concat
cos = np.cos
cumsum = numpy_ops.cumsum
erf = special.erf
erfcx = special.erfcx
exp = np.exp
expm1 = np.expm1
floor = np.floor
i0e = special.i0e
i1e = special.i1e
lgamma = special.gammaln
log = np.log
log1p = np.log1p
matmul = np.matmul
maximum = np.maximum
minimum = np.minimum
ndtr = special.ndtr
pick = numpy_ops.pick
sigmoid = special.expit
sign = np.sign
sin = np.sin
sort = np.sort
sqrt = np.sqrt
to_numpy = np.asarray
transposed = np.transpose
where = np.where


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    raise UntraceableError(f"{name} has no ONNX form")


def floating(x: Array) -> Array:
    return symbol(x).astype(float)


def like(values: Any, template: Array) -> Array:
    return symbol(values).astype(template.dtype)


def beside(values: Any, template: Array) -> Array:
    return floating(values)


def integers(x: Array) -> Array:
    return x.astype(np.int64)


def clip(x: Array, low: Any = None, high: Any = None) -> Array:
    return np.clip(x, low, high)


def detached(x: Array) -> Array:
    return x


def by_column(x: Array) -> Array:
    return x


def surely_within(x: Array, low: Any, high: Any) -> bool:
    return False


def zeros_like(x: Array) -> Array:
    return constant(np.zeros((), x.dtype), x.shape)


def broadcast_to(x: Array, shape: tuple[int, ...]) -> Array:
    return RULES[np.broadcast_to](x, shape)


def one_minus_exp(x: Array) -> Array:
    return -np.expm1(-x)


def softplus(x: Array) -> Array:
    power = np.exp(np.minimum(x, 40))  # with half the nodes of the usual form, and eight digits
    return np.where(x < -18, power, np.maximum(np.log(1 + power), x))


def softmax(x: Array) -> Array:
    return call(numpy_ops.softmax, x)


def log_softmax(x: Array) -> Array:
    return x - logsumexp(x)[..., None]


def logsumexp(x: Array) -> Array:
    largest = np.maximum(x.max(axis=-1), np.finfo(float).min)  # a row may be all −inf
    return largest + np.log(sum(np.exp(x - largest[..., None])))


def sum(x: Array) -> Array:
    return x.sum(axis=-1)


def stack(parts: Sequence[Array]) -> Array:
    return np.stack(list(parts), axis=-1)


def count_below(edges: Array, y: Array, inclusive: bool) -> Array:
    return call(np.searchsorted, edges, y, side="right" if inclusive else "left")


def take(table: Array, index: Array) -> Array:
    return call(np.take, table, index, axis=0)


def take_flat(x: Array, index: Array) -> Array:
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])[..., index]


def one_hot(index: Array, size: int, template: Array) -> Array:
    return like(index[..., None] == np.arange(size), template)
