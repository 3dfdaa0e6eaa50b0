"""How a column is written, which must hold from its first batch to its last."""

from dataclasses import dataclass

import polars as pl


@dataclass
class Habits:
    reading: int | None = None  # of the two: decimal point or comma; month first or day first
    unit: str | None = None
    has_bare_numbers: bool = False  # other than zero

    def choose(self, first: pl.Series, second: pl.Series) -> pl.Series:
        """The reading that earlier batches took, or else the one that reads more cells."""
        if self.reading is None and first.null_count() != second.null_count():
            self.reading = int(second.null_count() < first.null_count())
        return second if self.reading else first
