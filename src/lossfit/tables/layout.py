"""Telling the header and the data from the titles and units that people put around them."""

import re

from lossfit.tables.numbers import MISSING
from lossfit.tables.records import usual_width

Row = list[str]

# Loose on purpose: it covers numbers, amounts and most dates.
VALUE = re.compile(r"[-−+($€£ ]*[.,]?\d[-\d.,:/%)$€£'\seETZ+]*|\d\d?\W\w{3,9}\W\d+")
NOT_A_UNIT = re.compile(r"[^\[(]*\b\d|\(\W?[\d.,]+\)|(true|false|inf)$", re.IGNORECASE)
BRACKETED = re.compile(r"\(.*\)|\[.*\]")


def find_header(rows: list[Row]) -> int:
    """Return the position of the column names among the first rows, none of which is blank."""
    width = usual_width([len(row) for row in rows])
    fullest = max((_filled(row) for row in rows if len(row) == width), default=1)
    for position, row in enumerate(rows[:-1]):
        if position and len(rows[position - 1]) == 1 and all(map(VALUE.fullmatch, row)):
            return position - 1  # not a title but the name of a column with unquoted commas
        below, further = rows[position + 1], rows[position + 2 : position + 12]
        names_below = not _has_values(below) and any(map(_has_values, further))
        # Data frames are saved with no name over their index.
        sparse = 2 * _filled(row) <= fullest and not (len(row) == width > 1 and all(row[1:]))
        comment = row[0].startswith(("#", "```")) and (names_below or below[0].startswith("#"))
        detail = row[0].endswith(":") and _filled(row) <= 2
        if not (sparse or comment or detail or (names_below and _filled(below) > _filled(row))):
            return position
        if names_below and _filled(row) == fullest and not (comment or detail):
            return position
    return 0 if _has_values(rows[-1]) else len(rows) - 1


def is_units_row(row: Row, below: list[Row]) -> bool:
    """Whether `row` has labels over the columns of numbers, and no data over the others."""
    labelled = False
    for position, cell in enumerate(row):
        if not cell:
            continue
        cells = [other[position] for other in below if position < len(other) and other[position]]
        numeric = 2 * sum(bool(VALUE.fullmatch(other)) for other in cells) > len(cells)
        if numeric and (NOT_A_UNIT.match(cell) or cell.lower() in MISSING - {"-"}):
            return False
        if not numeric and (cell in cells or not (cell == "-" or BRACKETED.fullmatch(cell))):
            return False
        labelled |= numeric
    return labelled


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _has_values(row: Row) -> bool:
    return any(VALUE.fullmatch(cell) or cell.lower() in MISSING - {""} for cell in row)
