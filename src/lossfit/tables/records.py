"""Cutting delimited text into records and cells.

`pl.read_csv` cannot say which line a row came from, pads short rows without a word, and trips on
a space before a quote or an inch mark in a cell. String expressions do the job instead,
unless the text is a plain grid.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

# Commas come last, to lose ties: they also turn up inside numbers and names.
SEPARATORS = "\t;|,"
QUOTED = r'"(?:[^"]|"")*"'
SAMPLE_LINES = 200
MAX_RECORD = 2**25  # characters


def whole_records(pieces: Iterable[str], separator: str, source: str) -> Iterator[tuple[str, int]]:
    """Cut pieces of whole lines again, so that none ends within quotes. Each has its first line."""
    ends_open = rf'(?:^|[\x{ord(separator):02x}\n]) *"(?:[^"]|"")*$'
    held, line = "", 1
    for piece in pieces:
        text, held = held + piece, ""
        if '"' in text and text.endswith("\n") and pl.Series([text]).str.contains(ends_open)[0]:
            # One more quote either closes the last record or is a record by itself.
            held = _cut(text + '"', separator)[-1].removesuffix('"')
            text = text.removesuffix(held)
        if text:
            yield text, line
        line += text.count("\n")
        if len(held) > MAX_RECORD:
            raise ValueError(
                f"{source}, line {line}: a double quote is not closed within the limit of "
                f"{MAX_RECORD:,} characters. Close it, or remove it."
            )
    if held:
        yield held, line


def split_records(text: str, separator: str, first_line: int = 1) -> pl.DataFrame:
    """Return each record's first `line`, its `text` and its `cells`, still quoted and padded."""
    record, records = pl.col("text"), pl.Series([text]).str.split("\n")[0]
    line = pl.int_range(pl.len())
    cells = record.str.split(separator)
    if '"' in text and _quotes_matter(records, separator):
        records = _cut(text, separator)
        height = record.str.count_matches("\n", literal=True).cast(pl.Int64) + 1
        line = height.cum_sum() - height
        # Without the `$`, older Polars searches back from a separator and can start mid-cell.
        cell, mark = _patterns(separator)
        cells = (record + separator).str.extract_all(rf"{cell}(?:{mark}|$)")
        cells = cells.list.eval(pl.element().str.strip_suffix(separator))
    numbered = records.to_frame("text").with_columns(line=line + first_line)
    return numbered.lazy().with_columns(cells=cells).collect(engine="streaming")


def _cut(text: str, separator: str) -> pl.Series:
    """The records of a text in which quotes may hide newlines."""
    cell, mark = _patterns(separator)
    records = pl.Series([text + "\n"]).str.extract_all(rf"{cell}(?:{mark}{cell})*\n")[0]
    return records.str.strip_suffix("\n")


def _patterns(separator: str) -> tuple[str, str]:
    """For a cell, and for the separator."""
    mark = rf"\x{ord(separator):02x}"
    return rf"(?: *{QUOTED} *|[^{mark}\n]*)", mark


def split_grid(text: str, separator: str) -> pl.DataFrame | None:
    """Return tidy cells by the fast route, or None unless every line has equally many."""
    content = text.encode()
    try:
        grid = pl.read_csv(
            content, has_header=False, separator=separator, quote_char=None, infer_schema=False
        )
    except pl.exceptions.PolarsError:
        return None
    # Long rows raise an error, so a separator too few means a short or blank one.
    height = content.count(b"\n") + (not text.endswith("\n"))
    if grid.height != height or content.count(separator.encode()) != height * (grid.width - 1):
        return None
    if '"' in text and any(_quotes_matter(column, separator) for column in grid):
        return None
    return tidy(grid, quoted='"' in text)


def _quotes_matter(pieces: pl.Series, separator: str) -> bool:
    """Whether quotes may hide a separator or a newline, so that plain splitting is wrong."""
    mark = rf"\x{ord(separator):02x}"
    return pieces.str.contains(rf'(?:^|{mark}) *"(?:[^"{mark}]|"")*(?:{mark}|$)').any()


def tidy(cells: pl.DataFrame, *, quoted: bool) -> pl.DataFrame:
    """Remove padding and quotes from every cell, and make the empty ones null."""
    bare = unquote(pl.all()) if quoted else pl.all().str.strip_chars()
    return cells.select(bare).select(pl.all().replace("", None))


def unquote(cell: pl.Expr) -> pl.Expr:
    """Remove the padding and the quotes around a cell."""
    cell = cell.str.strip_chars()
    inner = cell.str.strip_prefix('"').str.strip_suffix('"')
    inner = inner.str.replace_all('""', '"', literal=True)
    return pl.when(cell.str.starts_with('"') & cell.str.ends_with('"')).then(inner).otherwise(cell)


def as_lists(records: pl.DataFrame) -> list[list[str]]:
    """Return the cells of a few records, for a closer look in Python."""
    return records["cells"].list.eval(unquote(pl.element()).str.strip_chars()).to_list()


def usual_width(widths: list[int]) -> int:
    """Return the commonest number of cells above one, or 1 if there is none."""
    return max(Counter(w for w in widths if w > 1).most_common(1), default=(1, 0))[0]


def find_separator(text: str) -> str:
    """Return the separator that cuts the most of the first lines into equally many cells."""
    opening = re.match(rf"\s*(?:.*\n?){{1,{SAMPLE_LINES}}}", text)
    sample = opening[0] if opening else text

    def even_rows(separator: str) -> int:
        records = split_records(sample, separator).filter(pl.col("text").str.contains(r"\S"))
        widths = records["cells"].list.len().to_list()
        width = usual_width(widths)
        if width == 1:
            return 0
        # A mark that the first line lacks and few others have is part of the values.
        start, count = widths.index(width), widths.count(width)
        return count if widths[0] > 1 or count > max(1, (len(widths) - start) / 2) else 0

    scores = {separator: even_rows(separator) for separator in SEPARATORS}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","
