"""A table whose columns are typed only when they are asked for."""

import difflib
import re
import reprlib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

import polars as pl

from lossfit.tables.batch import Batch, Notes
from lossfit.tables.faults import CellError, Undecided
from lossfit.tables.habits import Habits
from lossfit.tables.kinds import COUNT, Kind, convert, infer_kind


class Stream:
    """What a table that is one batch of a file needs from the others. The file is read `again`
    only when something cannot be settled without them."""

    def __init__(self, again: Callable[[], Iterator[Batch]]) -> None:
        self.again = again
        self.habits: dict[tuple[str, Kind], Habits] = defaultdict(Habits)

    @cached_property
    def columns(self) -> list[str]:
        tables = (Table([batch], Notes()) for batch in self.again())
        return list(dict.fromkeys(name for table in tables for name in table.columns))

    def reading(self, name: str, kind: Kind) -> int | None:
        """The first reading of a column that some cell proves."""
        for batch in self.again():
            doubting = batch._replace(marks=batch.marks._replace(decimal=".,", thousands=".,"))
            table, habits = Table([doubting], Notes()), Habits()
            if name not in table.columns:
                continue
            try:
                table._converted(name, kind, habits)
            except Undecided:
                continue
            except CellError as fault:
                raise table._placed(name, fault) from None
            if habits.reading is not None:
                return habits.reading
        return None


class Table:
    """The rows of a file, in the file's order: all of them, or with a `stream` one batch."""

    def __init__(self, batches: list[Batch], notes: Notes, stream: Stream | None = None) -> None:
        self._batches, self._first, self._notes, self._stream = batches, batches[0], notes, stream
        self.source = self._first.source
        frame = pl.concat([batch.cells for batch in batches], how="diagonal")
        self.n_rows = frame.height
        self._cells: dict[str, list[pl.Series]] = {}
        header = self._first.header or frame.columns
        for position, (name, column) in enumerate(zip(header, frame, strict=True), start=1):
            if name := name.strip():
                self._cells.setdefault(name, []).append(column)
            elif column.count():
                notes.add(f"Skipped column {position} of {self.source}, which has no name.")

    @property
    def notes(self) -> list[str]:
        """What the user should be told. It grows as columns are typed."""
        return self._notes.texts()

    @cached_property
    def columns(self) -> list[str]:
        if self._stream and self._first.lacks_columns:
            empty = [pl.repeat(None, self.n_rows, dtype=pl.String, eager=True)]
            self._cells = {name: self._cells.get(name, empty) for name in self._stream.columns}
        return list(self._cells)

    def find(self, name: str) -> str:
        """Return the header's spelling of `name`, forgiving case, spaces and underscores."""
        if name in self._cells or name in self.columns:  # the second may read the whole file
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
        found = self.find(name)
        habits = self._stream.habits[found, kind] if self._stream and kind else Habits()
        try:
            try:
                return self._converted(found, kind, habits).alias(name)
            except Undecided:
                if self._stream and kind:
                    habits.reading = self._stream.reading(found, kind)
                if habits.reading is None:
                    raise
                return self._converted(found, kind, habits).alias(name)
        except CellError as fault:
            raise self._placed(found, fault) from None

    def place(self, row_index: int) -> str:
        """Say where a row, counted from zero, is in the file."""
        row = int(row_index)
        for batch in self._batches:
            if row < len(batch.lines):
                break
            row -= len(batch.lines)
        return f"{batch.unit} {batch.lines[row]}" + (f" of {batch.part}" if batch.part else "")

    def _converted(self, name: str, kind: Kind | None, habits: Habits) -> pl.Series:
        def note(topic: str, remark: str, count: int = 0) -> None:
            def wording(total: int) -> str:
                return f"Column {name!r} of {source} {remark.replace(COUNT, str(total))}"

            self._notes.tally(f"{topic} in {name!r}", wording, self.place(0), count)

        source, cells = self.source, self._cells_as(name, kind)
        if self._first.typed and (cells.dtype != pl.String or kind in (None, "category")):
            is_text = cells.dtype == pl.String and cells.count() > 0
            if kind is None and is_text and (meant := infer_kind(cells, note)) != "category":
                note("kind", f"holds {meant}s stored as text, so it is read as categories.")
            return cells
        return convert(cells, kind or infer_kind(cells, note), self._first.marks, habits, note)

    def _cells_as(self, name: str, kind: Kind | None) -> pl.Series:
        cells = self.verbatim(name).alias("cells")  # Polars takes some names for patterns
        if kind == "date" and cells.dtype.is_numeric():  # 20240131, or a spreadsheet's 45322
            return cells.cast(pl.String).str.strip_suffix(".0")
        return cells

    def _placed(self, name: str, fault: CellError) -> ValueError:
        cell = reprlib.repr(str(self.verbatim(name)[fault.row]))
        return ValueError(
            f"{self.source}, {self.place(fault.row)}, column {name!r}: {cell} {fault}"
        )


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _letters(name: str) -> str:
    return re.sub(r"[\s_]", "", _fold(name))
