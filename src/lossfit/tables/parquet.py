"""From one Parquet file, or several parts of one table, to batches."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import polars as pl

from lossfit.tables.batch import CELLS, Batch, check_width
from lossfit.tables.files import File

LEAST_ROWS = 200
BYTES_AT_ONCE = 2**28


def read_parquet(files: list[File], source: str) -> Iterator[Batch]:
    schema = _common_schema(files)
    check_width(len(schema), source)
    step, total = max(2 * CELLS // max(len(schema), 1), LEAST_ROWS), 0
    for file in files:
        part = file.source if len(files) > 1 else None
        with _seekable(file) as stream:
            rows = pl.scan_parquet(stream).select(pl.len()).collect().item()
            for start in range(0, rows, step):
                cells = _slice(stream, len(schema), start, step)
                if cells.height != min(step, rows - start):
                    raise pl.exceptions.ComputeError("it has fewer rows than it says")
                cells = cells[schema.names()].cast(schema)
                lines = pl.int_range(start + 1, start + 1 + cells.height, eager=True)
                yield Batch(source, cells, lines, unit="row", part=part, typed=True)
        total += rows
    if not total:
        raise ValueError(f"{source} has no rows.")


def _slice(stream: IO[bytes], width: int, start: int, rows: int) -> pl.DataFrame:
    """Polars loads the whole row group of each column that it reads, and a row group can be the
    whole file. So a large file is read a few columns at a time."""
    scans = min(stream.seek(0, os.SEEK_END) // BYTES_AT_ONCE + 1, width)
    columns = []
    for first in range(scans):
        stream.seek(0)
        some = pl.scan_parquet(stream).select(pl.nth(range(first, width, scans)))
        columns += some.slice(start, rows).collect().get_columns()
    return pl.DataFrame(columns)


def _common_schema(files: list[File]) -> pl.Schema:
    """Parts may differ in the order of columns and in precision: a gap turns integers to floats."""
    common = None
    for file in files:
        with _seekable(file) as stream:
            empty = pl.DataFrame(schema=pl.scan_parquet(stream).collect_schema())
            common = empty if common is None else common
            if odd := set(common.columns) ^ set(empty.columns):
                raise ValueError(
                    f"Only one of {files[0].source} and {file.source} has the column "
                    f"{min(odd)!r}. The parts of a table must have the same columns."
                )
            for name, dtype in empty.schema.items():
                if len({_family(dtype), _family(common[name].dtype)} - {pl.Null}) > 1:
                    raise ValueError(
                        f"Column {name!r} has the type {dtype} in {file.source}, but "
                        f"{common[name].dtype} in earlier parts. Give it one type."
                    )
            common = pl.concat([common, empty], how="diagonal_relaxed")
    return pl.Schema() if common is None else common.schema


def _family(dtype: pl.DataType) -> object:
    if dtype in (pl.Categorical, pl.Enum):
        return pl.String
    return pl.Float64 if dtype.is_numeric() else dtype.base_type()


@contextmanager
def _seekable(file: File) -> Iterator[IO[bytes]]:
    with file.unpacked() as stream, ExitStack() as stack:
        if not stream.seekable():
            packed, stream = stream, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(packed, stream)
            stream.seek(0)
        try:
            yield stream
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(
                f"{file.source} is a damaged Parquet file. Export it again."
            ) from error
