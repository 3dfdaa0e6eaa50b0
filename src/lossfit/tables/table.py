"""A table whose columns are typed only when they are asked for."""

import difflib
import re
import reprlib
import unicodedata

import polars as pl

from lossfit.tables.faults import CellError
from lossfit.tables.kinds import Kind, convert, infer_kind
from lossfit.tables.numbers import Marks


class Table:
    """The rows of a file, in the file's order.

    `notes` holds what the user should be told, and grows as columns are typed. `typed` says that
    the format has types of its own, and `lines` gives each row's place, counted in `unit`s.
    """

    def __init__(
        self,
        source: str,
        header: list[str],
        cells: list[pl.Series],
        lines: pl.Series | None = None,
        marks: Marks | None = None,
        notes: list[str] | None = None,
        *,
        typed: bool = False,
        unit: str = "line",
    ) -> None:
        self.source = source
        self.n_rows = len(cells[0])
        self.notes = notes or []
        self._lines = lines
        self._marks = marks or Marks()
        self._typed = typed
        self._unit = unit
        self._cells: dict[str, list[pl.Series]] = {}
        for position, (name, column) in enumerate(zip(header, cells, strict=True), start=1):
            if name := name.strip():
                self._cells.setdefault(name, []).append(column)
            elif column.count():
                self.notes.append(f"Skipped column {position} of {source}, which has no name.")
        self.columns = list(self._cells)

    def find(self, name: str) -> str:
        """Return the header's spelling of `name`, forgiving case, spaces and underscores."""
        if name in self._cells:
            return name
        for simplify in (_fold, _letters):
            matches = [column for column in self.columns if simplify(column) == simplify(name)]
            if len(matches) == 1:
                return matches[0]
            if matches:
                options = " or ".join(map(repr, matches))
                raise ValueError(
                    f"In {self.source}, {name!r} could be {options}. Spell it exactly."
                )
        folded = {_fold(column): column for column in self.columns}
        if close := difflib.get_close_matches(_fold(name), folded, n=1):
            hint = f"Did you mean {folded[close[0]]!r}?"
        else:
            more = f" and {len(self.columns) - 12} more" if len(self.columns) > 12 else ""
            hint = f"Its header has {', '.join(map(repr, self.columns[:12]))}{more}."
        raise ValueError(f"{self.source} has no column {name!r}. {hint}")

    def verbatim(self, name: str) -> pl.Series:
        """Return the cells without converting them."""
        found = self.find(name)
        cells, *namesakes = self._cells[found]
        if not all(cells.equals(other) for other in namesakes):
            raise ValueError(
                f"{self.source} has {len(namesakes) + 1} different columns named {found!r}. "
                "Give each its own name."
            )
        return cells.alias(name)

    def column(self, name: str, kind: Kind | None = None) -> pl.Series:
        """Return the column as `kind`, or as the kind that most of its cells suggest."""

        def note(remark: str) -> None:
            if (text := f"Column {self.find(name)!r} of {self.source} {remark}") not in self.notes:
                self.notes.append(text)

        cells = self.verbatim(name)
        if kind == "date" and cells.dtype.is_numeric():  # 20240131, or a spreadsheet's 45322
            cells = cells.cast(pl.String).str.strip_suffix(".0")
        if self._typed and (cells.dtype != pl.String or kind in (None, "category")):
            is_text = cells.dtype == pl.String and cells.count() > 0
            if kind is None and is_text and (meant := infer_kind(cells, note)) != "category":
                note(f"holds {meant}s stored as text, so it is read as categories.")
            return cells
        try:
            return convert(cells, kind or infer_kind(cells, note), self._marks, note).alias(name)
        except CellError as fault:
            raise ValueError(
                f"{self.source}, {self.place(fault.row)}, column {self.find(name)!r}: "
                f"{reprlib.repr(cells[fault.row])} {fault}"
            ) from None

    def place(self, row_index: int) -> str:
        """Say where a row, counted from zero, is in the file."""
        row = int(row_index)
        return f"row {row + 1}" if self._lines is None else f"{self._unit} {self._lines[row]}"


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _letters(name: str) -> str:
    return re.sub(r"[\s_]", "", _fold(name))
