"""A trace as a flat list of calls on arrays that are allocated once.

That leaves out what makes array formulas slow on a CPU: Python between the calls, which small
batches feel, and fresh memory for every result, which large ones do. Nothing is compiled.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from lossfit.backend.tracing import Trace, Traced

# PyTorch takes longer to call than NumPy, but then runs these several times as fast.
_LONG = 512
_TORCH_KERNELS: dict[Any, str] = {
    **{f: f.__name__ for f in (np.cos, np.exp, np.expm1, np.log, np.log1p, np.sign, np.sin)},
    **{
        np.arctan2: "atan2",
        np.remainder: "remainder",
        special.erf: "erf",
        special.expit: "sigmoid",
    },
}


class _GuardError(Exception):
    pass


class Program:
    """Write to `inputs`, call `run`, and read `outputs` before the next run."""

    def __init__(self, trace: Trace, inputs: Sequence[Traced], outputs: Sequence[Any]) -> None:
        last_use = _last_uses(trace, [*inputs, *outputs])
        guards = {guard.number for guard in trace.guards}
        memory: dict[int, np.ndarray] = {}
        free: defaultdict[Any, list[np.ndarray]] = defaultdict(list)
        self._calls: list[Callable[[], Any]] = []
        self.nbytes = 0

        def values(x: Any) -> Any:
            return memory[x.number] if isinstance(x, Traced) else x

        def release(owners: list[Traced]) -> None:
            for owner in owners:
                free[owner.shape, owner.dtype].append(memory[owner.number])

        for array in trace.arrays:
            number, step = array.number, array.step
            if number not in last_use:
                continue
            if step and step.is_view:
                memory[number] = step.function(values(step.arguments[0]))
                continue
            read = [x for x in step.arguments if isinstance(x, Traced)] if step else []
            owners = {x.owner.number: x.owner for x in read}
            spent = [owner for key, owner in owners.items() if last_use[key] == number]
            # An elementwise result may overwrite a spent argument, which is still in the cache.
            in_place = step and isinstance(step.function, np.ufunc) and not step.function.signature
            if in_place and all(x.owner is x or last_use[x.owner.number] > number for x in read):
                release(spent)
                spent = []
            spare = free[array.shape, array.dtype]
            if not spare:
                spare.append(np.zeros(array.shape, array.dtype, order="F"))
                self.nbytes += spare[0].nbytes
            memory[number] = out = spare.pop()
            release(spent)
            if step:
                self._calls.append(_call(step.function, [*map(values, step.arguments)], out))
            if number in guards:
                self._calls.append(partial(_require_none, out.T))
        self.inputs, self.outputs = [*map(values, inputs)], [*map(values, outputs)]

    def run(self) -> bool:
        """Whether the trace's guards held. If not, the outputs mean nothing."""
        try:
            for call in self._calls:
                call()
        except _GuardError:
            return False
        return True


def _last_uses(trace: Trace, kept: Sequence[Any]) -> dict[int, int]:
    """For each array that is needed, the number of the last step to read its memory."""
    lasting = [x for x in (*kept, *trace.guards) if isinstance(x, Traced)]
    last_use = {x.number: len(trace.arrays) for array in lasting for x in (array, array.owner)}
    for array in reversed(trace.arrays):
        if array.step and array.number in last_use:
            for x in array.step.arguments:
                if isinstance(x, Traced):
                    last_use.setdefault(x.number, array.number)
                    last_use.setdefault(x.owner.number, array.number)
    return last_use


def _call(function: Any, arguments: list[Any], out: np.ndarray) -> Callable[[], Any]:
    same_type = all(getattr(x, "dtype", None) == out.dtype for x in arguments)
    forwards = same_type and all(min(x.strides, default=0) >= 0 for x in arguments)
    suits_torch = function in _TORCH_KERNELS and out.size >= _LONG and out.dtype.kind == "f"
    if suits_torch and forwards and (torch := sys.modules.get("torch")):
        with torch.inference_mode(False):  # or no later training step could write to them
            tensors = [
                torch.from_numpy(x if x.flags.writeable else x.copy()) for x in (*arguments, out)
            ]
        return partial(getattr(torch, _TORCH_KERNELS[function]), *tensors[:-1], out=tensors[-1])
    if isinstance(function, np.ufunc) and function not in (np.maximum, np.minimum):
        return partial(function, *arguments, out)  # quicker than a keyword, which those two need
    return partial(function, *arguments, out=out)


def _require_none(faults: np.ndarray) -> None:
    if np.count_nonzero(faults):
        raise _GuardError
