"""From an Excel workbook to a table, by way of the text that its cells would have in a CSV file."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

import fastexcel
import polars as pl

from lossfit.tables.batch import Batch, Notes
from lossfit.tables.delimited import Sheet
from lossfit.tables.files import MAX_UNPACKED, File
from lossfit.tables.numbers import Marks

MAX_CELLS = 2**28  # from A1 to the furthest value: the library sets aside room for them all
DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
DAMAGE = (
    *(fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error),
    *(EOFError, RuntimeError, UnicodeError),
)


def read_workbook(file: File, notes: Notes, keep_empty_rows: bool) -> Iterator[Batch]:
    """Read the first visible sheet that looks like a table, or else the longest."""
    source, file = file.source, file._replace(most_unpacked=MAX_UNPACKED)  # it is read whole
    with file.unpacked() as stream:
        content = stream.read()
    try:
        if content.startswith(b"PK"):
            _check_size(zipfile.ZipFile(io.BytesIO(content)), file)
        book = fastexcel.read_excel(content)
        name, grid = _choose_sheet(book, source)
    except DAMAGE as error:
        raise ValueError(
            f"{source} is not an Excel workbook that can be opened: it is damaged, has a password, "
            "or is some other archive. Save the table as xlsx or CSV."
        ) from error
    if len(book.sheet_names) > 1:
        notes.add(f"Read sheet {name!r} of {source}. To read another, move it to the front.")
        source = f"{source} (sheet {name!r})"
    cell = pl.all().fill_null("")
    quoted = '"' + cell.str.replace_all('"', '""', literal=True) + '"'
    cells = pl.when(cell.str.contains('"', literal=True)).then(quoted).otherwise(cell)
    records = grid.select(cells.name.keep()).select(
        text=pl.concat_str(pl.all(), separator="\t"),
        line=pl.int_range(1, pl.len() + 1),
        cells=pl.concat_list(pl.all()),
    )
    sheet = Sheet(source, "\t", notes, keep_empty_rows, Marks(has_own_numbers=True), unit="row")
    yield from sheet.from_records(records)
    sheet.require_rows()


def _check_size(archive: zipfile.ZipFile, file: File) -> None:
    file.check_unpacked(sum(entry.file_size for entry in archive.infolist()))
    for entry in archive.infolist():
        if not entry.filename.startswith("xl/worksheets/") or entry.header_offset < 0:
            continue
        with archive.open(entry) as sheet:
            # The stated dimension is quick to find, but also counts cells that are only formatted.
            is_vast = _area(DIMENSION.findall(start := sheet.read(4096))) > MAX_CELLS
            if is_vast and _area(FILLED_CELL.findall(start + sheet.read())) > MAX_CELLS:
                raise ValueError(
                    f"A sheet of {file.source} spans over the limit of {MAX_CELLS:,} cells. "
                    "Delete any stray cells far from the table, or save it as CSV."
                )


def _area(addresses: list[tuple[bytes, bytes]]) -> int:
    letters = max((letters.rjust(3, b"@") for letters, _ in addresses), default=b"")
    columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
    return columns * max((int(row) for _, row in addresses), default=0)


def _choose_sheet(book: fastexcel.ExcelReader, source: str) -> tuple[str, pl.DataFrame]:
    slight = []
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if sheet.visible != "visible" or not sheet.width:
            continue
        # The library's text rounds numbers to nine decimals, so they are read again as floats.
        floats = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
        pairs = zip(sheet.to_polars(), floats, strict=True)
        grid = pl.DataFrame([_as_text(text, numbers) for text, numbers in pairs if text.count()])
        if grid.width and _is_table(grid):
            return name, grid
        if grid.width:
            slight.append((name, grid))
    if not slight:
        raise ValueError(f"{source} is empty. It needs a row of column names and rows of data.")
    return max(slight, key=lambda sheet: sheet[1].height)


def _is_table(grid: pl.DataFrame) -> bool:
    """A cover sheet has single lines of text, or labels such as "Exported:" beside values."""
    is_label = pl.first().str.ends_with(":").fill_null(False)
    is_row = (pl.sum_horizontal(pl.all().is_not_null()) > 1) & ~is_label
    rows = grid.select(is_row.sum()).item()
    return rows > 1 or (rows == 1 and grid.width > 2)


def _as_text(text: pl.Series, numbers: pl.Series) -> pl.Series:
    rounded = (text.cast(pl.Float64, strict=False) != numbers) & numbers.is_finite()
    text = numbers.cast(pl.String).zip_with(rounded.fill_null(False), text)
    # Every date cell comes with a time, and every time of day with the calendar's day zero.
    text = text.str.replace(r"^1899-12-31 (\d\d:)", "$1")
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
