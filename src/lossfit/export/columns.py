"""The graph's inputs, and the matrix that `Features.transform` would make of them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from lossfit.backend import Array
from lossfit.backend.symbols import ROWS, Symbol
from lossfit.export import graph
from lossfit.features import Column, Features
from lossfit.heads.context import CENSORED

SECONDS_PER_DAY = 86_400
DAYS_PER_ERA, DAYS_PER_LEAP_CYCLE = 146_097, 1461  # of 400 years, and of 4
DAYS_BEFORE_1970 = 719_468  # since 1 March of the year 0


class Inputs(NamedTuple):
    columns: list[Symbol]  # one for each feature
    context: dict[str, Symbol]  # a video's length is among the columns too

    @classmethod
    def of(
        cls, features: Features, sources: Mapping[str, str | None], outputs: Collection[str]
    ) -> Self:
        """Inputs are named as their columns. A name that is in use gains underscores."""
        own, taken = {column.name for column in features.columns}, {"", *outputs}

        def named(name: str, dtype: Any, is_feature: bool) -> Symbol:
            while name in taken or (name in own and not is_feature):
                name, is_feature = name + "_", False
            taken.add(name)
            return graph.given(name, dtype)

        kinds = {"number": float, "date": float, "category": object}
        columns = [named(column.name, kinds[column.kind], True) for column in features.columns]
        pairs = zip(features.columns, columns, strict=True)
        numbers: dict[Any, Symbol] = {c.name: x for c, x in pairs if c.kind == "number"}
        context = {
            entry: numbers[source] if source in numbers else named(source or entry, float, False)
            for entry, source in sources.items()
            if entry != CENSORED
        }
        return cls(columns, context)

    def all(self) -> list[Symbol]:
        return list({x.number: x for x in [*self.columns, *self.context.values()]}.values())

    def matrix(self, features: Features) -> Array:
        """In float32. All the columns of one kind are encoded together, which saves nodes."""
        blocks, places = [], []
        for kind, encode in [("number", _numbers), ("category", _codes), ("date", _dates)]:
            chosen = [k for k, column in enumerate(features.columns) if column.kind == kind]
            if not chosen:
                continue
            columns = [features.columns[k] for k in chosen]
            blocks.append(encode(columns, [self.columns[k] for k in chosen], self.columns[0]))
            first = np.searchsorted(features.owners, chosen)
            places += [first + part for part in range(columns[0].width)]
        return np.concatenate(blocks)[np.argsort(np.concatenate(places))].T


def _numbers(columns: list[Column], inputs: list[Symbol], first: Symbol) -> Array:
    return (_stacked(inputs, first) - _origins(columns)).astype(np.float32)


def _codes(columns: list[Column], inputs: list[Symbol], first: Symbol) -> Array:
    def code(column: Column, text: Symbol) -> Symbol:
        codes = {level: float(k) for k, level in enumerate(column.levels)} or {"": np.nan}
        table = {"keys_strings": [*codes], "values_floats": [*codes.values()]}
        op = "ai.onnx.ml.LabelEncoder"
        return Symbol(op, [text], text.shape, np.float32, **table, default_float=np.nan)

    return _stacked(list(map(code, columns, inputs)), first)


def _dates(columns: list[Column], inputs: list[Symbol], first: Symbol) -> Array:
    days = _stacked(inputs, first) / SECONDS_PER_DAY
    whole = np.floor(days)
    # In years that start in March, leap days come last (Neri and Schneider, 2023).
    in_century = (4 * whole + (4 * DAYS_BEFORE_1970 + 3)) % DAYS_PER_ERA // 4
    in_year = (4 * in_century + 3) % DAYS_PER_LEAP_CYCLE // 4
    month = (5 * in_year + 308) // 153 % 12
    parts = [days - _origins(columns), (whole + 3) % 7, month, (days - whole) * 24]
    return np.concatenate(parts).astype(np.float32)


def _stacked(vectors: list[Symbol], first: Symbol) -> Array:
    """As `np.stack`, but without a node for each vector."""
    shape, dtype = (len(vectors), ROWS), vectors[0].dtype
    joined = Symbol("Concat", vectors, (len(vectors) * ROWS,), dtype, axis=0)
    lengths = np.concatenate([[len(vectors)], Symbol("Shape", [first], (1,), np.int64)])
    return Symbol("Reshape", [joined, lengths], shape, dtype, allowzero=1)


def _origins(columns: list[Column]) -> np.ndarray:
    return np.array([[column.origin] for column in columns])
