"""From a file and the command line's options to the columns that are fitted or scored."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lossfit import heads
from lossfit.cli.terminal import note
from lossfit.tables import Kind, Table, read_table


@dataclass(frozen=True)
class Training:
    X: pl.DataFrame
    y: pl.Series
    keywords: dict[str, pl.Series]  # sample_weight, time and groups, where given


@dataclass(frozen=True)
class Predictions:
    target: str
    y: np.ndarray
    columns: dict[str, np.ndarray]
    weight: np.ndarray | None
    groups: np.ndarray | None


def comma_list(values: list[str] | None, table: Table | None = None) -> list[str]:
    """The entries of an option that may be repeated, or hold commas outside a column's name."""
    whole = table.columns if table else []
    pieces = ([value] if value in whole else value.split(",") for value in values or [])
    return [piece.strip() for some in pieces for piece in some if piece.strip()]


def refuse_overwriting(output: Path | None, *inputs: Path) -> None:
    if output is None:
        return
    if output.is_dir():
        raise ValueError(f"{output} is a folder; give a file's name.")
    if not output.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    if output.is_file() and any(given.exists() and output.samefile(given) for given in inputs):
        raise ValueError(f"{output} is also an input, and would be overwritten. Give another name.")


def chosen_head(
    name: str, options: list[str] | None, period: float | None, order: list[str]
) -> Any:
    settings: dict[str, Any] = {}
    for option in options or []:
        key, equals, text = option.partition("=")
        if not equals:
            raise ValueError(f"--option takes NAME=VALUE, as in n_buckets=16; got {option!r}.")
        values = [_typed(piece.strip()) for piece in text.strip("[]() ").split(",") if piece]
        settings[key.strip()] = values[0] if len(values) == 1 and "[" not in text else values
    if order and period is not None:
        raise ValueError("A target is ordered categories (--order) or an angle, not both.")
    if name == "auto":
        if settings:
            raise ValueError("--option sets an option of one head; name the head with --head.")
        if period is not None:
            return [heads.VonMises(period=period), heads.Mixture(family="von_mises", period=period)]
        if not order:
            return name
        name = "ordinal"
    for flag, key, value in [
        ("--order", "order", order or None),
        ("--angle-period", "period", period),
    ]:
        if value is not None:
            if key not in heads.get(name).options():
                raise ValueError(f"The head {name} cannot take {flag}; leave out --head.")
            settings[key] = value
    if name == "mixture" and period is not None:
        settings.setdefault("family", "von_mises")
    return heads.get(name, **settings).compact() if settings else heads.get(name).name


def read_training(
    file: Path,
    target: str,
    ordered: bool,
    weight: str | None,
    ignore: list[str] | None,
    time: str | None,
    group: str | None,
) -> Training:
    table = read_table(file)
    target = table.find(target)
    y = _categories(table, target) if ordered else _target(table, target)
    keywords: dict[str, pl.Series] = {}
    roles: list[tuple[str, str | None, Kind | None]] = [
        ("sample_weight", weight, "number"),
        ("time", time, None),
        ("groups", group, "category"),
    ]
    for keyword, name, kind in roles:
        if name is not None:
            if table.find(name) == target:
                raise ValueError(f"{target!r} is the target, and cannot also be the {keyword}.")
            keywords[keyword] = column = table.column(name, kind)
            if keyword == "time" and column.dtype in (pl.String, pl.Categorical, pl.Enum):
                keywords[keyword] = column = _dates(table, name)
            _refuse_rows(table, name, column.is_null() & y.is_not_null(), "empty")
    left_out = {
        table.find(name) for name in [target, weight, group, *comma_list(ignore, table)] if name
    }
    X = pl.DataFrame([table.column(name) for name in table.columns if name not in left_out])
    if not X.width:
        raise ValueError(f"{table.source} has no columns left to predict {target!r} from.")
    labelled = _labelled(table, target, y)
    keywords = {name: column.filter(labelled) for name, column in keywords.items()}
    return Training(X.filter(labelled), y.filter(labelled), keywords)


def read_predictions(
    file: Path, target: str, predictions: list[str], weight: str | None, group: str | None
) -> Predictions:
    """The rows that have a label and some weight. All models are scored on all of them."""
    table = read_table(file)
    target = table.find(target)
    names = list(dict.fromkeys(map(table.find, comma_list(predictions, table))))
    if not names:
        raise ValueError("--prediction needs the name of a column.")
    if target in [table.find(name) for name in [*names, weight, group] if name is not None]:
        raise ValueError(f"{target!r} is the target, and cannot also have another role.")
    y = _as_floats(table.column(target, "number"))
    used = y.is_not_null()

    def filled(name: str, column: pl.Series) -> np.ndarray:
        _refuse_rows(table, name, used & column.is_null(), "empty")
        if column.dtype.is_float():
            _refuse_rows(table, name, used & ~column.is_finite(), "not finite")
        return column.filter(used).to_numpy()

    weights = groups = None
    if weight is not None:
        amounts = _as_floats(table.column(weight, "number"))
        _refuse_rows(table, weight, used & (amounts < 0), "negative")
        if used.any() and not (used := used & amounts.ne_missing(0)).any():
            raise ValueError(f"Column {table.find(weight)!r} gives every labelled row weight 0.")
        weights = filled(weight, amounts)
    if group is not None:
        groups = filled(group, table.column(group, "category"))
    columns = {name: filled(name, _as_floats(table.column(name, "number"))) for name in names}
    _labelled(table, target, y)
    return Predictions(target, filled(target, y), columns, weights, groups)


def _refuse_rows(table: Table, name: str, faulty: pl.Series, fault: str) -> None:
    if len(rows := faulty.arg_true()):
        raise ValueError(
            f"{table.source}, {table.place(rows[0])}: column {table.find(name)!r} is {fault} "
            f"({len(rows):,} such rows). Correct it, or drop those rows."
        )


def _labelled(table: Table, target: str, y: pl.Series) -> pl.Series:
    """Mark the rows that have a target, and tell the user all that was left out."""
    for remark in table.notes:
        note(remark)
    if not y.count():
        raise ValueError(f"Column {target!r} of {table.source} is empty.")
    if y.has_nulls():
        note(f"Dropped {y.null_count():,} of {len(y):,} rows, which have no {target!r}.")
    return y.is_not_null()


def _as_floats(column: pl.Series) -> pl.Series:
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise ValueError(
            f"Column {column.name!r} has the type {column.dtype}, but must be numbers."
        )
    return column.cast(pl.Float64).fill_nan(None)


def _target(table: Table, name: str) -> pl.Series:
    try:
        y = table.column(name, "number")
    except ValueError as error:
        if table.column(name).dtype != pl.String:
            raise
        raise ValueError(f"{error} For ordered categories, give --order low,mid,high.") from None
    if y.dtype in (pl.Categorical, pl.Enum):
        raise ValueError(
            f"Column {name!r} holds categories; give their --order, as in low,mid,high."
        )
    return _as_floats(y)


def _dates(table: Table, name: str) -> pl.Series:
    """Parquet files often hold dates as text."""
    if (column := table.column(name, "date")).dtype != pl.Datetime:
        raise ValueError(f"Column {name!r} holds categories, but --time needs dates or numbers.")
    return column


def _categories(table: Table, name: str) -> pl.Series:
    y = table.column(name, "category")
    text = y.fill_nan(None).cast(pl.String).str.strip_suffix(".0") if y.dtype.is_float() else y
    return text.cast(pl.String)


def _typed(text: str) -> Any:
    try:
        return json.loads({"none": "null"}.get(text.lower(), text.lower()))
    except ValueError:
        return text
