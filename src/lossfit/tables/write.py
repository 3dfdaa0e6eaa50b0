"""Writing results as CSV, TSV or Parquet."""

import gzip
import sys
from pathlib import Path

import polars as pl

from lossfit.atomic import atomic_write

FORMULA = r"^(?:\s*[-=+@]|[\t\r])"
# Kept columns are text even when they hold numbers, and a dash alone is a common blank.
HARMLESS = r"^ *[-+]\p{Sc}?[\d.,'\s]*(?:\d[eE][-+]?\d+)?[%\p{Sc}]? *$"


def write_table(frame: pl.DataFrame, path: Path | None) -> None:
    """Write `frame` in the format that `path` ends in, or as CSV to standard output."""
    if path is None:
        # As bytes, so that the output is UTF-8 whatever the locale.
        sys.stdout.flush()
        sys.stdout.buffer.write(_delimited(frame, ","))
        sys.stdout.buffer.flush()
        return
    name = path.name.lower()
    with atomic_write(path) as stream:
        if name.endswith(".parquet"):
            frame.write_parquet(stream)
            return
        content = _delimited(frame, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
        stream.write(gzip.compress(content, 6, mtime=0) if name.endswith(".gz") else content)


def _delimited(frame: pl.DataFrame, separator: str) -> bytes:
    columns = []
    for column, name in zip(frame, _defuse(pl.Series(frame.columns)), strict=True):
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            raise ValueError(
                f"CSV cannot hold column {column.name!r}, of type {column.dtype}. "
                "Write to a .parquet file instead."
            )
        is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns.append((_defuse(column) if is_text else column).alias(name))
    return pl.DataFrame(columns).write_csv(separator=separator).encode()


def _defuse(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = cells.cast(pl.String)
    return ("'" + text).zip_with(text.str.contains(FORMULA) & ~text.str.contains(HARMLESS), text)
