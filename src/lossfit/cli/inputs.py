"""From a file and the command line's options to the columns that are fitted or scored."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from lossfit import heads, metrics
from lossfit.cli.terminal import note
from lossfit.tables import Kind, Table, files_named, read_table

if TYPE_CHECKING:
    from lossfit import Regressor

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Training:
    X: pl.DataFrame
    y: pl.Series
    keywords: dict[str, Any]  # sample_weight, time and groups; censored and exposure by name
    duration: str | None  # as the header spells it


@dataclass(frozen=True)
class Predictions:
    target: str
    y: np.ndarray
    columns: dict[str, np.ndarray]
    weight: np.ndarray | None
    groups: np.ndarray | None
    exposure: np.ndarray | None
    horizon: float  # where `y` is capped, if some labels are censored


def comma_list(values: list[str] | None, table: Table | None = None) -> list[str]:
    """The entries of an option that may be repeated, or hold commas outside a column's name."""
    pieces = (
        [value] if "," in value and table and value in table.columns else value.split(",")
        for value in values or []
    )
    return [piece.strip() for some in pieces for piece in some if piece.strip()]


def refuse_overwriting(output: Path | None, *inputs: Path) -> None:
    if output is None:
        return
    if output.is_dir():
        raise ValueError(f"{output} is a folder; give a file's name.")
    if not output.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    files = (file for given in inputs for file in files_named(given) if file.exists())
    if output.is_file() and any(map(output.samefile, files)):
        raise ValueError(f"{output} is also an input, and would be overwritten. Give another name.")


def chosen_head(
    name: str,
    options: list[str] | None,
    period: float | None,
    order: list[str],
    duration: str | None = None,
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
    if duration is not None:
        if name not in ("auto", "watch_time"):
            raise ValueError(f"The head {name} cannot take --duration; leave out --head.")
        if order or period is not None:
            raise ValueError("--duration is for watch times, not for categories or angles.")
        name, settings["duration"] = "watch_time", duration
    elif name == "watch_time" and "duration" not in settings:
        raise ValueError("The head watch_time needs --duration, the column of video lengths.")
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
    censored: str | None = None,
    exposure: str | None = None,
    duration: str | None = None,
) -> Training:
    table = read_table(file)
    target = table.find(target)
    y = read_labels(table, target, ordered)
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
    given = {"--target": target, "--censored": censored, "--exposure": exposure}
    _refuse_sharing(table, given | {"--duration": duration})
    if None not in (weight, exposure) and table.find(str(weight)) == table.find(str(exposure)):
        note("--exposure already counts longer rows for more, so --weight counts them twice.")
    context: dict[str, pl.Series] = {}
    if censored is not None:
        context["censored"] = read_censored(table, table.find(censored), y.is_not_null())
    if exposure is not None:
        context["exposure"] = read_exposure(table, table.find(exposure), y.is_not_null())
    unused = [target, weight, group, censored, exposure, *comma_list(ignore, table)]
    left_out = {table.find(name) for name in unused if name}
    if duration is not None and (duration := table.find(duration)) in left_out:
        raise ValueError(f"{duration!r} is the duration, which must stay among the features.")
    X = pl.DataFrame(
        [
            table.column(name, "number" if name == duration else None)
            for name in table.columns
            if name not in left_out
        ]
    )
    if not X.width:
        raise ValueError(f"{table.source} has no columns left to predict {target!r} from.")
    used = labelled(table, target, y)
    arguments: dict[str, Any] = {name: column.filter(used) for name, column in keywords.items()}
    arguments |= {entry: column.name for entry, column in context.items()}
    X = X.hstack(list(context.values()))
    return Training(X.filter(used), y.filter(used), arguments, duration)


