"""Data frames, arrays and dictionaries, as named columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from lossfit.features.cells import as_numbers, kind_of

MAX_COLUMNS = 100_000


class Table:
    """A data frame or array, as named columns."""

    def __init__(self, X: Any) -> None:
        frame = None if type(X) is np.ndarray else _as_frame(X)
        self.named = frame is not None
        self._data: Any = _as_matrix(X) if frame is None else frame
        self.rows, self.width = self._data.shape
        self.matrix = self._data if not self.named and self._data.dtype.kind in "biuf" else None
        if not 0 < self.width <= MAX_COLUMNS:
            raise ValueError(
                f"Found {self.width} feature(s) (shape=({self.rows}, {self.width})) while a "
                f"minimum of 1 is required. At most {MAX_COLUMNS:,} are taken."
            )

    @cached_property
    def names(self) -> list[str]:
        return list(self._keys)

    @cached_property
    def _keys(self) -> dict[str, Any]:
        if self.named:
            return {str(key): key for key in self._data.columns}
        return {f"x{place}": place for place in range(self.width)}

    def only_row(self) -> Mapping[str, Any]:
        """The cells of a table of one row, by name."""
        if not self.named:
            cells = self._data[0]
        elif self._data.implementation.is_pandas():  # its own rows would take one common type
            cells = self._data.to_native().to_numpy(object)[0]
        else:
            cells = self._data.rows()[0]
        return dict(zip(self.names, cells, strict=True))

    def filter(self, rows: np.ndarray) -> Table:
        """The rows of a mask."""
        return Table(
            self._data[np.flatnonzero(rows)].to_native() if self.named else self._data[rows]
        )

    def without(self, names: set[Any]) -> Table:
        kept = [place for place, name in enumerate(self.names) if name not in names]
        return Table(self._data[:, kept].to_native())

    def numbers(self, name: str) -> np.ndarray:
        """A column in float64, with NaN for gaps."""
        values = self.column(name)
        if (kind := kind_of(name, values)) not in ("number", None):
            raise ValueError(f"Column {name!r} must hold numbers, but holds {kind} values.")
        return as_numbers(values) if kind else np.full(self.rows, np.nan)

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


class _Records(Table):
    """Rows as dictionaries. They serve for predictions only."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        first = records[0]
        for place, record in enumerate(records[1:], start=1):
            if not isinstance(record, Mapping):
                raise TypeError(f"Row 0 of X is a dictionary, but row {place} is not.")
            if record.keys() != first.keys():
                raise ValueError(
                    f"Only one of rows 0 and {place} of X has the key "
                    f"{min(map(repr, record.keys() ^ first.keys()))}. Give None for a gap."
                )
        self._data, self._keys = records, {str(key): key for key in first}
        self.named, self.matrix, self.rows, self.width = True, None, len(records), len(first)

    def only_row(self) -> Mapping[str, Any]:
        return dict(zip(self._keys, self._data[0].values(), strict=True))

    def column(self, name: str) -> np.ndarray:
        key = self._keys[name]
        return np.fromiter((record[key] for record in self._data), object, self.rows)


def as_table(X: Any, named: bool) -> Table:
    """For a model with `named` columns, one dictionary is a row, and a list of them is a table."""
    records = [X] if isinstance(X, dict) else X
    if not (isinstance(records, list) and records and isinstance(records[0], dict)):
        return Table(X)
    if not named:
        raise ValueError("The model was fitted on columns with no names, so X must be an array.")
    return _Records(records)


def _as_frame(X: Any) -> Any:
    """A Narwhals frame, or None if X is of no data frame library."""
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported; pass X.toarray().")
    if not hasattr(type(X), "collect_schema"):  # Polars keeps names unique itself
        names = Counter(map(str, getattr(X, "column_names", getattr(X, "columns", []))))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"X has more than one column named {repeated[0]!r}.")
    if type(X).__name__ == "RecordBatch":  # of Arrow; Narwhals takes only its tables
        X = nw.dependencies.get_pyarrow().table(X)
    frame = nw.from_native(X, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return frame if isinstance(frame, nw.DataFrame) else None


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
