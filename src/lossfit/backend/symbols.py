"""Arrays that stand for the values in an ONNX graph, which `lossfit.export` writes out.

NumPy hands each call on a symbol to its entry in `RULES`. Work on constants is done at once.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lossfit.backend.tracing import UntraceableError

ROWS = 100_003  # stands for any number of rows; as a prime, it is known again in a product
RULES: dict[Callable[..., Any], Callable[..., Any]] = {}

_METHODS = ("all", "any", "clip", "cumsum", "max", "mean", "min", "sum", "take", "transpose")
_NUMBERS = itertools.count()


class _NoAttributeError(UntraceableError, AttributeError):
    pass


class Symbol(NDArrayOperatorsMixin):
    """The result of an ONNX operator; or a constant, whose `value` holds one row for all."""

    def __init__(
        self, op: str, inputs: Sequence[Any], shape: Sequence[int], dtype: Any, **attributes: Any
    ) -> None:
        self.op, self.inputs, self.attributes = op, [symbol(x) for x in inputs], attributes
        self.shape, self.ndim, self.dtype = tuple(shape), len(shape), np.dtype(dtype)
        self.value: Any = attributes.get("value")
        self.number = next(_NUMBERS)
        if self.value is None and 0 in self.shape:
            self.op, self.inputs, self.value = "Constant", [], np.zeros(_one_row(shape), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # `x += y` gives the name x a new symbol.
        if method != "__call__" or options.pop("out", inputs)[0] is not inputs[0] or options:
            raise UntraceableError(f"{ufunc.__name__} has no ONNX form when called in this way")
        return call(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call(function, *arguments, **options)

    def __getitem__(self, index: Any) -> Symbol:
        return RULES[np.ndarray.__getitem__](self, index)

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS:
            raise _NoAttributeError(f"an array's {name} has no ONNX form")
        return functools.partial(getattr(np, name), self)

    @property
    def T(self) -> Any:
        return np.transpose(self)

    def astype(self, dtype: Any) -> Symbol:
        if self.value is not None:
            return constant(self.value.astype(dtype), self.shape)
        return self if self.dtype == dtype else Symbol("Cast", [self], self.shape, dtype)

    def reshape(self, *shape: Any) -> Symbol:
        shape = np.broadcast_to(0, self.shape).reshape(*shape).shape
        if shape == self.shape:
            return self
        if self.value is not None:
            return constant(self.value.reshape(_one_row(shape)), shape)
        lengths = np.array([n if n % ROWS else -1 for n in shape], np.int64)
        return Symbol("Reshape", [self, lengths], shape, self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Symbol]:
        return (self[place] for place in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.value is None:
            raise UntraceableError("it needs the values of an array, which a graph does not have")
        return np.array(np.broadcast_to(self.value, self.shape), dtype)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))


def _one_row(shape: Sequence[int]) -> list[int]:
    return [length if length % ROWS else length // ROWS for length in shape]


def constant(value: Any, shape: Sequence[int]) -> Symbol:
    value = np.broadcast_to(value, _one_row(shape))
    return Symbol("Constant", [], shape, value.dtype, value=value)


def symbol(values: Any) -> Symbol:
    if isinstance(values, Symbol):
        return values
    values = np.asarray(values)
    row = values[tuple(slice(1 if length == ROWS else None) for length in values.shape)]
    if row.size < values.size and not np.array_equal(np.broadcast_to(row, values.shape), values):
        raise UntraceableError("it depends on the rows' places")
    return constant(row, values.shape)


def call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A NumPy function of symbols and constants."""
    parts = [x for given in arguments for x in (given if type(given) in (list, tuple) else [given])]
    if all(x.value is not None for x in parts if isinstance(x, Symbol)):
        return folded(function, *arguments, **options)
    if function not in RULES:
        raise UntraceableError(f"{function.__name__} has no ONNX form")
    return RULES[function](*arguments, **options)


def folded(function: Callable[..., Any], *arguments: Any, **options: Any) -> Symbol:
    """A function of constants. The axis of the rows is the one that grows with their number."""

    def value(x: Any, rows: int) -> Any:
        if type(x) in (list, tuple):
            return type(x)(value(part, rows) for part in x)
        if not isinstance(x, Symbol | np.ndarray):
            return x
        return np.broadcast_to(symbol(x).value, [rows if n == ROWS else n for n in x.shape])

    one, two = (np.asarray(function(*value(arguments, n), **options)) for n in (1, 2))
    return constant(one, [a if a == b else ROWS for a, b in zip(one.shape, two.shape, strict=True)])
