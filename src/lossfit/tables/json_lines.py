"""From JSON Lines to batches. The cells stay text, since JSON has no dates and mixes its types."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from lossfit.tables.batch import CELLS, Batch, check_width
from lossfit.tables.numbers import Marks

COMMENT = ("#", "//", "```")
OPENING = re.compile(r'(?:\s*+(?:#|//|```)[^\r\n]*+)*+\s*+(?P<array>\[\s*)?\{\s*["}]')
# Polars' reader refuses the NaN that Python writes, and cannot name the line of a fault.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
PLAIN = {str, type(None)}


def read_json_lines(pieces: Iterable[str], source: str) -> Iterator[Batch]:
    """Read one object from each line. A key that a line lacks is a missing value."""
    # A column with no name gives a batch its height even if all its objects are empty.
    header, number = {"": None}, 0
    for piece in pieces:
        rows: dict[int, dict[str, str]] = {}
        for line in piece.removesuffix("\n").split("\n"):
            number += 1
            if (start := line.lstrip()) and not start.startswith(COMMENT):
                rows[number] = row = _row(line, source, number)
                if not row.keys() <= header.keys():
                    header |= dict.fromkeys(row)
                    check_width(len(header) - 1, source)
                if len(rows) * len(header) >= CELLS:
                    yield _batch(rows, header, source)
                    rows = {}
        if rows:
            yield _batch(rows, header, source)
    if len(header) == 1:
        raise ValueError(f"{source} has no columns: its objects are all empty.")


def _batch(rows: dict[int, dict[str, str]], header: Iterable[str], source: str) -> Batch:
    try:
        cells = pl.from_dicts(list(rows.values()), dict.fromkeys(header, pl.String))
    except UnicodeError, pl.exceptions.PanicException:
        raise ValueError(f"{source} has a \\u escape for half a character. Remove it.") from None
    cells = cells.select(pl.all().replace("", None))
    marks = Marks(has_own_numbers=True)
    return Batch(source, cells, pl.Series(list(rows)), marks=marks, lacks_columns=True)


def _row(line: str, source: str, number: int) -> dict[str, str]:
    try:
        if not isinstance(record := DECODER.decode(line), dict):
            raise ValueError("it does not start with a brace")
        is_flat = set(map(type, record.values())) <= PLAIN
        return record if is_flat else dict(_cells(record, ""))
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{source}, line {number}: not one whole JSON object "
            f"({getattr(error, 'msg', error)}). Write one object on each line, or save as CSV."
        ) from None


def _cells(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        elif isinstance(value, bool | list):
            yield prefix + key, json.dumps(value, ensure_ascii=False)
        else:
            yield prefix + key, value
