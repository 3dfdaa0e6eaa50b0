"""From a path to a table: formats are told apart by content, since extensions often lie."""

import gzip
import io
import os
import sys
import zlib
from pathlib import Path

import charset_normalizer
import polars as pl

from lossfit.tables.delimited import read_delimited
from lossfit.tables.json_lines import OPENING, read_json_lines
from lossfit.tables.table import Table
from lossfit.tables.workbook import read_workbook

# In order of trust. Text that is valid UTF-8 is all but never meant as anything else.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: str | os.PathLike[str], *, keep_empty_rows: bool = False) -> Table:
    """Read CSV, TSV, JSON Lines, Parquet or xlsx, gzipped or not. Any fault is a `ValueError`.

    The path `-` is standard input. `keep_empty_rows` is for callers whose output must line up
    with the file's rows.
    """
    if os.fspath(path) == "-":
        content = sys.stdin.buffer.read() if sys.stdin else b""
        return parse_table(content, "standard input", keep_empty_rows=keep_empty_rows)
    try:
        content = Path(path).read_bytes()
    except FileNotFoundError:
        raise ValueError(f"{path} does not exist. Check the name and the folder.") from None
    except IsADirectoryError:
        raise ValueError(f"{path} is a folder. Name a data file in it.") from None
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from None
    return parse_table(content, str(path), keep_empty_rows=keep_empty_rows)


def parse_table(content: bytes, source: str, *, keep_empty_rows: bool = False) -> Table:
    """Read the bytes of a file that messages will call `source`."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error):
            raise ValueError(f"{source} is a damaged gzip file. Copy it again.") from None
    if content.startswith(b"PAR1") and b"\0" in content:
        return _read_parquet(content, source)
    if content.startswith(WORKBOOKS):
        return read_workbook(content, source, keep_empty_rows)
    if content.startswith(b"%PDF-"):
        raise ValueError(f"{source} is a PDF document. Save the table as CSV or Parquet.")
    text, notes = _decode(content, source)
    if OPENING.match(text):
        return read_json_lines(text, source, notes)
    return read_delimited(text, source, notes, keep_empty_rows)


def _read_parquet(content: bytes, source: str) -> Table:
    try:
        frame = pl.read_parquet(io.BytesIO(content))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(f"{source} is a damaged Parquet file. Export it again.") from error
    if frame.is_empty():
        raise ValueError(f"{source} has no rows.")
    return Table(source, frame.columns, frame.get_columns(), typed=True)


def _decode(content: bytes, source: str) -> tuple[str, list[str]]:
    # The library's score for how much text resembles prose means little for a table, so it is
    # switched off: a candidate passes if it decodes.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    # A name holds no NUL, though fixed-width exports pad values with them.
    if match is None or "\0" in str(match)[:256].partition("\n")[0]:
        raise ValueError(f"{source} is not text in a known encoding. Save it as CSV in UTF-8.")
    notes = []
    if match.encoding == "cp1252":
        notes.append(f"Read {source} as Windows-1252. If letters look wrong, save it as UTF-8.")
    return str(match).replace("\0", "").lstrip("\ufeff"), notes
