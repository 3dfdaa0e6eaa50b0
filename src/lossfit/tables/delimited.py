"""From the text of a CSV or TSV file to batches of rows."""

import itertools
import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from lossfit.tables.batch import Batch, Notes, check_width
from lossfit.tables.layout import Row, find_header, is_units_row
from lossfit.tables.numbers import Marks, find_marks
from lossfit.tables.records import (
    SAMPLE_LINES,
    as_lists,
    find_separator,
    split_grid,
    split_records,
    tidy,
    usual_width,
    whole_records,
)

SEPARATOR_LINE = re.compile(r'"?sep=([\t -~])"?[\t,; ]*(?=\n)', re.IGNORECASE)
WIDTH = pl.col("cells").list.len()


def read_delimited(
    pieces: Iterator[str], source: str, notes: Notes, keep_empty_rows: bool
) -> Iterator[Batch]:
    """Find the table in pieces of text, adding to `notes` whatever was left out."""
    first = next(pieces)
    if declared := SEPARATOR_LINE.match(first):
        separator, first = declared[1], first[declared.end() :]
    else:
        separator = find_separator(first)
    sheet = Sheet(source, separator, notes, keep_empty_rows)
    for text, line in whole_records(itertools.chain([first], pieces), separator, source):
        if batch := sheet.from_grid(text, line):
            yield batch
        else:
            yield from sheet.from_records(split_records(text.removesuffix("\n"), separator, line))
    sheet.require_rows()


@dataclass
class Sheet:
    """Finds a table among records. The first of them settle its header and its marks."""

    source: str
    separator: str
    notes: Notes
    keep_empty_rows: bool
    marks: Marks | None = None
    unit: str = "line"  # what messages count in
    header: Row = field(default_factory=list)
    usual_width: int = 1
    has_rows: bool = False

    def from_grid(self, text: str, line: int) -> Batch | None:
        """The fast path, for rows with nothing to skip."""
        if not self.header:
            check_width(text.partition("\n")[0].count(self.separator) + 1, self.source)
        grid = split_grid(text, self.separator)
        if grid is None or grid.width < 2 or len(self.header) not in (0, grid.width):
            return None
        if grid.select(pl.all_horizontal(pl.all().is_null()).any()).item():
            return None
        if not self.header:
            rows = [[(c or "").strip() for c in row] for row in grid.head(SAMPLE_LINES).rows()]
            if len(rows) < 2 or find_header(rows) or is_units_row(rows[1], rows[2:]):
                return None
            self._settle(rows[0], rows[1:])
            grid, line = grid.slice(1), line + 1
        grid.columns = list(map(str, range(grid.width)))
        return self._batch(grid, pl.int_range(line, line + grid.height, eager=True))

    def from_records(self, records: pl.DataFrame) -> Iterator[Batch]:
        """A batch from records like those of `split_records`, if any of them is a row."""
        # In a workbook, a row with no values is as wide as any other.
        blank = (records["text"].str.strip_chars() == "") & (
            (records["cells"].list.len() == 1) | (self.unit == "line")
        )
        blank_lines = records["line"].filter(blank)
        if blank.any():
            records = records.filter(~blank)
        # A spreadsheet saves its blank rows as bare separators.
        separators = rf'^(?:\s|""|\x{ord(self.separator):02x})*$'
        bare = pl.col("text").str.contains(separators) & (WIDTH > 1)
        keeps = self.keep_empty_rows
        empty_lines = records.filter(bare & keeps)["line"]
        records = records.filter(~bare) if keeps else self._skip(records, bare, "empty row")
        rows, header_line = [], 0
        if not self.header:
            if records.is_empty():
                return
            rows = as_lists(records.head(SAMPLE_LINES))
            start = find_header(rows)
            self._settle(rows[start], rows := rows[start + 1 :])
            header_line = records["line"][start]
            records = self._skip(records, pl.col("line") < header_line, "title row").slice(1)
        width = len(self.header)
        if keeps and width == 1:  # with no separators, an empty row is a blank line
            empty_lines = blank_lines
        if width > 1:
            comment = pl.col("text").str.contains("^(?:#|```)") & (width > WIDTH)
            comment &= (WIDTH == 1) | pl.col("text").str.starts_with("# ")
            records = self._skip(records, comment, "comment line")
        if rows and records.height > 1 and is_units_row(as_lists(records.head(1))[0], rows[1:]):
            records = self._skip(records, pl.col("line") == records["line"][0], "units row")
        empty_lines = empty_lines.filter(empty_lines > header_line)
        if records.height or len(empty_lines):
            _check_widths(records, self.header, self.usual_width, self.source)
            yield self._with_empty_rows(records, empty_lines)

    def require_rows(self) -> None:
        if not self.header:
            raise ValueError(
                f"{self.source} is empty. It needs a row of column names and rows of data."
            )
        if not self.has_rows:
            raise ValueError(f"{self.source} has no rows of data below its column names.")

    def _settle(self, header: Row, rows: list[Row]) -> None:
        check_width(len(header), self.source)
        self.header, self.usual_width = header, usual_width([len(row) for row in rows])
        cells = [cell for row in rows for cell in row]
        self.marks = self.marks or find_marks(cells, self.separator)

    def _with_empty_rows(self, records: pl.DataFrame, empty_lines: pl.Series) -> Batch:
        positions = range(len(self.header))
        cells = [pl.col("cells").list.get(i, null_on_oob=True).alias(str(i)) for i in positions]
        frame = tidy(records.select(cells), quoted=records["text"].str.contains('"').any())
        lines = pl.concat([records["line"], empty_lines]).cast(pl.Int64)
        if len(empty_lines):
            first = empty_lines[0]

            def wording(count: int) -> str:
                return (
                    f"Kept the empty rows of {self.source}, with every value missing: {count:,} "
                    f"in all, from {self.unit} {first}."
                )

            self.notes.tally("kept", wording, first, len(empty_lines))
            frame = pl.concat([frame, frame.clear(len(empty_lines))])[lines.arg_sort()]
        return self._batch(frame, lines.sort())

    def _batch(self, cells: pl.DataFrame, lines: pl.Series) -> Batch:
        self.has_rows = True
        return Batch(self.source, cells, lines, self.header, self.marks or Marks(), self.unit)

    def _skip(self, records: pl.DataFrame, unwanted: pl.Expr, what: str) -> pl.DataFrame:
        lines = records.select(pl.col("line").filter(unwanted))["line"]
        if lines.is_empty():
            return records
        place = f"{self.unit} {lines[0]} of {self.source}"

        def wording(count: int) -> str:
            if count > 1:
                return f"Skipped {count} {what}s from {place}."
            return f"Skipped the {what} on {place}."

        self.notes.tally(what, wording, place, len(lines))
        return records.filter(~unwanted)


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
