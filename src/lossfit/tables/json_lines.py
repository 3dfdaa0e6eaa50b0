"""From JSON Lines to a table. Its cells stay text, since JSON has no dates and mixes its types."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from lossfit.tables.numbers import Marks, settle_points
from lossfit.tables.table import Table

COMMENT = ("#", "//", "```")
OPENING = re.compile(r'(?:\s*+(?:#|//|```)[^\r\n]*+)*+\s*+(?P<array>\[\s*)?\{\s*["}]')
# Polars' reader refuses the NaN that Python writes, and cannot name the line of a fault.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def read_json_lines(text: str, source: str, notes: list[str]) -> Table:
    """Read one object from each line. A key that a line lacks is a missing value."""
    if (opening := OPENING.match(text)) and opening["array"]:
        raise ValueError(
            f"{source} is a JSON array. Write one object on each line, or save as CSV."
        )
    rows, lines = [], []
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if not line.strip() or line.lstrip().startswith(COMMENT):
            continue
        try:
            rows.append(_row(line))
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"{source}, line {number}: not one whole JSON object "
                f"({getattr(error, 'msg', error)}). Write one object on each line, or save as CSV."
            ) from None
        lines.append(number)
    header = list(dict.fromkeys(name for row in rows for name in row))
    if not header:
        raise ValueError(f"{source} has no columns: its objects are all empty.")
    try:
        cells = [pl.Series([row.get(name) for row in rows], dtype=pl.String) for name in header]
    except UnicodeError:
        raise ValueError(f"{source} has a \\u escape for half a character. Remove it.") from None
    return Table(source, header, list(map(settle_points, cells)), pl.Series(lines), Marks(), notes)


def _row(line: str) -> dict[str, str]:
    if not isinstance(record := DECODER.decode(line), dict):
        raise ValueError("it does not start with a brace")
    return dict(_cells(record, ""))


def _cells(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        elif isinstance(value, bool | list):
            yield prefix + key, json.dumps(value, ensure_ascii=False)
        else:
            yield prefix + key, value or None
