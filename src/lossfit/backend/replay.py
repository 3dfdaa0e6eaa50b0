"""A formula on one row, without the Python between its steps that would take most of the time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossfit.backend.program import Program
from lossfit.backend.tracing import Trace

Formula = Callable[[list[Any]], Any]


class Replay:
    """Traces one formula on first use. Threads may share it."""

    def __init__(self) -> None:
        self._idle: list[Program] = []
        self._is_traceable = True

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, ()

    @np.errstate(all="ignore")
    def __call__(self, formula: Formula, arrays: list[np.ndarray]) -> np.ndarray:
        """`formula(arrays)`, for the same formula and shapes every time."""
        try:
            program = self._idle.pop()
        except IndexError:
            return self._traced(formula, arrays)
        found = _run(program, arrays)
        self._idle.append(program)
        return formula(arrays) if found is None else found

    def _traced(self, formula: Formula, arrays: list[np.ndarray]) -> np.ndarray:
        expected = formula(arrays)
        if self._is_traceable:
            trace = Trace(hopeful=True)
            inputs = [trace.input(array.shape, array.dtype) for array in arrays]
            try:
                program = Program(trace, inputs, [formula(inputs)])
                found = _run(program, arrays)
                # A user's head may treat NumPy arrays in a way of its own.
                self._is_traceable = found is None or np.allclose(found, expected, 1e-9, 0)
            except Exception:  # or use anything that they offer
                self._is_traceable = False
            if self._is_traceable and found is not None:
                self._idle.append(program)
                return found
        return expected


def _run(program: Program, arrays: list[np.ndarray]) -> np.ndarray | None:
    for place, array in enumerate(arrays):
        program.inputs[place][...] = array
    return program.outputs[0].copy() if program.run() else None
