"""Writing results as CSV, TSV or Parquet."""

import gzip
import sys
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import IO

import polars as pl

from lossfit.atomic import atomic_write

FORMULA = r"^(?:\s*[-=+@]|[\t\r])"
# Kept columns are text even when they hold numbers, and a dash alone is a common blank.
HARMLESS = r"^ *[-+]\p{Sc}?[\d.,'\s]*(?:\d[eE][-+]?\d+)?[%\p{Sc}]? *$"


def write_table(frame: pl.DataFrame, path: Path | None) -> None:
    """Write `frame` in the format that `path` ends in, or as CSV to standard output."""
    write_batches([frame], path)


def write_batches(frames: Iterable[pl.DataFrame], path: Path | None) -> None:
    """Write frames of one schema as one table, holding only one of them at a time."""
    if path is None:
        # As bytes, so that the output is UTF-8 whatever the locale.
        sys.stdout.flush()
        _write_delimited(frames, sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    name = path.name.lower()
    with atomic_write(path) as stream:
        if name.endswith(".parquet"):
            _write_parquet(frames, stream)
            return
        is_packed = name.endswith(".gz")
        with gzip.GzipFile("", "wb", 6, stream, 0) if is_packed else nullcontext(stream) as target:
            _write_delimited(frames, target, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")


def _write_parquet(frames: Iterable[pl.DataFrame], stream: IO[bytes]) -> None:
    # Polars cannot add to a Parquet file, but can join files without holding them.
    with tempfile.TemporaryDirectory(prefix="lossfit-") as folder:
        parts = []
        for index, frame in enumerate(frames):
            parts.append(Path(folder, str(index)))
            frame.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False).sink_parquet(stream)


def _write_delimited(
    frames: Iterable[pl.DataFrame], stream: IO[bytes] | gzip.GzipFile, separator: str
) -> None:
    for index, frame in enumerate(frames):
        text = _for_csv(frame).write_csv(separator=separator, include_header=not index)
        stream.write(text.encode())


def _for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for column, name in zip(frame, _defuse(pl.Series(frame.columns)), strict=True):
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            raise ValueError(
                f"CSV cannot hold column {column.name!r}, of type {column.dtype}. "
                "Write to a .parquet file instead."
            )
        is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns.append((_defuse(column) if is_text else column).alias(name))
    return pl.DataFrame(columns)


def _defuse(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = cells.cast(pl.String)
    return ("'" + text).zip_with(text.str.contains(FORMULA) & ~text.str.contains(HARMLESS), text)
