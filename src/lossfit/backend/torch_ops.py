"""Array functions for PyTorch. `numpy_ops` documents them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

abs = torch.abs
atan2 = torch.atan2
broadcast_to = torch.broadcast_to
clip = torch.clamp
cos = torch.cos
digamma = torch.digamma
erf = torch.erf
erfcx = torch.special.erfcx
exp = torch.exp
expm1 = torch.expm1
floor = torch.floor
i0e = torch.special.i0e
i1e = torch.special.i1e
lgamma = torch.lgamma
log = torch.log
log1p = torch.log1p
maximum = torch.maximum
mean = torch.mean
minimum = torch.minimum
sigmoid = torch.sigmoid
sign = torch.sign
sin = torch.sin
sqrt = torch.sqrt
transposed = torch.t
where = torch.where
zeros_like = torch.zeros_like


def to_numpy(x: Tensor) -> np.ndarray:
    return floating(x.detach().cpu()).numpy()


def floating(x: Tensor) -> Tensor:
    return x if x.dtype in (torch.float32, torch.float64) else x.float()


def widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def like(values: Any, template: Tensor) -> Tensor:
    # Numbers are filled in on the device: a copy from the host would make it wait.
    if isinstance(values, int | float):
        return template.new_full((), values)
    if isinstance(values, list) and values and not template.is_cpu:
        return torch.stack([like(value, template) for value in values])
    if not isinstance(values, Tensor):
        values = torch.tensor(values, dtype=template.dtype)
    return values.to(device=template.device, dtype=template.dtype)


def beside(values: Any, template: Tensor) -> Tensor:
    if not isinstance(values, Tensor):
        values = torch.tensor(np.asarray(values))
    elif values.dtype == torch.float32 and values.device == template.device:
        return values
    # Whole-number labels can be too large for single precision.
    wide = values.dtype == torch.float64 or not values.is_floating_point()
    return values.to(template.device, widest(template.device) if wide else torch.float32)


def detached(x: Tensor) -> Tensor:
    return x.detach()


def bytes_each(x: Tensor) -> int:
    return x.dtype.itemsize


def surely_within(x: Tensor, low: Any, high: Any) -> bool:
    return False


def by_column(x: Tensor) -> Tensor:
    return x


def one_minus_exp(x: Tensor) -> Tensor:
    return -torch.expm1(-x)


def softplus(x: Tensor) -> Tensor:
    return -functional.logsigmoid(-x)  # exact everywhere, with the right slope at 0


def ndtr(x: Tensor) -> Tensor:
    return 0.5 * torch.erfc(-x * math.sqrt(0.5))  # torch's ndtr is 0 from −6 in float32


def log_softmax(x: Tensor) -> Tensor:
    return torch.log_softmax(x, dim=-1)


def logsumexp(x: Tensor) -> Tensor:
    return torch.logsumexp(x, dim=-1)


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, dim=-1)


def sum(x: Tensor) -> Tensor:
    return x.sum(dim=-1)


def matmul(x: Tensor, matrix: Tensor) -> Tensor:
    if x.device.type == "meta":
        return x @ matrix
    with torch.autocast(x.device.type, enabled=False):  # bucket values need all their digits
        return x @ matrix


def sort(x: Tensor) -> Tensor:
    return x.sort(dim=-1).values


def cumsum(x: Tensor) -> Tensor:
    return x.cumsum(dim=-1)


def columns(x: Tensor) -> list[Tensor]:
    return list(x.unbind(dim=-1))


def stack(parts: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(parts), dim=-1)


def concat(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(parts), dim=-1)


def count_below(edges: Tensor, y: Tensor, inclusive: bool) -> Tensor:
    return torch.bucketize(y.contiguous(), edges.contiguous(), right=inclusive)


def take(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.reshape(-1)).reshape((*index.shape, *table.shape[1:]))


def take_flat(x: Tensor, index: Tensor) -> Tensor:
    return x.flatten(-2).index_select(-1, index)


def pick(x: Tensor, index: Tensor) -> Tensor:
    if x.ndim > 1 and x.shape[-2] == 1:  # gather does not broadcast
        return x[..., 0, :].gather(-1, index)
    return x.gather(-1, index[..., None])[..., 0]


def one_hot(index: Tensor, size: int, template: Tensor) -> Tensor:
    return (index[..., None] == torch.arange(size, device=index.device)).to(template.dtype)


def scatter(values: Tensor, index: Tensor, size: int) -> Tensor:
    return values.new_zeros((*index.shape[:-1], size)).scatter(-1, index, values)


def sum_by(index: Tensor, values: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).index_add(0, index.reshape(-1), values.reshape(-1))


def integers(x: Tensor) -> Tensor:
    return x.long()
