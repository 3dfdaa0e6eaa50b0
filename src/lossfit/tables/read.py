"""From a path to a table: formats are told apart by content, since extensions often lie."""

import io
import itertools
import math
import os
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from lossfit.tables.batch import Batch, Notes
from lossfit.tables.delimited import read_delimited
from lossfit.tables.files import BLOCK, MAX_UNPACKED, File, opened
from lossfit.tables.json_lines import OPENING, read_json_lines
from lossfit.tables.parquet import read_parquet
from lossfit.tables.table import Stream, Table
from lossfit.tables.text import find_encoding, read_pieces
from lossfit.tables.totals import without_total
from lossfit.tables.workbook import read_workbook

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Reader = Callable[[Notes], Iterator[Batch]]  # each call starts from the first row


def read_table(path: str | os.PathLike[str], *, keep_empty_rows: bool = False) -> Table:
    """Read CSV, TSV, JSON Lines, Parquet or xlsx, gzipped or not. Any fault is a `ValueError`.

    The path `-` is standard input, and a folder or a pattern names the Parquet parts of one table.
    `keep_empty_rows` is for callers whose output must line up with the file's rows.
    """
    with opened(Path(path), MAX_UNPACKED) as files:
        return _whole(_reader(files, str(path), keep_empty_rows))


def read_batches(
    path: str | os.PathLike[str], *, keep_empty_rows: bool = False
) -> Generator[Table]:
    """The rows of `read_table`, a few at a time. The batches share their notes."""
    with opened(Path(path), math.inf) as files:
        read, notes = _reader(files, str(path), keep_empty_rows), Notes()
        stream = Stream(lambda: read(Notes()))
        for batch in read(notes):
            yield Table([batch], notes, stream)


def parse_table(content: bytes, source: str, *, keep_empty_rows: bool = False) -> Table:
    """Read the bytes of a file that messages will call `source`."""
    return _whole(_reader([File(source, lambda: io.BytesIO(content))], source, keep_empty_rows))


def _whole(read: Reader) -> Table:
    notes = Notes()
    return Table(list(read(notes)), notes)


def _reader(files: list[File], name: str, keep_empty_rows: bool) -> Reader:
    for file in files:
        with file.unpacked() as stream:
            start = stream.read(BLOCK)
        is_parquet = start.startswith(b"PAR1") and b"\0" in start
        if len(files) > 1 and not is_parquet:
            raise ValueError(
                f"{name} names several files, which must all be Parquet; {file.source} is not."
            )
    source = name if len(files) > 1 else file.source
    if is_parquet:
        return lambda _: read_parquet(files, source)
    if start.startswith(WORKBOOKS):
        return lambda notes: _workbook(file, notes, keep_empty_rows)
    if start.startswith(b"%PDF-"):
        raise ValueError(f"{source} is a PDF document. Save the table as CSV or Parquet.")
    encoding = find_encoding(file)

    def read_text(notes: Notes) -> Iterator[Batch]:
        pieces = read_pieces(file, encoding, notes)
        opening = OPENING.match(first := next(pieces))
        pieces = itertools.chain([first], pieces)
        if opening and opening["array"]:
            raise ValueError(
                f"{source} is a JSON array. Write one object on each line, or save as CSV."
            )
        if opening:
            return read_json_lines(pieces, source)

        def again() -> Iterator[Batch]:
            pieces = read_pieces(file, encoding, Notes())
            return read_delimited(pieces, source, Notes(), keep_empty_rows)

        return without_total(read_delimited(pieces, source, notes, keep_empty_rows), again, notes)

    return read_text


def _workbook(file: File, notes: Notes, keep_empty_rows: bool) -> Iterator[Batch]:
    batches = list(read_workbook(file, notes, keep_empty_rows))
    return without_total(batches, lambda: batches, notes)
