"""The graph's inputs, and the matrix that `Features.transform` would make of them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from lossfit.backend import Array
from lossfit.backend.symbols import Symbol
from lossfit.export import graph
from lossfit.features import Column, Features
from lossfit.heads.context import CENSORED

FIRST_CODE = 1  # ONNX's reference runtime takes a category of 0 for the end of a split's list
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

    def matrix(self, features: Features) -> Matrix:
        """All the columns of one kind are encoded together, which saves nodes."""
        blocks, places = [], []
        for kind, encode in [("number", _numbers), ("category", _codes), ("date", _dates)]:
            if chosen := [k for k, column in enumerate(features.columns) if column.kind == kind]:
                columns = [features.columns[k] for k in chosen]
                blocks += encode(columns, [self.columns[k] for k in chosen])
                first = np.searchsorted(features.owners, chosen)
                places += [first + part for part in range(columns[0].width)]
        firsts = [0 if levels is None else FIRST_CODE for levels in features.levels]
        order = np.argsort(np.concatenate(places))
        return Matrix(np.concatenate(blocks, axis=1), order, np.array(firsts, np.float32))


class Matrix(NamedTuple):
    """The float32 features, in the order that was cheapest to make."""

    values: Array
    places: np.ndarray  # of each of the engine's columns
    excess: np.ndarray  # of each over the engine's values

    def columns(self, chosen: Any = slice(None)) -> Array:
        return self.values[:, self.places[chosen]] - self.excess[chosen]


def _numbers(columns: list[Column], inputs: list[Symbol]) -> list[Array]:
    moved = np.concatenate(inputs, axis=1) - _origins(columns)
    return [(moved * np.array([column.scale for column in columns])).astype(np.float32)]


def _codes(columns: list[Column], inputs: list[Symbol]) -> list[Array]:
    def code(column: Column, text: Symbol) -> Symbol:
        codes = {level: float(k) for k, level in enumerate(column.levels, FIRST_CODE)}
        keys, values = zip(*(codes or {"": np.nan}).items(), strict=True)
        table = {"keys_strings": keys, "values_floats": values, "default_float": np.nan}
        return Symbol("ai.onnx.ml.LabelEncoder", [text], text.shape, np.float32, **table)

    return list(map(code, columns, inputs, strict=True))


def _dates(columns: list[Column], inputs: list[Symbol]) -> list[Array]:
    days = np.concatenate(inputs, axis=1) / SECONDS_PER_DAY
    whole = np.floor(days)
    # In years that start in March, leap days come last (Neri and Schneider, 2023).
    in_century = (4 * whole + (4 * DAYS_BEFORE_1970 + 3)) % DAYS_PER_ERA // 4
    in_year = (4 * in_century + 3) % DAYS_PER_LEAP_CYCLE // 4
    month = (5 * in_year + 308) // 153 % 12
    parts = [days - _origins(columns), (whole + 3) % 7, month, (days - whole) * 24]
    return [np.concatenate(parts, axis=1).astype(np.float32)]


def _origins(columns: list[Column]) -> np.ndarray:
    return np.array([column.origin for column in columns])
