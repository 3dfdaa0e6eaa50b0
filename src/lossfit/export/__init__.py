"""A fitted model as one ONNX graph, from its raw columns to its predictions.

The heads' and distributions' own code runs on the symbols of `backend/symbols.py`. `arrays.py` and
`special.py` say what each NumPy and SciPy function does to a symbol.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lossfit import extras
from lossfit.atomic import atomic_write
from lossfit.backend import Array, onnx_ops
from lossfit.backend.symbols import ROWS, Symbol
from lossfit.features import Features
from lossfit.heads.base import require_range
from lossfit.model import Model

with extras.needed("onnx", by="Exporting to ONNX"):
    import onnx  # noqa: F401

from lossfit.export import arrays, graph, predictors, quantiles, special  # noqa: F401
from lossfit.export.columns import Inputs
from lossfit.export.probes import Probes

PREDICTION, PROB_ZERO = "prediction", "prob_zero"


def write(
    path: str | os.PathLike[str],
    model: Model,
    features: Features,
    context_columns: Mapping[str, str | None],
    levels: Sequence[float] = (),
    prob_zero: bool | None = None,
) -> dict[str, list[str]]:
    """Write the graph, and return the names of its inputs and outputs."""
    named_levels = _named(levels)
    inputs = Inputs.of(features, context_columns, [PREDICTION, PROB_ZERO, *named_levels])
    probes = Probes(features, inputs)
    expected = _expected(model, probes, named_levels, prob_zero)
    with np.errstate(all="ignore"):  # constants are folded even in branches that are not taken
        outputs = _traced(model, features, inputs, named_levels, PROB_ZERO in expected)
    written = graph.model(inputs.all(), outputs)
    if differing := probes.differing(written, expected):
        raise _refusal(model, differing[0], "the graph's values differ from the model's")
    with atomic_write(path) as stream:
        stream.write(written.SerializeToString())
    return {"inputs": list(probes.feeds), "outputs": list(outputs)}


def _named(levels: Sequence[float]) -> dict[str, float]:
    listed = np.ravel(np.asarray(levels, dtype=object)).tolist()
    for level in listed:
        require_range("Each quantile's level", level, 1e-6, 1 - 1e-6)
    return {f"q{np.format_float_positional(level)}": float(level) for level in listed}


def _expected(
    model: Model, probes: Probes, levels: dict[str, float], prob_zero: bool | None
) -> dict[str, np.ndarray]:
    """What the model gives in Python, by the output's name."""
    head, raws = model.members[0].head, model.raws(probes.matrix, 1)
    found = {PREDICTION: model.predict(raws, probes.context, None, 1)}
    if prob_zero and head.order is not None:
        raise _refusal(model, PROB_ZERO, "ordered categories have no zero")
    if not head.has_distribution:
        if prob_zero or levels:
            raise _refusal(model, next(iter(levels), PROB_ZERO), "it has no distribution")
        return found
    distribution = model.distribution(raws, probes.context)
    has_zero = head.order is None and distribution._is_atom(np.zeros(len(distribution))).any()
    if has_zero if prob_zero is None else prob_zero:
        found[PROB_ZERO] = distribution.prob_zero()
    return found | {name: model.labels(distribution.quantile(x)) for name, x in levels.items()}


def _traced(
    model: Model, features: Features, inputs: Inputs, levels: dict[str, float], prob_zero: bool
) -> dict[str, Symbol]:
    X, raw, column = inputs.matrix(features), predictors.RAW[model.engine], inputs.columns[0]
    raws = [raw(member.predictor, X, member.offset) for member in model.members]
    context = {entry: values[:, 0] for entry, values in inputs.context.items()}
    head, distribution = model.members[0].head, partial(model.distribution, raws, context)

    def traced(name: str, statistic: Callable[[], Any]) -> Any:
        try:
            return statistic()
        except (TypeError, ValueError, IndexError) as error:  # on NumPy arrays, it has just run
            raise _refusal(model, name, str(error).rstrip(".")) from error

    def labels(outcomes: Array) -> Array:
        if head.order is None:
            return outcomes
        order = model.labels(np.arange(len(head.order)))
        return onnx_ops.take(order, onnx_ops.integers(np.rint(outcomes)))

    def prediction() -> Array:
        if len(raws) == 1:
            return head.predict(raws[0], context=context)
        if head.order is None:
            return distribution().mean()
        return quantiles.of(distribution(), np.array([0.5]), column)[0]

    outputs = {PREDICTION: labels(traced(PREDICTION, prediction))}
    if prob_zero:
        zero = onnx_ops.zeros_like(raws[0][:, 0])
        outputs[PROB_ZERO] = traced(PROB_ZERO, lambda: distribution()._mass(zero))
    if levels:
        wanted = np.array(list(levels.values()))
        found = traced("quantiles", lambda: quantiles.of(distribution(), wanted, column))
        outputs |= zip(levels, map(labels, found), strict=True)
    return {n: arrays.spread(onnx_ops.broadcast_to(x, (ROWS,)), column) for n, x in outputs.items()}


def _refusal(model: Model, output: str, cause: str) -> ValueError:
    names = [member.head.name for member in model.members]
    heads = f"the {names[0]} head" if len(names) == 1 else f"the blend of {', '.join(names)}"
    return ValueError(f"Cannot export {output!r} of {heads} to ONNX: {cause}.")
