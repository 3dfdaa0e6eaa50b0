"""Where the rows' context comes from: arrays that are passed, or columns of the table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossfit.features import Features, Table
from lossfit.heads import context as contexts
from lossfit.heads.context import CENSORED, EXPOSURE

Columns = dict[str, str | None]  # for each entry of the context, its column if it has one


def given(**sources: Any) -> dict[str, Any]:
    return {name: source for name, source in sources.items() if source is not None}


def columns_of(sources: Mapping[str, Any]) -> Columns:
    return {name: source if isinstance(source, str) else None for name, source in sources.items()}


def features_of(table: Table, columns: Columns) -> Table:
    """The mean must stay in proportion to the exposure, and censoring is not known beforehand."""
    left_out = {columns.get(name) for name in (CENSORED, EXPOSURE)} - {None}
    if left_out and not table.named:
        raise ValueError("X has no column names, so pass censored and exposure as arrays.")
    return table.without(left_out) if left_out else table


def read(
    table: Table,
    sources: Mapping[str, Any],
    counted: np.ndarray | None = None,
    features: Features | None = None,
) -> dict[str, np.ndarray]:
    """Each source is an array, one value for all rows, or a column's name."""
    counted = np.ones(table.rows, bool) if counted is None else counted
    context = {}
    for name, source in sources.items():
        if source is None:
            per_unit = ", or exposure=1 for a rate" if name == EXPOSURE else ""
            raise ValueError(
                f"The model was fitted with {name}: give these rows' {name}{per_unit}."
            )
        if isinstance(source, str):
            source = table.numbers(_found(table, source, features))
        context[name] = contexts.as_column(name, source, counted)
    return context


def _found(table: Table, column: str, features: Features | None) -> str:
    by_name = features.sources(table) if features else {}
    if column not in by_name and column not in table.names:
        raise ValueError(f"X has no column {column!r}, which the model needs beside its features.")
    return by_name.get(column, column)
