"""The few array functions that differ between libraries.

A formula starts with `xp = backend.of(array)` and then uses operators and `xp` alone. Each
library has one module here, and all those modules define the same names. `traced_ops` has the
names that losses and means need, for arrays that only record what is done to them, and `onnx_ops`
those that predictions need, for the values of an ONNX graph.
"""

import sys
from typing import Any

import numpy as np

from lossfit.backend import numpy_ops, onnx_ops, traced_ops
from lossfit.backend.symbols import Symbol
from lossfit.backend.tracing import Traced

type Array = Any  # an array of any supported library


def of(array: Array) -> Any:
    """The module of array functions for the library that `array` belongs to."""
    if isinstance(array, np.ndarray):
        return numpy_ops
    if hasattr(type(array), "is_cuda"):  # in sys.modules, torch.compile would inspect every entry
        from lossfit.backend import torch_ops

        return torch_ops
    if isinstance(array, Traced):
        return traced_ops
    if isinstance(array, Symbol):
        return onnx_ops
    # A library that was never imported cannot have made the array.
    if (jax := sys.modules.get("jax")) and isinstance(array, jax.Array):
        from lossfit.backend import jax_ops

        return jax_ops
    if (tensorflow := sys.modules.get("tensorflow")) and tensorflow.is_tensor(array):
        from lossfit.backend import tensorflow_ops

        return tensorflow_ops
    return numpy_ops


def is_numpy(array: Array) -> bool:
    return of(array) is numpy_ops


def to_numpy(array: Array) -> np.ndarray:
    """A float64 NumPy copy or view of any array, cut off from its gradients."""
    return np.asarray(of(array).to_numpy(array), dtype=np.float64)


def like(values: Array, template: Array) -> Array:
    """`values` in the library, float type and device of `template`."""
    xp = of(template)
    if xp is numpy_ops:
        values = of(values).to_numpy(values)
    return xp.like(values, template)