def model_inputs(
    table: Table,
    model: Regressor,
    exposure: str | None = None,
    used: pl.Series | None = None,
    others: Collection[str] = (),
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """The model's features, and the keywords that it needs beside them to predict.

    `exposure` names a column in place of the one that the model remembers. It must be filled in on
    the `used` rows, by default all. `others` are columns that are known to be no features.
    """
    keywords: dict[str, pl.Series] = {}
    if "exposure" in model.context_columns_:
        remembered = model.context_columns_["exposure"]
        try:
            exposure = table.find(exposure or remembered or "exposure")
        except ValueError as error:
            advice = "The model needs each row's exposure: name its column with --exposure."
            raise ValueError(f"{error} {advice}") from None
        keywords["exposure"] = read_exposure(table, exposure, used)
    elif exposure is not None:
        raise ValueError("The model was fitted with no exposure, so it cannot take --exposure.")
    columns = model.features_.columns
    if model.features_.named:
        names = [column.name for column in columns]
    elif len(names := [n for n in table.columns if n not in (exposure, *others)]) != len(columns):
        raise ValueError(
            f"The model was fitted on {len(columns)} columns with no names, so {table.source} must "
            f"have just those, in order; it has {len(names)}."
        )
    X = pl.DataFrame([table.column(n, c.kind) for n, c in zip(names, columns, strict=True)])
    return X, keywords


def read_labels(table: Table, name: str, ordered: bool) -> pl.Series:
    return _categories(table, name) if ordered else _target(table, name)


def read_censored(table: Table, name: str, used: pl.Series | None = None) -> pl.Series:
    """Booleans, which must be filled in on the `used` rows, by default all."""
    text = table.verbatim(name).cast(pl.String).str.strip_chars().str.to_lowercase()
    marks = text.str.replace(r"[.,]0+$", "").replace_strict(
        _FLAGS, default=None, return_dtype=pl.Boolean
    )
    faulty = marks.is_null() if used is None else marks.is_null() & used
    if faulty.any():
        found = table.verbatim(name).filter(faulty)[0]
        fault = "empty" if found in (None, "") else repr(found)
        _refuse_rows(table, name, faulty, f"{fault}, but must be true/false, yes/no or 1/0")
    return marks.fill_null(False)


def read_exposure(table: Table, name: str, used: pl.Series | None = None) -> pl.Series:
    """Numbers, which must be positive on the `used` rows, by default all."""
    size = _as_floats(table.column(name, "number"))
    for fault, faulty in [
        ("empty", size.is_null()),
        ("not a positive number, as an exposure must be", (size <= 0) | size.is_infinite()),
    ]:
        _refuse_rows(table, name, faulty if used is None else faulty & used, fault)
    return size


def read_predictions(
    file: Path,
    target: str,
    predictions: list[str],
    weight: str | None,
    group: str | None,
    censored: str | None = None,
    exposure: str | None = None,
) -> Predictions:
    """The rows that have a label and some weight. All models are scored on all of them.

    Censored labels are capped and weighted, as by `metrics.capped`.
    """
    table = read_table(file)
    target = table.find(target)
    names = list(dict.fromkeys(map(table.find, comma_list(predictions, table))))
    if not names:
        raise ValueError("--prediction needs the name of a column.")
    if target in [
        table.find(name) for name in [*names, weight, group, censored, exposure] if name is not None
    ]:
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
    labelled(table, target, y)
    labels, horizon = filled(target, y), math.inf
    sizes = None if exposure is None else filled(exposure, read_exposure(table, exposure, used))
    if censored is not None:
        marks = filled(censored, read_censored(table, censored, used))
        labels, weights, horizon = metrics.capped(labels, marks, weights)
        known = weights > 0
        if horizon <= labels[known].min():
            raise ValueError(
                f"Too many labels are censored to score: none is known to end below {horizon:g}, "
                "and few were followed further."
            )
        labels, weights = labels[known], weights[known]
        groups, sizes = (None if x is None else x[known] for x in (groups, sizes))
        columns = {name: values[known] for name, values in columns.items()}
    return Predictions(target, labels, columns, weights, groups, sizes, horizon)


def _refuse_sharing(table: Table, roles: dict[str, str | None]) -> None:
    taken: dict[str, str] = {}
    for flag, name in roles.items():
        if name is not None and (first := taken.setdefault(table.find(name), flag)) != flag:
            raise ValueError(f"{first} and {flag} both name {table.find(name)!r}.")


def _refuse_rows(table: Table, name: str, faulty: pl.Series, fault: str) -> None:
    if len(rows := faulty.arg_true()):
        raise ValueError(
            f"{table.source}, {table.place(rows[0])}: column {table.find(name)!r} is {fault} "
            f"({len(rows):,} such rows). Correct it, or drop those rows."
        )


def labelled(table: Table, target: str, y: pl.Series) -> pl.Series:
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
