"""What every format's reader gives: batches of rows, and notes for the user."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from lossfit.features import MAX_COLUMNS
from lossfit.tables.numbers import Marks

CELLS = 2_000_000  # in a batch, where its size is not set by a length of text


class Batch(NamedTuple):
    source: str
    cells: pl.DataFrame
    lines: pl.Series  # each row's place, counted in `unit`s
    header: list[str] | None = None  # unless the cells bear their own names
    marks: Marks = Marks()
    unit: str = "line"
    part: str | None = None  # the file, if the source is several
    typed: bool = False  # the format has types of its own
    lacks_columns: bool = False  # other batches may have more


class Notes:
    """One note on each topic, however many batches raise it."""

    def __init__(self) -> None:
        self._topics: dict[str, tuple[Callable[[int], str], dict[object, int]]] = {}

    def add(self, text: str, topic: str | None = None) -> None:
        self.tally(topic or text, lambda _: text, None, 0)

    def tally(self, topic: str, wording: Callable[[int], str], place: object, count: int) -> None:
        """The first wording is kept, and is given the sum of the counts at all places."""
        self._topics.setdefault(topic, (wording, {}))[1][place] = count

    def texts(self) -> list[str]:
        return [wording(sum(counts.values())) for wording, counts in self._topics.values()]


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns.")
