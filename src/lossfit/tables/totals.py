"""Leaving out a last row of totals."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np
import polars as pl

from lossfit.tables.batch import Batch, Notes
from lossfit.tables.layout import VALUE
from lossfit.tables.numbers import try_numbers

TOTAL = re.compile(r"((grand )?totals?|totale|sum|summe|gesamt|average|mean)\s*:?", re.IGNORECASE)


def without_total(
    batches: Iterable[Batch], again: Callable[[], Iterable[Batch]], notes: Notes
) -> Iterator[Batch]:
    """The word alone is no proof, since it can be a level: it takes a look at all the rows."""
    total_line = cache(lambda column, word: _total_line(again(), column, word))
    for batch in batches:
        cells, lines = _filled_rows(batch)
        row = [(cell or "").strip() for cell in cells.row(-1)] if cells.height else []
        words = [i for i, cell in enumerate(row) if cell.strip("-") and not VALUE.fullmatch(cell)]
        is_labelled = len(words) == 1 and TOTAL.fullmatch(row[words[0]])
        if is_labelled and total_line(words[0], cells[-1, words[0]]) == lines[-1]:
            notes.add(f"Skipped the total row on {batch.unit} {lines[-1]} of {batch.source}.")
            kept = batch.lines != lines[-1]
            batch = batch._replace(cells=batch.cells.filter(kept), lines=batch.lines.filter(kept))
        if batch.cells.height:
            yield batch


def _total_line(batches: Iterable[Batch], column: int, word: str) -> int | None:
    """The last row's line, if it alone has the word, and it leaves a full column blank or holds
    a column's sum."""
    rows, uses, gaps, sums = 0, 0, np.zeros(1), np.zeros(1)
    for batch in batches:
        cells, lines = _filled_rows(batch)
        if not cells.height:
            continue
        rows, uses = rows + cells.height, uses + int((cells[:, column] == word).sum())
        if uses > 1:
            return None
        numbers = [try_numbers(each, batch.marks.decimal[0]) for each in cells]
        gaps, sums = gaps + cells.null_count().row(0), sums + [each.sum() for each in numbers]
        line, last, values = lines[-1], cells.row(-1), [each[-1] for each in numbers]
    if rows < 3 or last[column] != word:
        return None
    for cell, value, missing, total in zip(last, values, gaps, sums.tolist(), strict=True):
        is_blank = not (cell or "").strip() and missing == (cell is None)
        if is_blank or (value and math.isclose(value, total - value, rel_tol=1e-3)):
            return line
    return None


def _filled_rows(batch: Batch) -> tuple[pl.DataFrame, pl.Series]:
    if not all(column.has_nulls() for column in batch.cells):
        return batch.cells, batch.lines
    filled = batch.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return batch.cells.filter(filled), batch.lines.filter(filled)
