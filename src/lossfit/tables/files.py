"""From a name on the command line to bytes that can be read more than once."""

import glob
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

BLOCK = 2**20
MAX_UNPACKED = 8 * 2**30  # of a gzip file or a workbook that is held in memory


class File(NamedTuple):
    source: str  # its name in messages
    open: Callable[[], IO[bytes]]
    most_unpacked: float = MAX_UNPACKED

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """The content from its start, gunzipped if need be."""
        try:
            with self.open() as stream:
                is_packed = stream.read(2) == b"\x1f\x8b"
                stream.seek(0)
                yield io.BufferedReader(_Gunzipped(stream, self)) if is_packed else stream
        except gzip.BadGzipFile, EOFError, zlib.error:
            raise ValueError(f"{self.source} is a damaged gzip file. Copy it again.") from None
        except OSError as error:
            raise ValueError(f"Cannot read {self.source}: {error.strerror}.") from None

    def check_unpacked(self, size: int) -> None:
        if size > self.most_unpacked:
            raise ValueError(
                f"{self.source} unpacks to over the limit of {MAX_UNPACKED >> 30} GiB. "
                "Save the table as Parquet."
            )


class _Gunzipped(io.RawIOBase):
    def __init__(self, stream: IO[bytes], file: File) -> None:
        self.stream, self.file = gzip.GzipFile(fileobj=stream), file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self.file.check_unpacked(self.stream.tell())
        return self.stream.readinto(buffer)


def files_named(path: Path) -> list[Path]:
    """The file itself, a folder's Parquet files, or a pattern's matches. Part 2 precedes 10."""
    if path.is_dir():
        # Spark and others leave their own records under these prefixes.
        found = [part for part in path.glob("*.parquet") if not part.name.startswith((".", "_"))]
    elif path.exists() or str(path) == "-":
        return [path]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]
    return sorted(
        (part for part in found if part.is_file()),
        key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(part)),
    )


@contextmanager
def opened(path: Path, most_unpacked: float) -> Iterator[list[File]]:
    """The files that `path` names. Standard input and pipes are first copied to disk."""
    try:
        paths, is_input = files_named(path), str(path) == "-"
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from None
    if not paths and path.is_dir():
        raise ValueError(f"{path} is a folder with no .parquet files. Name a data file in it.")
    if not paths:
        raise ValueError(f"{path} does not exist. Check the name and the folder.")
    if not is_input and paths[0].is_file():
        yield [_on_disk(str(part), part, most_unpacked) for part in paths]
        return
    with tempfile.TemporaryDirectory(prefix="lossfit-") as folder:
        with open(copy := Path(folder, "input"), "wb") as target:
            if not is_input:
                with open(path, "rb") as pipe:
                    shutil.copyfileobj(pipe, target, BLOCK)
            elif sys.stdin:
                shutil.copyfileobj(sys.stdin.buffer, target, BLOCK)
        yield [_on_disk("standard input" if is_input else str(path), copy, most_unpacked)]


def _on_disk(source: str, path: Path, most_unpacked: float) -> File:
    return File(source, lambda: path.open("rb"), most_unpacked)
