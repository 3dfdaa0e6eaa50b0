"""Made-up rows, on which a graph must agree with its model before it is written."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from lossfit.export.columns import SECONDS_PER_DAY, Inputs
from lossfit.features import Column, Features, Table
from lossfit.heads.context import Context

ROWS = 16
TOLERANCE = 1e-4


class Probes:
    def __init__(self, features: Features, inputs: Inputs) -> None:
        rng = np.random.default_rng(0)
        values = {x.number: rng.lognormal(1, 2, ROWS) for x in inputs.context.values()}
        cells = np.empty((ROWS, len(features.columns)), object)
        for place, (column, x) in enumerate(zip(features.columns, inputs.columns, strict=True)):
            given = values.setdefault(x.number, _values(column, rng))
            cells[:, place] = given.astype("datetime64[s]") if column.kind == "date" else given
        self.matrix = features.transform(Table(cells))
        self.context: Context = {entry: values[x.number] for entry, x in inputs.context.items()}
        self.feeds = {x.attributes["name"]: values[x.number][:, None] for x in inputs.all()}

    def differing(self, graph: onnx.ModelProto, expected: Mapping[str, np.ndarray]) -> list[str]:
        """The outputs that are not as expected."""
        with np.errstate(all="ignore"):
            found: Any = ReferenceEvaluator(graph).run(list(expected), self.feeds)
        return [
            name for name, x in zip(expected, found, strict=True) if not _same(x, expected[name])
        ]


def _values(column: Column, rng: np.random.Generator) -> np.ndarray:
    if column.kind == "category":
        return rng.choice(np.array([*column.levels[: ROWS // 2], "unseen"], object), ROWS)
    if column.kind == "date":
        values = np.round((column.origin or 18_000) * SECONDS_PER_DAY + rng.uniform(0, 3e7, ROWS))
    else:
        values = (
            column.origin + rng.choice([-1, 1, 1], ROWS) * rng.lognormal(0, 3, ROWS) / column.scale
        )
    return np.where(rng.random(ROWS) < 0.1, np.nan, values)


def _same(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.shape != expected.shape or expected.dtype.kind != "f":
        return np.array_equal(found, expected)
    # A value may pass near zero, where only the size of the others says what is close.
    usual = np.median(np.abs(np.nan_to_num(expected, posinf=0, neginf=0)))
    return np.allclose(found, expected, TOLERANCE, TOLERANCE * usual + 1e-100, equal_nan=True)
