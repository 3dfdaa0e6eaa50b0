"""Deciding what a column of text holds, and converting it."""

from typing import Literal, Protocol

import polars as pl

from lossfit.tables.dates import from_serials, parse_dates, try_dates
from lossfit.tables.habits import Habits
from lossfit.tables.numbers import MISSING, Marks, parse_numbers, plain_numbers, try_numbers

Kind = Literal["number", "category", "date"]
COUNT = "\0"  # stands in a remark for the sum of all batches' counts

# "NA", "None" and "-" are not here: they can be Namibia, no discount and a blood group's sign.
MISSING_LEVELS = ["", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N"]
SAMPLE_SIZE = 2000


class Note(Protocol):
    def __call__(self, topic: str, remark: str, count: int = 0) -> None: ...


def infer_kind(cells: pl.Series, note: Note) -> Kind:
    """Go by most of the cells, so that a typo is reported instead of making a category."""
    plain = plain_numbers(cells, Marks(), Habits()) is not None
    cells = (cells if plain else _without_missing(cells.str.strip_chars())).drop_nulls()
    sample = cells.gather_every(len(cells) // SAMPLE_SIZE + 1)

    def mostly(first: pl.Series, second: pl.Series) -> bool:
        return 2 * first.fill_null(second).count() > len(sample)

    if sample.is_empty():
        return "number"
    if plain or mostly(try_numbers(sample, "."), try_numbers(sample, ",")):
        if sample.str.contains(r"[.,]").any():
            return "number"
        padded = cells.filter(cells.str.contains(r"^0[0-9]+$"))
        if padded.is_empty():
            return "number"
        reason = f"a leading zero as in {padded[0]!r} marks a code"
        note("kind", f"is read as categories, since {reason}.")
        return "category"
    if mostly(*try_dates(sample)):
        return "date"
    measures = sample.filter(sample.str.contains(r"^[-+<>~]?\d[\d,]*\.?\d* ?[^\d\s]{0,8}$"))
    if 2 * len(measures) > len(sample):
        advice = f"If {measures[0]!r} is an amount, keep only the numbers."
        note("kind", f"is read as categories. {advice}")
        return "category"
    distinct = sample.unique(maintain_order=True)
    words = distinct.filter(
        try_numbers(distinct, ".").fill_null(try_numbers(distinct, ",")).is_null()
    )
    if 0 < 2 * len(words) <= len(distinct):
        advice = f"If it holds numbers, empty the cells such as {words[0]!r}."
        note("kind", f"is read as categories. {advice}")
    return "category"


def convert(cells: pl.Series, kind: Kind, marks: Marks, habits: Habits, note: Note) -> pl.Series:
    """Return Float64, String or Datetime values, or raise a `CellError`."""
    if kind == "number" and (numbers := plain_numbers(cells, marks, habits)) is not None:
        return numbers
    cells = cells.str.strip_chars()
    if kind == "category":
        return _levels(cells, note)
    present = _without_missing(cells)
    if present.null_count() > cells.null_count():
        spelled = cells.filter(present.is_null() & (cells != ""))
        if len(spelled):
            remark = f"has {spelled[0]!r} or the like in {COUNT} of its cells, read as missing."
            note("missing", remark, len(spelled))
    if kind == "number":
        return parse_numbers(present, marks, habits)
    written = from_serials(present)
    if len(serial := written.is_not_null().arg_true()):
        example = f"{present[serial[0]]} is read as {written[serial[0]]}"
        note("serial", f"has spreadsheet serial dates: {example}.")
    return parse_dates(written.fill_null(present), habits)


def _without_missing(cells: pl.Series) -> pl.Series:
    spellings = [form for word in MISSING for form in (word, word.upper(), word.title())]
    return cells.set(cells.is_in([*spellings, "NaN", "NaT", "-nan"]), None)


def _levels(cells: pl.Series, note: Note) -> pl.Series:
    # macOS stores an accent as a separate character, which would make a second level.
    levels = cells.set(cells.is_in(MISSING_LEVELS), None).str.normalize("NFC")
    distinct = levels.drop_nulls().unique().sort()
    folded = distinct.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    twins = folded.filter(folded.is_duplicated())
    if len(twins):
        first, second = distinct.filter(folded == twins[0]).head(2)
        note("twins", f"has both {first!r} and {second!r}, which count as different categories.")
    return levels
