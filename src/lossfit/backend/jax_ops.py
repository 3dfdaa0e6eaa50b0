"""Array functions for JAX. `numpy_ops` documents them."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax import numpy as jnp
from jax.scipy import special

from lossfit.backend import portable

atan2 = jnp.arctan2
broadcast_to = jnp.broadcast_to
clip = jnp.clip
cos = jnp.cos
digamma = special.digamma
erf = special.erf
exp = jnp.exp
expm1 = jnp.expm1
floor = jnp.floor
i0e = special.i0e
i1e = special.i1e
lgamma = special.gammaln
log = jnp.log
log1p = jnp.log1p
log_softmax = jax.nn.log_softmax
maximum = jnp.maximum
mean = jnp.mean
minimum = jnp.minimum
ndtr = special.ndtr
sigmoid = jax.nn.sigmoid
sign = jnp.sign
sin = jnp.sin
softmax = jax.nn.softmax
softplus = jax.nn.softplus
sort = jnp.sort
sqrt = jnp.sqrt
transposed = jnp.transpose
where = jnp.where
zeros_like = jnp.zeros_like


def to_numpy(x: Array) -> np.ndarray:
    return np.asarray(floating(jax.lax.stop_gradient(x)))


def floating(x: Array) -> Array:
    return x if x.dtype == jnp.float64 else x.astype(jnp.float32)


def like(values: Any, template: Array) -> Array:
    return jnp.asarray(values, dtype=template.dtype)


def beside(values: Any, template: Array) -> Array:
    if isinstance(values, Array) and jnp.issubdtype(values.dtype, jnp.floating):
        return floating(values)
    if not isinstance(values, Array) and np.asarray(values).dtype.kind == "f":
        return floating(jnp.asarray(values))
    return jnp.asarray(values, dtype=float)  # the widest type that JAX is set to allow


def detached(x: Array) -> Array:
    return jax.lax.stop_gradient(x)


def bytes_each(x: Array) -> int:
    return x.dtype.itemsize


def surely_within(x: Array, low: Any, high: Any) -> bool:
    return False


def by_column(x: Array) -> Array:
    return x


def abs(x: Array) -> Array:
    return x * jnp.sign(x)  # the slope of jnp.abs at 0 is 1; that of the other libraries is 0


def one_minus_exp(x: Array) -> Array:
    return -jnp.expm1(-x)


def erfcx(x: Array) -> Array:
    return portable.erfcx(x, special.erfc)


def logsumexp(x: Array) -> Array:
    return special.logsumexp(x, axis=-1)


def sum(x: Array) -> Array:
    return x.sum(axis=-1)


def matmul(x: Array, matrix: Array) -> Array:
    return jnp.matmul(x, matrix, precision="highest")  # bucket values need all their digits


def cumsum(x: Array) -> Array:
    return jnp.cumsum(x, axis=-1)


def columns(x: Array) -> list[Array]:
    return list(jnp.unstack(x, axis=-1))


def stack(parts: Sequence[Array]) -> Array:
    return jnp.stack(parts, axis=-1)


def concat(parts: Sequence[Array]) -> Array:
    return jnp.concatenate(parts, axis=-1)


def count_below(edges: Array, y: Array, inclusive: bool) -> Array:
    method = "compare_all" if edges.shape[0] <= 256 else "scan"
    return jnp.searchsorted(edges, y, side="right" if inclusive else "left", method=method)


def take(table: Array, index: Array) -> Array:
    return jnp.take(table, index, axis=0, mode="clip")


def take_flat(x: Array, index: Array) -> Array:
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])[..., index]


def pick(x: Array, index: Array) -> Array:
    return jnp.take_along_axis(x, index[..., None], axis=-1)[..., 0]


def one_hot(index: Array, size: int, template: Array) -> Array:
    return jax.nn.one_hot(index, size, dtype=template.dtype)


def scatter(values: Array, index: Array, size: int) -> Array:
    rows = jnp.zeros((*index.shape[:-1], size), values.dtype)
    return jnp.put_along_axis(rows, index, values, axis=-1, inplace=False)


def sum_by(index: Array, values: Array, size: int) -> Array:
    return jax.ops.segment_sum(values.ravel(), index.ravel(), size)


def integers(x: Array) -> Array:
    return x.astype(jnp.int32)
