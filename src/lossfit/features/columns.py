"""The columns that a model was fitted on, and how each is encoded."""

import dataclasses
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np

from lossfit.features.cells import Kind, as_days, as_levels, as_numbers, kind_of
from lossfit.features.table import MAX_COLUMNS, Table

MAX_LEVELS = 200_000  # a category keeps its commonest levels; the others count as missing
DATE_PARTS = ("days", "weekday", "month", "hour")
PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32}
# The powers of two that engines can tell apart: trees take less than 1e-35 for zero.
LEAST_POWER, MOST_POWER = -90, 120


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    origin: float = 0.0  # taken off first, so that float32 can tell large, close values apart
    levels: tuple[str, ...] = ()
    scale: float = 1.0  # then multiplies a number: a power of two that brings it into range

    def __post_init__(self) -> None:
        has_text = all(isinstance(text, str) for text in (self.name, *self.levels))
        has_numbers = all(map(math.isfinite, (self.origin, self.scale))) and self.scale > 0
        if not (has_text and has_numbers and self.kind in get_args(Kind)):
            raise ValueError(f"The column {self.name!r} is not described properly.")

    @cached_property
    def codes(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @property
    def width(self) -> int:
        return len(DATE_PARTS) if self.kind == "date" else 1


@dataclass(frozen=True)
class Features:
    """The columns that a model was fitted on. `named` columns are matched by name."""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def fit(cls, table: Table) -> Features:
        if table.matrix is not None:
            sample = table.matrix[:: max(len(table.matrix) // 1000, 1)]
            return cls(_number_columns(table.names, sample.astype(np.float64)), False)
        return cls(
            tuple(_fit_column(name, table.column(name)) for name in table.names), table.named
        )

    @cached_property
    def owners(self) -> np.ndarray:
        """For each column of the matrix, the index of the column it came from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @property
    def levels(self) -> list[int | None]:
        """For each column of the matrix, its number of levels if it is a category."""
        columns = [self.columns[owner] for owner in self.owners]
        return [len(column.levels) if column.kind == "category" else None for column in columns]

    def transform(self, table: Table) -> np.ndarray:
        try:
            return self._matrix(table)
        except OverflowError as error:  # Python's whole numbers have no bound
            raise ValueError(f"X holds a value that is too large: {error}.") from None

    def _matrix(self, table: Table) -> np.ndarray:
        if table.matrix is not None and self._is_plain and table.width == len(self.columns):
            return _as_float32(table.matrix)
        sources = self.sources(table).values()
        if table.rows == 1:
            return _as_float32(np.array([self._encode_row(table.only_row(), table, sources)]))
        matrix = np.empty((table.rows, len(self.owners)), dtype=np.float32, order="F")
        start = 0
        with np.errstate(over="ignore"):
            for column, source in zip(self.columns, sources, strict=True):
                matrix[:, start : start + column.width] = _encode(column, table.column(source))
                start += column.width
        return matrix

    @cached_property
    def _is_plain(self) -> bool:
        return all((c.kind, c.origin, c.scale) == ("number", 0, 1) for c in self.columns)

    def _encode_row(
        self, cells: Mapping[str, Any], table: Table, sources: Iterable[str]
    ) -> list[float]:
        """For the usual cells, plain Python is far quicker than arrays of one."""
        row: list[float] = []
        for column, source in zip(self.columns, sources, strict=True):
            cell = cells[source]
            if column.kind == "number" and type(cell) in PLAIN_NUMBERS:
                row.append((float(cell) - column.origin) * column.scale)
            elif column.kind == "category" and type(cell) in (str, int, bool):
                row.append(column.codes.get(str(cell), math.nan))
            elif cell is None or (type(cell) is float and math.isnan(cell)):
                row += [math.nan] * column.width
            else:
                row += np.resize(_encode(column, table.column(source)), column.width).tolist()
        return row

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Features:
        columns = tuple(Column(**{**c, "levels": tuple(c["levels"])}) for c in saved["columns"])
        if not len({column.name for column in columns}) == len(columns) <= MAX_COLUMNS:
            raise ValueError("The columns are too many, or two share a name.")
        return cls(columns, saved["named"])

    def sources(self, table: Table) -> dict[str, str]:
        """For each column's name, what it is called in `table`."""
        if self.named and table.named:
            given = set(table.names)
            if missing := [column.name for column in self.columns if column.name not in given]:
                raise ValueError(
                    f"X lacks {len(missing)} of the columns that the model was fitted on: "
                    f"{', '.join(map(repr, missing[:10]))}."
                )
            return {column.name: column.name for column in self.columns}
        if table.width != len(self.columns):
            raise ValueError(
                f"X has {table.width} features, but Regressor is expecting "
                f"{len(self.columns)} features as input."
            )
        return dict(zip((column.name for column in self.columns), table.names, strict=True))


@np.errstate(over="ignore")  # infinity is harmless: trees only compare
def _as_float32(matrix: np.ndarray) -> np.ndarray:
    return matrix.astype(np.float32, copy=False)


def _number_columns(names: list[str], sample: np.ndarray) -> tuple[Column, ...]:
    with np.errstate(over="ignore"):
        origins = _origins(sample)
        sizes = np.abs(sample - origins)
    extreme = ((sizes > 0) & (sizes < 2.0**LEAST_POWER)) | (sizes > 2.0**MOST_POWER)
    scales = np.ones(len(names))
    for place in np.flatnonzero(extreme.any(axis=0)):
        scales[place] = _scale(names[place], sizes[:, place])
    each = zip(names, origins.tolist(), scales.tolist(), strict=True)
    return tuple(Column(name, "number", origin, scale=scale) for name, origin, scale in each)


def _scale(name: str, sizes: np.ndarray) -> float:
    """The power of two that brings the most distinct sizes into range. A few strays leave it 1."""
    powers = np.frexp(np.unique(sizes[(sizes > 0) & (sizes < np.inf)]))[1]
    shifts = np.arange(-1020, 1021)
    low, high = (np.searchsorted(powers, end - shifts) for end in (LEAST_POWER, MOST_POWER))
    held = high - low
    best = shifts[held == held.max()]
    shift = 0 if held[shifts == 0] >= 0.99 * held.max() else int(best[len(best) // 2])
    if (lost := len(powers) - held[shifts == shift].item()) > max(0.05 * len(powers), 2):
        warnings.warn(
            f"Column {name!r} spans too many powers of ten: the model cannot tell "
            f"{lost / len(powers):.0%} of its values apart. Give their logarithms instead.",
            stacklevel=2,
        )
    return 2.0**shift


def _origins(sample: np.ndarray) -> np.ndarray:
    finite = np.isfinite(sample)
    low = sample.min(axis=0, where=finite, initial=np.inf)
    high = sample.max(axis=0, where=finite, initial=-np.inf)
    return np.where((high > low) & (np.abs(low) > 64 * (high - low)), low, 0.0)


def _fit_column(name: str, values: Any) -> Column:
    kind = kind_of(name, values)
    if kind is None:
        return Column(name, "category")
    if kind == "category":
        levels, codes = as_levels(values)
        counts: Counter[str] = Counter()
        for level, count in zip(levels, np.bincount(codes, minlength=len(levels)), strict=True):
            counts[level] += int(count)
        # A level seen once can teach nothing, and identifiers would fill the model file.
        kept = sorted((-n, level) for level, n in counts.items() if n > 1 and level is not None)
        return Column(name, kind, levels=tuple(level for _, level in kept[:MAX_LEVELS]))
    if kind == "number":
        return _number_columns([name], as_numbers(values)[:, None])[0]
    return Column(name, kind, float(_origins(as_days(values)[:, None])[0]))


def _encode(column: Column, values: Any) -> np.ndarray:
    taught_nothing = column.kind == "category" and not column.levels
    if taught_nothing or (kind := kind_of(column.name, values)) is None:
        return np.full((1, 1), np.nan)
    if column.kind == "category" and kind != "date":
        levels, codes = as_levels(values)
        known = [column.codes.get(level, np.nan) for level in levels]
        return np.array(known, np.float32)[codes, None]
    if kind != column.kind:
        raise ValueError(
            f"Column {column.name!r} held {column.kind} values when the model was fitted, but "
            f"now holds {'text' if kind == 'category' else kind} values."
        )
    if kind == "number":
        moved = as_numbers(values) - column.origin
        return (moved if column.scale == 1 else moved * column.scale)[:, None]
    days = as_days(values)
    whole = np.floor(np.nan_to_num(days)).astype("datetime64[D]")
    weekday, month = (whole.astype(int) + 3) % 7, whole.astype("datetime64[M]").astype(int) % 12
    return np.stack([days - column.origin, weekday + 0 * days, month + 0 * days, days % 1 * 24], 1)
