"""What a column holds, and its cells as numbers, days or levels."""

import datetime
import decimal
import numbers
from typing import Any, Literal

import narwhals as nw
import numpy as np

from lossfit.heads.labels import is_gap

Kind = Literal["number", "category", "date"]
CELL_KINDS: dict[Kind, Any] = {
    "category": str,
    "date": (datetime.date, np.datetime64),
    "number": (numbers.Real, decimal.Decimal, np.bool_, datetime.timedelta, datetime.time),
}


def kind_of(name: str, values: Any) -> Kind | None:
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


def as_numbers(values: Any) -> np.ndarray:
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


def as_days(values: Any) -> np.ndarray:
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


def as_levels(values: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct cells as text (None for a gap), and each row's index among them."""
    native = values.to_native() if isinstance(values, nw.Series) else values
    if hasattr(native, "factorize"):  # pandas
        codes, distinct = native.factorize(use_na_sentinel=False)
        return [as_text(cell) for cell in distinct], codes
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
    return list(map(as_text, places)), np.fromiter(map(places.get, cells), np.intp, len(cells))


def as_text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell
    if is_gap(cell):
        return None
    # A gap turns a column of whole numbers into floats; 3.0 is still the level 3.
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
