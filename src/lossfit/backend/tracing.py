"""Arrays that note down what a formula does to them, so that `program` can repeat it quickly.

Work on constants alone is done once, here. So is work that the formula asks for twice.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# For each operator, the operands that leave the other as it is: {place: value}.
_NEUTRAL: dict[np.ufunc, dict[int, int]] = {
    np.add: {0: 0, 1: 0},
    np.subtract: {1: 0},
    np.multiply: {0: 1, 1: 1},
    np.divide: {1: 1},
}


class UntraceableError(TypeError):
    """A formula needs an array's values, or does something that a program cannot repeat."""


class Step(NamedTuple):
    """`function(*arguments, out)` fills `out`; a view's `function(argument)` returns it."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    is_view: bool = False


class Trace:
    """The arrays that a formula made, in order. A `hopeful` trace takes every short cut that the
    formula offers, and lists as `guards` the arrays that must then be all false."""

    def __init__(self, hopeful: bool) -> None:
        self.hopeful = hopeful
        self.arrays: list[Traced] = []
        self.guards: list[Traced] = []
        self.known: dict[Hashable, Traced] = {}

    def input(self, shape: tuple[int, ...], dtype: Any) -> Traced:
        return Traced(self, shape, dtype, None)


class Traced(NDArrayOperatorsMixin):
    """The shape and type of an array, and the step that makes it."""

    def __init__(self, trace: Trace, shape: tuple[int, ...], dtype: Any, step: Step | None) -> None:
        self.trace, self.shape, self.dtype, self.step = trace, shape, np.dtype(dtype), step
        self.ndim, self.number = len(shape), len(trace.arrays)
        # The array whose memory this one lies in.
        self.owner: Traced = step.arguments[0].owner if step and step.is_view else self
        trace.arrays.append(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature or ufunc.nout != 1:
            raise UntraceableError(f"{ufunc.__name__} cannot be traced in this form.")
        if ufunc is np.power and _all_equal(inputs[1], 2):
            return inputs[0] * inputs[0]
        kinds = [type(x) if type(x) in (int, float) else np.result_type(x) for x in inputs]
        *wanted, dtype = ufunc.resolve_dtypes((*kinds, None))
        shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in inputs))
        for place, neutral in _NEUTRAL.get(ufunc, {}).items():
            kept = inputs[1 - place]
            if _all_equal(inputs[place], neutral) and (kept.shape, kept.dtype) == (shape, dtype):
                return kept
        # NumPy would convert each Python number again at every call.
        pairs = zip(inputs, wanted, strict=True)
        arguments = [x if isinstance(x, Traced) else np.asarray(x, kind) for x, kind in pairs]
        return record(ufunc, arguments, shape, dtype)

    def __getitem__(self, index: Any) -> Traced:
        parts = index if isinstance(index, tuple) else (index,)
        if not all(part is ... or isinstance(part, int | slice | None) for part in parts):
            raise UntraceableError("Only numbers and slices can index a traced array.")
        # With an ellipsis, even a single entry is a view rather than a copy.
        parts = parts if ... in parts else (*parts, ...)
        return self.viewed(lambda x: x[parts], repr(parts))

    def viewed(self, view: Callable[[np.ndarray], np.ndarray], name: str) -> Traced:
        key = (name, self.number)
        if key not in self.trace.known:
            like = view(np.broadcast_to(np.zeros((), self.dtype), self.shape))
            step = Step(view, (self,), is_view=True)
            self.trace.known[key] = Traced(self.trace, like.shape, like.dtype, step)
        return self.trace.known[key]

    def __bool__(self) -> bool:
        raise UntraceableError("A traced array has no values to branch on.")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise UntraceableError("A traced array has no values to convert.")


def record(function: Callable[..., Any], arguments: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """The array that `function(*arguments, out)` fills: traced if any argument is."""
    trace = next((x.trace for x in arguments if isinstance(x, Traced)), None)
    if trace is None:
        out = np.empty(shape, dtype, order="F")
        function(*arguments, out=out)
        return out
    key = (function, shape, np.dtype(dtype), *map(_identity, arguments))
    if key not in trace.known:
        trace.known[key] = Traced(trace, shape, dtype, Step(function, tuple(arguments)))
    return trace.known[key]


def _identity(argument: Any) -> Hashable:
    if isinstance(argument, Traced):
        return argument.number
    constant = np.asarray(argument)
    return constant.shape, constant.dtype, constant.tobytes()


def _all_equal(argument: Any, number: int) -> bool:
    return not isinstance(argument, Traced) and bool(np.all(argument == number))
