"""NumPy's arithmetic, indexing and sums, as ONNX operators on symbols."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lossfit.backend import Array, numpy_ops
from lossfit.backend.symbols import ROWS, RULES, Symbol, call, constant, folded, symbol
from lossfit.backend.tracing import UntraceableError
from lossfit.export import ensemble

LARGEST = np.finfo(float).max
OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.power: "Pow",
    np.negative: "Neg", np.absolute: "Abs", np.sign: "Sign", np.sqrt: "Sqrt", np.exp: "Exp",
    np.log: "Log", np.sin: "Sin", np.tanh: "Tanh", np.floor: "Floor", np.rint: "Round",
    np.maximum: "Max", np.minimum: "Min", np.isnan: "IsNaN", np.equal: "Equal",
    np.less: "Less", np.less_equal: "LessOrEqual",
    np.greater: "Greater", np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And", np.bitwise_or: "Or", np.invert: "Not",
    np.logical_and: "And", np.logical_or: "Or", np.logical_not: "Not",
}  # fmt: skip
# For each operator, the constants that leave the other argument as it is, on its left and right.
NEUTRAL = {
    "Add": (0, 0), "Sub": (None, 0), "Mul": (1, 1), "Div": (None, 1), "Pow": (None, 1),
    "And": (True, True), "Or": (False, False), "Max": (-np.inf, -np.inf), "Min": (np.inf, np.inf),
}  # fmt: skip


def rule(*functions: Any) -> Callable[[Any], Any]:
    def register(form: Any) -> Any:
        RULES.update(dict.fromkeys(functions, form))
        return form

    return register


def spread(x: Symbol, beside: Symbol) -> Symbol:
    """`x` with all its rows, of which a constant holds only one. `beside` is no constant."""
    if x.value is None or ROWS not in x.shape:
        return x
    axis, ones = beside.shape.index(ROWS), np.ones(x.ndim - 1 - x.shape.index(ROWS), np.int64)
    rows = Symbol("Shape", [beside], (1,), np.int64, start=axis, end=axis + 1)
    return Symbol("Expand", [x, np.concatenate([rows, ones])], x.shape, x.dtype)


def _elementwise(ufunc: np.ufunc, *given: Any) -> Symbol:
    op, shape = OPERATORS[ufunc], _joint(*given)
    kinds = [type(x) if type(x) in (int, float) else symbol(x).dtype for x in given]
    *wanted, dtype = ufunc.resolve_dtypes((*kinds, None))
    parts = [symbol(x).astype(kind) for x, kind in zip(given, wanted, strict=True)]
    if op in ("And", "Or", "Not") and wanted[0] != np.bool_:
        raise UntraceableError(f"{ufunc.__name__} of numbers has no ONNX form")
    for side, neutral in enumerate(NEUTRAL.get(op, ())):
        if _is_all(parts[side], neutral) and parts[1 - side].shape == shape:
            return parts[1 - side]
    if op == "Mul" and any(_is_all(part, 0) for part in parts):
        return constant(np.zeros((), dtype), shape)
    if op == "Neg" and parts[0].op == "Neg":
        return parts[0].inputs[0]
    if op == "Pow" and _is_all(parts[1], 2):
        return parts[0] * parts[0]
    if wanted[0] == np.bool_ and op in ("Add", "Mul"):
        op = "Or" if op == "Add" else "And"
    return Symbol(op, parts, shape, dtype)


RULES.update({ufunc: functools.partial(_elementwise, ufunc) for ufunc in OPERATORS})
RULES.update(
    {
        np.not_equal: lambda x, y: ~np.equal(x, y),
        np.square: lambda x: x * x,
        np.ceil: lambda x: -np.floor(-x),
        np.round: np.rint,
        np.floor_divide: lambda x, y: np.floor(x / y).astype((x + y).dtype),
        np.remainder: lambda x, y: x - y * (x // y),
        np.isfinite: lambda x: np.abs(x) < np.inf,
        np.isinf: lambda x: np.abs(x) == np.inf,
        np.copysign: lambda x, y: np.where(y < 0, -np.abs(x), np.abs(x)),
        np.fmax: lambda x, y: np.where((x > y) | np.isnan(y), x, y),
        np.fmin: lambda x, y: np.where((x < y) | np.isnan(y), x, y),
        np.nan_to_num: lambda x: np.where(np.isnan(x), 0.0, x).clip(-LARGEST, LARGEST),
        np.hstack: lambda parts, dtype: np.concatenate(parts, axis=1).astype(dtype),
        np.zeros_like: lambda x: constant(np.zeros((), x.dtype), x.shape),
        np.ones_like: lambda x: constant(np.ones((), x.dtype), x.shape),
        np.mean: lambda x, axis=None: x.sum(axis) / np.prod(np.take(x.shape, _axes(x, axis))),
        numpy_ops.softmax: lambda x: Symbol("Softmax", [x], x.shape, x.dtype, axis=-1),
    }
)


@rule(np.clip)
def _clip(x: Array, low: Any = None, high: Any = None) -> Array:
    if low is None or high is None or _joint(low, high) or x.dtype.kind != "f":
        return numpy_ops.clip(x, low, high)
    return Symbol(
        "Clip", [x, *(symbol(end).astype(x.dtype) for end in (low, high))], x.shape, x.dtype
    )


@rule(np.where)
def _where(condition: Any, x: Any, y: Any) -> Symbol:
    shape, condition = _joint(condition, x, y), symbol(condition).astype(bool)
    dtype = np.result_type(*(getattr(part, "dtype", part) for part in (x, y)))
    x, y = symbol(x).astype(dtype), symbol(y).astype(dtype)
    if _is_all(condition, True) or _is_all(condition, False):
        return _broadcast(x if _is_all(condition, True) else y, shape)
    if dtype == np.bool_:
        return (condition & x) | (~condition & y)
    return Symbol("Where", [condition, x, y], shape, dtype)


@rule(np.broadcast_to)
def _broadcast(x: Array, shape: Sequence[int]) -> Symbol:
    if (x := symbol(x)).value is not None:
        return constant(x.value, shape)
    lengths = np.array([1 if length == ROWS else length for length in shape], np.int64)
    return x if x.shape == tuple(shape) else Symbol("Expand", [x, lengths], shape, x.dtype)


@rule(np.ndarray.__getitem__)
def _index(x: Symbol, index: Any) -> Symbol:
    parts = list(index) if isinstance(index, tuple) else [index]
    parts += [] if any(part is ... for part in parts) else [...]
    free = x.ndim - sum(part is not None and part is not ... for part in parts)
    parts = [one for part in parts for one in ([slice(None)] * free if part is ... else [part])]
    if sum(np.ndim(getattr(part, "value", part)) > 0 for part in parts) > 1:
        raise UntraceableError("indexing by two arrays has no ONNX form")
    axis = x.ndim
    for part in reversed(parts):
        if part is None:
            x = call(np.expand_dims, x, axis)
            continue
        axis -= 1
        if isinstance(part, slice) and part == slice(None):
            continue
        places = np.arange(x.shape[axis])
        chosen = places[part] if isinstance(part, int | slice) else part
        if isinstance(chosen, Symbol) or not np.array_equal(chosen, places):
            x = _take(x, chosen, axis)
    return x


@rule(np.expand_dims)
def _unsqueezed(x: Symbol, axis: int) -> Symbol:
    shape = np.expand_dims(np.broadcast_to(0, x.shape), axis).shape
    return Symbol("Unsqueeze", [x, [axis]], shape, x.dtype)


@rule(np.take)
def _take(table: Array, index: Array, axis: int = 0) -> Symbol:
    table, index = symbol(table), symbol(index)
    (axis,) = _axes(table, axis)
    if index.dtype.kind != "i":
        raise UntraceableError("indexing by a mask has no ONNX form")
    if table.value is not None and index.value is not None:
        return folded(np.take, table, index, axis)
    shape = (*table.shape[:axis], *index.shape, *table.shape[axis + 1 :])
    return Symbol("Gather", [table, index], shape, table.dtype, axis=axis)


@rule(np.take_along_axis)
def _take_along(table: Array, index: Array, axis: int) -> Symbol:
    table, index = symbol(table), symbol(index)
    (axis,) = _axes(table, axis)
    if index.value is not None and index.value.size == 1:
        return _take(table, index.value.ravel(), axis)
    parts = [spread(table, index), spread(index, table)]
    return Symbol("GatherElements", parts, index.shape, table.dtype, axis=axis)


@rule(np.concatenate)
def _concatenate(given: Sequence[Array], axis: int = 0) -> Symbol:
    parts = [symbol(part) for part in given]
    dtype, shape = np.result_type(*(part.dtype for part in parts)), list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    if not (varying := [part for part in parts if part.value is None]):
        return folded(np.concatenate, parts, axis)
    parts = [spread(part.astype(dtype), varying[0]) for part in parts if part.shape[axis]]
    if len(parts) < 2:
        return (parts or varying)[0]
    return Symbol("Concat", parts, shape, dtype, axis=axis)


@rule(np.stack)
def _stack(parts: Sequence[Array], axis: int = 0) -> Symbol:
    return _concatenate([np.expand_dims(part, axis) for part in parts], axis)


@rule(np.transpose)
def _transpose(x: Symbol) -> Symbol:
    return x if x.ndim < 2 else Symbol("Transpose", [x], x.shape[::-1], x.dtype)


@rule(np.matmul)
def _matmul(x: Array, y: Array) -> Symbol:
    x, y = symbol(x).astype(float), symbol(y).astype(float)
    if not x.shape[_axes(x, -1)[0]]:
        return folded(np.matmul, x, y)
    inner = (*x.shape[-2:-1], *y.shape[-1:][: y.ndim - 1])
    return Symbol("MatMul", [x, y], np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) + inner, float)


def _reduced(op: str, x: Symbol, axis: Any = None, keepdims: bool = False) -> Symbol:
    axes, x = _axes(x, axis), x.astype(np.int64) if x.dtype == np.bool_ else x
    shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]
    return Symbol(op, [x, axes], shape, x.dtype, keepdims=int(keepdims))


rule(np.sum)(functools.partial(_reduced, "ReduceSum"))
rule(np.max)(functools.partial(_reduced, "ReduceMax"))
rule(np.min)(functools.partial(_reduced, "ReduceMin"))


@rule(np.cumsum)
def _cumsum(x: Symbol, axis: Any = None) -> Symbol:
    return Symbol("CumSum", [x, *_axes(x, axis)], x.shape, x.dtype)


@rule(np.sort)
def _sort(x: Symbol, axis: int = -1) -> Symbol:
    (axis,) = _axes(x, axis)
    return Symbol("TopK", [x, [x.shape[axis]]], x.shape, x.dtype, axis=axis, largest=0)


@rule(np.searchsorted)
def _search(edges: Array, y: Symbol, side: str = "left") -> Symbol:
    if not len(edges):
        return constant(0, y.shape)
    splits = ensemble.search(np.asarray(edges), inclusive=side == "right")
    tree = ensemble.Tree(splits, np.arange(len(edges) + 1), 0)
    count = ensemble.total([tree], y.astype(float).reshape(-1, 1), 1)
    return count.astype(np.int64).reshape(y.shape)


def _axes(x: Symbol, axis: Any) -> list[int]:
    axes = (np.arange(x.ndim) if axis is None else np.atleast_1d(axis) % x.ndim).tolist()
    if any(x.shape[place] == ROWS for place in axes):
        raise UntraceableError("a row's value depends on other rows")
    return axes


def _joint(*arrays: Any) -> tuple[int, ...]:
    return np.broadcast_shapes(*(getattr(x, "shape", ()) for x in arrays))


def _is_all(x: Symbol, number: Any) -> bool:
    return x.value is not None and bool(np.all(x.value == number))
