"""From the text of a CSV or TSV file to a table."""

import re
import reprlib

import polars as pl

from lossfit.tables.layout import ends_with_total, find_header, is_units_row
from lossfit.tables.numbers import Marks, find_marks
from lossfit.tables.records import (
    SAMPLE_LINES,
    as_lists,
    find_separator,
    split_grid,
    split_records,
    tidy,
    usual_width,
)
from lossfit.tables.table import Table

SEPARATOR_LINE = re.compile(r'"?sep=([\t -~])"?[\t,; ]*(?=\n)', re.IGNORECASE)
WIDTH = pl.col("cells").list.len()


def read_delimited(text: str, source: str, notes: list[str], keep_empty_rows: bool) -> Table:
    """Find the table in `text`, adding to `notes` whatever was left out."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if declared := SEPARATOR_LINE.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = find_separator(text)
        if table := _read_clean(text, separator, source, notes):
            return table
    records = split_records(text.removesuffix("\n"), separator)
    return read_records(records, separator, source, notes, keep_empty_rows)


def read_records(
    records: pl.DataFrame,
    separator: str,
    source: str,
    notes: list[str],
    keep_empty_rows: bool,
    marks: Marks | None = None,
    unit: str = "line",
) -> Table:
    """Find the table among records like those of `split_records`. Messages count in `unit`s."""

    def skip(records: pl.DataFrame, unwanted: pl.Expr, what: str) -> pl.DataFrame:
        lines = records.select(pl.col("line").filter(unwanted))["line"]
        if lines.is_empty():
            return records
        count, place = len(lines), f"{unit} {lines[0]} of {source}"
        notes.append(
            f"Skipped {count} {what}s from {place}."
            if count > 1
            else f"Skipped the {what} on {place}."
        )
        return records.filter(~unwanted)

    # In a sheet, a row with no values is as wide as any other.
    blank = (records["text"].str.strip_chars() == "") & (
        (records["cells"].list.len() == 1) | (unit == "line")
    )
    blank_lines = records["line"].filter(blank)
    if blank.any():
        records = records.filter(~blank)
    # A spreadsheet saves its blank rows as bare separators.
    bare = pl.col("text").str.contains(rf'^(?:\s|""|\x{ord(separator):02x})*$') & (WIDTH > 1)
    empty_lines = records.filter(bare & keep_empty_rows)["line"]
    records = records.filter(~bare) if keep_empty_rows else skip(records, bare, "empty row")
    if records.is_empty():
        raise ValueError(f"{source} is empty. It needs a row of column names and rows of data.")

    rows = as_lists(records.head(SAMPLE_LINES))
    start = find_header(rows)
    header, rows = rows[start], rows[start + 1 :]
    if keep_empty_rows and len(header) == 1:  # with no separators, an empty row is a blank line
        empty_lines = blank_lines
    empty_lines = empty_lines.filter(empty_lines > records["line"][start])
    records = skip(records, pl.col("line") < records["line"][start], "title row").slice(1)
    if len(header) > 1:
        comment = pl.col("text").str.contains("^(?:#|```)") & (len(header) > WIDTH)
        records = skip(
            records, comment & ((WIDTH == 1) | pl.col("text").str.starts_with("# ")), "comment line"
        )
    if records.height > 1 and is_units_row(as_lists(records.head(1))[0], rows[1:]):
        records = skip(records, pl.col("line") == records["line"][0], "units row")
    if records.is_empty() and empty_lines.is_empty():
        raise ValueError(f"{source} has no rows of data below its column names.")
    _check_widths(records, header, usual_width([len(row) for row in rows]), source)

    cells = [
        pl.col("cells").list.get(i, null_on_oob=True).alias(str(i)) for i in range(len(header))
    ]
    frame = tidy(records.select(cells), quoted=records["text"].str.contains('"').any())
    marks = marks or find_marks([cell for row in rows for cell in row], separator)
    if frame.height and ends_with_total(frame.get_columns(), marks):
        records = skip(records, pl.col("line") == records["line"][-1], "total row")
        frame = frame.head(-1)
    lines = pl.concat([records["line"], empty_lines])
    if len(empty_lines):
        notes.append(
            f"Kept the empty rows of {source}, with every value missing: {len(empty_lines):,} in "
            f"all, from {unit} {empty_lines[0]}."
        )
        frame = pl.concat([frame, frame.clear(len(empty_lines))])[lines.arg_sort()]
    return Table(source, header, frame.get_columns(), lines.sort(), marks, notes, unit=unit)


def _read_clean(text: str, separator: str, source: str, notes: list[str]) -> Table | None:
    """The fast path, for a header and rows with nothing to skip."""
    grid = split_grid(text, separator)
    if grid is None or grid.height < 2 or grid.width < 2:
        return None
    has_empty_row = grid.select(pl.all_horizontal(pl.all().is_null()).any()).item()
    rows = [[(cell or "").strip() for cell in row] for row in grid.head(SAMPLE_LINES).rows()]
    if has_empty_row or find_header(rows) or is_units_row(rows[1], rows[2:]):
        return None
    columns = grid.slice(1).get_columns()
    marks = find_marks([cell for row in rows[1:] for cell in row], separator)
    if ends_with_total(columns, marks):
        return None
    lines = pl.int_range(2, grid.height + 1, eager=True)
    return Table(source, rows[0], columns, lines, marks, notes)


def _check_widths(records: pl.DataFrame, header: list[str], usual: int, source: str) -> None:
    """Refuse ragged rows, since nothing shows which of their values have moved."""
    named = max((i + 1 for i, name in enumerate(header) if name), default=0)
    ragged = records.filter(~WIDTH.is_in([named, len(header)]))
    if usual > len(header):
        # Some exports end every row but the header with a separator.
        surplus = pl.col("cells").list.slice(len(header)).list.join("")
        ragged = ragged.filter((usual != WIDTH) | surplus.str.contains(r'[^\s"]'))
    if ragged.is_empty():
        return
    row = ragged.row(0, named=True)
    width = len(row["cells"])
    if width > len(header):
        fix = (
            "Put double quotes around any value that contains the separator, or name every column."
        )
    else:
        fix = "Give the row a cell for each column, empty if unknown, or delete it."
    excerpt = reprlib.Repr()
    excerpt.maxstring = 80
    raise ValueError(
        f"{source}, line {row['line']}: the header has {len(header)} cells but this row has "
        f"{width}: {excerpt.repr(row['text'])}. {fix}"
    )
