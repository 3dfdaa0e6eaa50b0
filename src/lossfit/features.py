"""Turning a table of any library into the float32 matrix that engines train on."""

import dataclasses
import datetime
import decimal
import numbers
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np
from scipy import sparse

from lossfit.heads.labels import is_gap

MAX_COLUMNS = 100_000
MAX_LEVELS = 10_000  # a category keeps its commonest levels; the others count as missing
DATE_PARTS = ("days", "weekday", "month", "hour")

Kind = Literal["number", "category", "date"]
CELL_KINDS: dict[Kind, Any] = {
    "category": str,
    "date": (datetime.date, np.datetime64),
    "number": (numbers.Real, decimal.Decimal, np.bool_, datetime.timedelta, datetime.time),
}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    origin: float = 0.0  # taken off first, so that float32 can tell large, close values apart
    levels: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(DATE_PARTS) if self.kind == "date" else 1


@dataclass(frozen=True)
class Features:
    """The columns that a model was fitted on. `named` columns are matched by name."""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def fit(cls, table: "Table") -> "Features":
        if table.matrix is not None:
            sample = table.matrix[:: max(len(table.matrix) // 1000, 1)]
            origins = _origins(sample.astype(np.float64))
            pairs = zip(table.names, origins.tolist(), strict=True)
            return cls(tuple(Column(name, "number", origin) for name, origin in pairs), False)
        return cls(
            tuple(_fit_column(name, table.column(name)) for name in table.names), table.named
        )

    @property
    def owners(self) -> np.ndarray:
        """For each column of the matrix, the index of the column it came from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @property
    def levels(self) -> list[int | None]:
        """For each column of the matrix, its number of levels if it is a category."""
        columns = [self.columns[owner] for owner in self.owners]
        return [len(column.levels) if column.kind == "category" else None for column in columns]

    def transform(self, table: "Table") -> np.ndarray:
        sources = self.sources(table).values()
        # Overflow to infinity is harmless: trees only compare.
        with np.errstate(over="ignore"):
            if table.matrix is not None and all(c.kind == "number" for c in self.columns):
                origins = np.array([column.origin for column in self.columns])
                if not origins.any():
                    return table.matrix.astype(np.float32, copy=False)
            matrix = np.empty((table.rows, len(self.owners)), dtype=np.float32, order="F")
            start = 0
            for column, source in zip(self.columns, sources, strict=True):
                matrix[:, start : start + column.width] = _encode(column, table.column(source))
                start += column.width
        return matrix

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Features":
        columns = (Column(**{**c, "levels": tuple(c["levels"])}) for c in saved["columns"])
        return cls(tuple(columns), saved["named"])

    def sources(self, table: "Table") -> dict[str, str]:
        """For each column's name, what it is called in `table`."""
        if self.named and table.named:
            given = set(table.names)
            if missing := [column.name for column in self.columns if column.name not in given]:
                raise ValueError(
                    f"X lacks {len(missing)} of the columns that the model was fitted on: "
                    f"{', '.join(map(repr, missing[:10]))}."
                )
            return {column.name: column.name for column in self.columns}
        if len(table.names) != len(self.columns):
            raise ValueError(
                f"X has {len(table.names)} features, but Regressor is expecting "
                f"{len(self.columns)} features as input."
            )
        return dict(zip((column.name for column in self.columns), table.names, strict=True))


class Table:
    """A data frame or array, as named columns."""

    def __init__(self, X: Any) -> None:
        if sparse.issparse(X):
            raise TypeError("Sparse input is not supported; pass X.toarray().")
        if repeated := [n for n, k in Counter(map(str, _column_names(X))).items() if k > 1]:
            raise ValueError(f"X has more than one column named {repeated[0]!r}.")
        if type(X).__name__ == "RecordBatch":  # of Arrow; Narwhals takes only its tables
            X = nw.dependencies.get_pyarrow().table(X)
        frame: Any = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        self.named = isinstance(frame, nw.DataFrame)
        self._data: Any = frame if self.named else _as_matrix(X)
        self.rows, width = self._data.shape
        keys = frame.columns if self.named else range(width)
        self._keys = {str(key) if self.named else f"x{key}": key for key in keys}
        self.names = list(self._keys)
        self.matrix = self._data if not self.named and self._data.dtype.kind in "biuf" else None
        if not 0 < width <= MAX_COLUMNS:
            raise ValueError(
                f"Found {width} feature(s) (shape=({self.rows}, {width})) while a minimum of 1 is "
                f"required. At most {MAX_COLUMNS:,} are taken."
            )

    def filter(self, rows: np.ndarray) -> "Table":
        """The rows of a mask."""
        return Table(
            self._data[np.flatnonzero(rows)].to_native() if self.named else self._data[rows]
        )

    def without(self, names: set[Any]) -> "Table":
        kept = [place for place, name in enumerate(self.names) if name not in names]
        return Table(self._data[:, kept].to_native())

    def numbers(self, name: str) -> np.ndarray:
        """A column in float64, with NaN for gaps."""
        values = self.column(name)
        if (kind := _kind(name, values)) not in ("number", None):
            raise ValueError(f"Column {name!r} must hold numbers, but holds {kind} values.")
        return _numbers(values) if kind else np.full(self.rows, np.nan)

    def column(self, name: str) -> Any:
        """A Narwhals series, or a NumPy array where that serves better."""
        if not self.named:
            return self._data[:, self._keys[name]]
        series = self._data.get_column(self._keys[name])
        dtype = getattr(series.to_native(), "dtype", None)
        # Narwhals guesses the type of pandas objects from the first rows alone, and is slower than
        # NumPy on plain numbers.
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biufO"
        if is_plain or series.dtype in (nw.Object, nw.Unknown):
            return np.asarray(series.to_native())
        return np.array(series.to_list(), dtype=object) if series.dtype == nw.Time else series


def _column_names(X: Any) -> list[Any]:
    if hasattr(X, "collect_schema"):  # Polars keeps names unique itself
        return []
    return list(getattr(X, "column_names", getattr(X, "columns", [])))


def _as_matrix(X: Any) -> np.ndarray:
    try:
        matrix = np.asarray(X)
    except ValueError:
        raise ValueError("X must be a table with rows of one length.") from None
    # A list that mixes numbers and text would otherwise become all text.
    if matrix.dtype.kind in "US" and not isinstance(X, np.ndarray):
        matrix = np.asarray(X, dtype=object)
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has shape {matrix.shape}. Reshape your "
            "data: X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    return matrix


def _origins(sample: np.ndarray) -> np.ndarray:
    finite = np.isfinite(sample)
    low = sample.min(axis=0, where=finite, initial=np.inf)
    high = sample.max(axis=0, where=finite, initial=-np.inf)
    return np.where((high > low) & (np.abs(low) > 64 * (high - low)), low, 0.0)


def _fit_column(name: str, values: Any) -> Column:
    kind = _kind(name, values)
    if kind is None:
        return Column(name, "category")
    if kind == "category":
        levels, codes = _levels(values)
        counts: Counter[str] = Counter()
        for level, count in zip(levels, np.bincount(codes, minlength=len(levels)), strict=True):
            counts[level] += count
        # A level seen once can teach nothing, and identifiers would fill the model file.
        kept = sorted((-n, level) for level, n in counts.items() if n > 1 and level is not None)
        return Column(name, kind, levels=tuple(level for _, level in kept[:MAX_LEVELS]))
    numeric = _days(values) if kind == "date" else _numbers(values)
    return Column(name, kind, float(_origins(numeric[:, None])[0]))


def _encode(column: Column, values: Any) -> np.ndarray:
    taught_nothing = column.kind == "category" and not column.levels
    if taught_nothing or (kind := _kind(column.name, values)) is None:
        return np.full((1, 1), np.nan)
    if column.kind == "category" and kind != "date":
        levels, codes = _levels(values)
        known = {level: code for code, level in enumerate(column.levels)}
        return np.array([known.get(level, np.nan) for level in levels], np.float32)[codes, None]
    if kind != column.kind:
        raise ValueError(
            f"Column {column.name!r} held {column.kind} values when the model was fitted, but "
            f"now holds {'text' if kind == 'category' else kind} values."
        )
    if kind == "number":
        return (_numbers(values) - column.origin)[:, None]
    days = _days(values)
    whole = np.floor(np.nan_to_num(days)).astype("datetime64[D]")
    weekday, month = (whole.astype(int) + 3) % 7, whole.astype("datetime64[M]").astype(int) % 12
    return np.stack([days - column.origin, weekday + 0 * days, month + 0 * days, days % 1 * 24], 1)


def _kind(name: str, values: Any) -> Kind | None:
    """What a column holds; None if it holds only gaps."""
    if isinstance(values, nw.Series):
        dtype = values.dtype
        if values.null_count() == len(values):
            return None
        if dtype.is_numeric() or dtype in (nw.Boolean, nw.Duration):
            return "number"
        if dtype in (nw.Date, nw.Datetime):
            return "date"
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            return "category"
        raise TypeError(f"Column {name!r} has the type {dtype}, which cannot be a feature.")
    if values.dtype.kind == "f" and np.isnan(values).all():
        return None
    if values.dtype.kind in "UST":
        return "category"
    if values.dtype.kind in "biufmM":
        return "date" if values.dtype.kind == "M" else "number"
    kinds: set[Kind] = set()
    for cell_type in set(map(type, values)) - {type(None)}:
        # Gaps come in many types: NaN is a float, and the NaT of pandas is a datetime.
        if all(cell is np.nan or is_gap(cell) for cell in values if type(cell) is cell_type):
            continue
        fitting = {kind for kind, types in CELL_KINDS.items() if issubclass(cell_type, types)}
        if not fitting:
            raise TypeError(
                f"Column {name!r} holds a {cell_type.__name__}, but each argument must be a "
                "string, a date or a number."
            )
        kinds |= fitting
    if len(kinds) > 1:
        raise ValueError(
            f"Column {name!r} mixes {' and '.join(sorted(kinds))} values; keep one type."
        )
    return kinds.pop() if kinds else None


def _numbers(values: Any) -> np.ndarray:
    if isinstance(values, nw.Series):
        if values.dtype == nw.Duration:
            values = values.to_numpy()
        else:
            return np.asarray(values.cast(nw.Float64).to_numpy(), dtype=np.float64)
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    if values.dtype.kind == "O":
        return np.array([_number(cell) for cell in values], dtype=np.float64)
    return values.astype(np.float64, copy=False)


def _number(cell: Any) -> Any:
    """Durations and times of day are in seconds."""
    if isinstance(cell, float | int):
        return cell
    if isinstance(cell, datetime.time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return np.timedelta64(cell) / np.timedelta64(1, "s")
    return np.nan if is_gap(cell) else cell


def _days(values: Any) -> np.ndarray:
    """Days since 1970, in UTC where the column has a time zone."""
    if isinstance(values, nw.Series):
        if getattr(values.dtype, "time_zone", None):
            values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        values = values.to_numpy()
    if values.dtype.kind == "O":
        values = np.array([_in_utc(cell) for cell in values], dtype=object)
    return (values.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _in_utc(cell: Any) -> Any:
    if getattr(cell, "tzinfo", None):
        return cell.astimezone(datetime.UTC).replace(tzinfo=None)
    return None if is_gap(cell) else cell


def _levels(values: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct cells as text (None for a gap), and each row's index among them."""
    native = values.to_native() if isinstance(values, nw.Series) else values
    if hasattr(native, "factorize"):  # pandas
        codes, distinct = native.factorize(use_na_sentinel=False)
        return [_text(cell) for cell in distinct], codes
    if (
        isinstance(values, nw.Series)
        and not values.dtype.is_numeric()
        and values.dtype != nw.Boolean
    ):
        text = values.cast(nw.String)
        distinct = text.drop_nulls().unique().to_list()
        codes = text.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int64)
        return [*distinct, None], codes.fill_null(len(distinct)).to_numpy()
    cells = values.to_list() if isinstance(values, nw.Series) else values.tolist()
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return list(map(_text, places)), np.fromiter(map(places.get, cells), np.intp, len(cells))


def _text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell
    if is_gap(cell):
        return None
    # A gap turns a column of whole numbers into floats; 3.0 is still the level 3.
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
