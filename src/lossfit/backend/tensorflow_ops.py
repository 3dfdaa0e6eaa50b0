"""Array functions for TensorFlow. `numpy_ops` documents them.

In a graph, the lengths of the leading axes may be None.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from lossfit.backend import portable

abs = tf.abs
atan2 = tf.atan2
cos = tf.cos
digamma = tf.math.digamma
erf = tf.math.erf
exp = tf.exp
expm1 = tf.math.expm1
floor = tf.floor
i0e = tf.math.bessel_i0e
i1e = tf.math.bessel_i1e
lgamma = tf.math.lgamma
log = tf.math.log
log1p = tf.math.log1p
log_softmax = tf.nn.log_softmax
maximum = tf.maximum
mean = tf.reduce_mean
minimum = tf.minimum
sigmoid = tf.sigmoid
sign = tf.sign
sin = tf.sin
softmax = tf.nn.softmax
softplus = tf.nn.softplus
sort = tf.sort
sqrt = tf.sqrt
transposed = tf.transpose
zeros_like = tf.zeros_like


def to_numpy(x: Tensor) -> np.ndarray:
    return np.asarray(x if x.dtype == tf.string else floating(x))


def floating(x: Tensor) -> Tensor:
    return tf.cast(tf.convert_to_tensor(x), tf.float64 if x.dtype == tf.float64 else tf.float32)


def like(values: Any, template: Tensor) -> Tensor:
    if tf.is_tensor(values):
        return tf.cast(tf.convert_to_tensor(values), template.dtype)
    return tf.constant(np.asarray(values, template.dtype.as_numpy_dtype))


def beside(values: Any, template: Tensor) -> Tensor:
    values = values if tf.is_tensor(values) else tf.constant(np.asarray(values))
    return floating(values) if values.dtype.is_floating else tf.cast(values, tf.float64)


def detached(x: Tensor) -> Tensor:
    return tf.stop_gradient(x)


def bytes_each(x: Tensor) -> int:
    return x.dtype.size


def surely_within(x: Tensor, low: Any, high: Any) -> bool:
    return False


def by_column(x: Tensor) -> Tensor:
    return x


def broadcast_to(x: Tensor, shape: tuple[int | None, ...]) -> Tensor:
    return x if None in shape else tf.broadcast_to(x, shape)  # later arithmetic will spread it


def where(condition: Tensor, x: Any, y: Any) -> Tensor:
    template = x if tf.is_tensor(x) else y if tf.is_tensor(y) else tf.constant(0.0)
    return tf.where(condition, like(x, template), like(y, template))


def clip(x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    x = x if low is None else tf.maximum(x, like(low, x))
    return x if high is None else tf.minimum(x, like(high, x))


def one_minus_exp(x: Tensor) -> Tensor:
    return -tf.math.expm1(-x)


def ndtr(x: Tensor) -> Tensor:
    return 0.5 * tf.math.erfc(-x * math.sqrt(0.5))


def erfcx(x: Tensor) -> Tensor:
    return portable.erfcx(x, tf.math.erfc)


def logsumexp(x: Tensor) -> Tensor:
    return tf.reduce_logsumexp(x, axis=-1)


def sum(x: Tensor) -> Tensor:
    return tf.reduce_sum(integers(x) if x.dtype == tf.bool else x, axis=-1)


def matmul(x: Tensor, matrix: Tensor) -> Tensor:
    return tf.tensordot(x, matrix, 1)


def cumsum(x: Tensor) -> Tensor:
    return tf.cumsum(x, axis=-1)


def columns(x: Tensor) -> list[Tensor]:
    return tf.unstack(x, axis=-1)


def stack(parts: Sequence[Tensor]) -> Tensor:
    return tf.stack(list(parts), axis=-1)


def concat(parts: Sequence[Tensor]) -> Tensor:
    return tf.concat(list(parts), axis=-1)


def count_below(edges: Tensor, y: Tensor, inclusive: bool) -> Tensor:
    if not edges.shape[0]:
        return tf.zeros_like(y, tf.int32)
    found = tf.searchsorted(edges, tf.reshape(y, [-1]), side="right" if inclusive else "left")
    return tf.reshape(found, tf.shape(y))


def take(table: Tensor, index: Tensor) -> Tensor:
    # The addition makes the gradient in `table` dense, where that of gather is sparse.
    return tf.gather(table + 0, index)


def take_flat(x: Tensor, index: Tensor) -> Tensor:
    shape = tf.concat([tf.shape(x)[:-2], [x.shape[-2] * x.shape[-1]]], 0)
    return tf.gather(tf.reshape(x, shape), index, axis=-1)


def pick(x: Tensor, index: Tensor) -> Tensor:
    return sum(where(index[..., None] == tf.range(x.shape[-1]), x, 0.0))


def one_hot(index: Tensor, size: int, template: Tensor) -> Tensor:
    return tf.one_hot(index, size, dtype=template.dtype)


def scatter(values: Tensor, index: Tensor, size: int) -> Tensor:
    place, count = tf.range(size) - index[..., :1], values.shape[-1]
    found = tf.gather(values, clip(place, 0, count - 1), batch_dims=len(values.shape) - 1)
    return where((place >= 0) & (place < count), found, 0.0)


def sum_by(index: Tensor, values: Tensor, size: int) -> Tensor:
    return tf.math.unsorted_segment_sum(values, index, size)


def integers(x: Tensor) -> Tensor:
    return tf.cast(x, tf.int32)
