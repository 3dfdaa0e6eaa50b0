"""Writing out the symbols that the outputs need as an ONNX model, each piece of work once."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lossfit import __version__
from lossfit.backend.symbols import ROWS, Symbol

OPSETS = {"": 21, "ai.onnx.ml": 5}  # the first with TreeEnsemble


def given(name: str, dtype: Any) -> Symbol:
    """An input of the graph, which is one column."""
    return Symbol("Input", [], (ROWS, 1), dtype, name=name)


def loop(count: int, step: Callable[[Symbol, Symbol], Symbol], start: Symbol) -> Symbol:
    """`state = step(turn, state)`, for each of `count` turns. Loops cannot be nested."""
    turn = Symbol("Variable", [], (), np.int64)
    going = Symbol("Variable", [], (), bool)
    state = Symbol("Variable", [], start.shape, start.dtype)
    body = [turn, going, state, step(turn, state)]
    return Symbol("Loop", [count, True, start, *body], start.shape, start.dtype)


def model(inputs: list[Symbol], outputs: Mapping[str, Symbol]) -> onnx.ModelProto:
    ends = {x.attributes["name"]: x for x in inputs}
    writer = _Writer(taken={*ends, *outputs})
    for needed in _needed(list(outputs.values())):
        writer.add(needed)
    named = [
        helper.make_node("Identity", [writer.names[x.number]], [n]) for n, x in outputs.items()
    ]
    graph = helper.make_graph(
        writer.nodes + named,
        "lossfit",
        [_described(name, x) for name, x in ends.items()],
        [_described(name, x) for name, x in outputs.items()],
        writer.constants,
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    return helper.make_model_gen_version(
        graph, opset_imports=opsets, producer_name="lossfit", producer_version=__version__
    )


class _Writer:
    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
        self.names: dict[int, str] = {}  # by the symbol's number
        self.known: dict[tuple[bool, bytes], str] = {}
        self.constants: list[onnx.TensorProto] = []
        self.nodes: list[onnx.NodeProto] = []
        # What depends on a loop's variables waits for that loop; the rest is done once, before it.
        self.body: dict[str, onnx.NodeProto | None] = {}

    def add(self, x: Symbol) -> None:
        name = f"v{len(self.names)}"
        while name in self.taken:
            name += "_"
        if x.op == "Input":
            name = x.attributes["name"]
        elif x.op == "Variable":
            self.body[name] = None
        else:
            part = self._node(x) if x.value is None else _tensor(x.value)
            key = x.value is None, part.SerializeToString()
            if self.known.setdefault(key, name) == name:
                self._keep(part, name)
            name = self.known[key]
        self.names[x.number] = name

    def _keep(self, part: Any, name: str) -> None:
        if isinstance(part, onnx.TensorProto):
            part.name = name
            self.constants.append(part)
            return
        part.output.extend([name, f"{name}_order"] if part.op_type == "TopK" else [name])
        if any(source in self.body for source in part.input):
            self.body[name] = part
        else:
            self.nodes.append(part)

    def _node(self, x: Symbol) -> onnx.NodeProto:
        (domain, _, op), inputs = x.op.rpartition("."), [self.names[i.number] for i in x.inputs]
        attributes = {
            name: _tensor(value) if isinstance(value, np.ndarray) else value
            for name, value in x.attributes.items()
        }
        if op == "Cast":
            attributes["to"] = helper.np_dtype_to_tensor_dtype(x.dtype)
        if op == "Loop":
            *variables, result = map(_described, inputs[3:], x.inputs[3:], strict=True)
            nodes = [node for node in self.body.values() if node]
            attributes["body"] = helper.make_graph(nodes, "turn", variables, [variables[1], result])
            inputs, self.body = inputs[:3], {}
        return helper.make_node(op, inputs, [], domain=domain or None, **attributes)


def _needed(outputs: list[Symbol]) -> list[Symbol]:
    """The symbols that the outputs depend on, each after its inputs."""
    found: dict[int, Symbol] = {}
    while outputs:
        if (x := outputs.pop()).number not in found:
            found[x.number] = x
            outputs += x.inputs
    return [found[number] for number in sorted(found)]


def _tensor(value: np.ndarray) -> onnx.TensorProto:
    return numpy_helper.from_array(np.array(value, object if value.dtype.kind == "U" else None))


def _described(name: str, x: Symbol) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    return helper.make_tensor_value_info(name, kind, ["rows" if n == ROWS else n for n in x.shape])
