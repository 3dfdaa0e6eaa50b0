"""From a file's bytes to pieces of text, each of whole lines."""

import io
from collections.abc import Iterator

import charset_normalizer

from lossfit.tables.batch import Notes
from lossfit.tables.files import BLOCK, File
from lossfit.tables.records import MAX_RECORD, SAMPLE_LINES

# In order of trust. Text that is valid UTF-8 is all but never meant as anything else.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
PIECE = 2**23  # characters. Some lines follow, so that the widest table has a sample of rows.


def find_encoding(file: File) -> str:
    """Go by the first bytes that are not ASCII, however late they come."""
    with file.unpacked() as stream:
        while (sample := stream.read(BLOCK)) and sample.isascii() and b"\0" not in sample[:256]:
            pass
        sample += stream.read(BLOCK)
    if len(sample) == 2 * BLOCK:  # it must not end within a character, in any of the encodings
        ends = (end for end in range(len(sample), 0, -4) if sample[end - 2 : end].isascii())
        sample = sample[: next(ends, 0)]
    # The library's score for how much text resembles prose means little for a table, so it is
    # switched off: a candidate passes if it decodes.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    if not matches:
        raise _not_text(file)
    return min((match.encoding for match in matches), key=ENCODINGS.index)


def read_pieces(file: File, encoding: str, notes: Notes) -> Iterator[str]:
    """At least one piece. Every line end becomes a plain newline."""
    if encoding == "cp1252":
        notes.add(f"Read {file.source} as Windows-1252. If letters look wrong, save it as UTF-8.")
    with file.unpacked() as stream:
        text = io.TextIOWrapper(stream, encoding)
        piece = _piece(text, file)
        # A name holds no NUL, though fixed-width exports pad values with them.
        if "\0" in piece[:256].partition("\n")[0]:
            raise _not_text(file)
        yield piece.replace("\0", "").lstrip("\ufeff")
        while piece := _piece(text, file):
            yield piece.replace("\0", "")


def _piece(text: io.TextIOWrapper, file: File) -> str:
    try:
        lines = [text.read(PIECE)]
        for _ in range(SAMPLE_LINES + 1):
            lines.append(text.readline(MAX_RECORD))
            if len(lines[-1]) == MAX_RECORD:
                raise ValueError(
                    f"{file.source} has a line of over {MAX_RECORD:,} characters, which is the "
                    "limit. Give each row its own line."
                )
    except UnicodeError:
        raise ValueError(
            f"{file.source} starts as text in {text.encoding}, but later has bytes that are not. "
            "Save all of it as UTF-8."
        ) from None
    return "".join(lines)


def _not_text(file: File) -> ValueError:
    return ValueError(f"{file.source} is not text in a known encoding. Save it as CSV in UTF-8.")
