"""How a parser points at a cell, leaving the file, column and line for the table to name."""

import polars as pl


class CellError(ValueError):
    """The cell in `row` cannot be read. The message continues a sentence that starts with it."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


class Undecided(CellError):
    """The cell has two readings, and none of those beside it shows which is meant."""


def refuse(faulty: pl.Series, problem: str, error: type[CellError] = CellError) -> None:
    """Raise for the first row that `faulty` marks, if there is one."""
    if faulty.any():
        raise error(faulty.arg_true()[0], problem)
