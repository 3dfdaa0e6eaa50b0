"""Reading numbers as people write them."""

from typing import NamedTuple

import polars as pl

from lossfit.tables.faults import Undecided, refuse
from lossfit.tables.habits import Habits

MISSING = {
    *("", "-", "--", "–", "—", ".", "?", "\\n", "<na>", "n.a.", "n/a", "na", "nan", "nat"),
    *("missing", "nil", "none", "null"),
    *("#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!"),
}
UNIT = r"(?:(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF|JPY|kr|zł|%)"
POINT, COMMA = 0, 1


class Marks(NamedTuple):
    """The roles that a point and a comma can have in a file. One that has both is ambiguous."""

    decimal: str = ".,"
    thousands: str = ","
    has_own_numbers: bool = False  # the format has, so text such as "2,5" cannot make 1.234 1234


def find_marks(cells: list[str], separator: str) -> Marks:
    """Learn from a sample of the whole file what 1,234 and 1.234 mean in it."""
    sample = pl.Series(cells, dtype=pl.String)
    point, comma = try_numbers(sample, ".").is_not_null(), try_numbers(sample, ",").is_not_null()
    has_point = (point & ~comma & sample.str.contains(".", literal=True)).any()
    has_comma = (comma & ~point & sample.str.contains(",", literal=True)).any()
    if has_comma and not has_point:
        # Between commas, "1,2" may as well be a list, which is too weak to turn 1.234 into 1234.
        return Marks(".,", ".") if separator == "," else Marks(",", ".")
    if not has_comma and (has_point or separator == ","):
        return Marks(".", ",")
    return Marks(".,", ".,") if separator == ";" else Marks()


def try_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Read `cells` with this decimal mark, giving null for those that are no such number."""
    group = "[., '’]".replace(decimal, "")
    western = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole = rf"(?:[0-9]*|{western}|{indian})"
    number = rf"^[+-]?{whole}(?:[{decimal}][0-9]*)?(?:[eE][+-]?[0-9]+)?$"
    cell, bare = pl.col("cell"), pl.col("bare")
    plain = (
        cell.str.replace_many(["−", "–", "\u00a0", "\u202f", "\u2009"], ["-", "-", " ", " ", " "])
        .str.replace(rf" *{UNIT} *", "")
        .str.replace(r"^\((.*)\)$", "-$1")
        .str.replace(r"(?i)^true$", "1")
        .str.replace(r"(?i)^false$", "0")
    )
    digits = bare.str.replace_all(group, "").str.replace(decimal, ".", literal=True)
    # An exponent gives the very float that 0.123 does; dividing 12.3 by 100 does not.
    digits = pl.when(cell.str.contains("%", literal=True)).then(digits + "e-2").otherwise(digits)
    value = pl.when(bare.str.contains(number)).then(digits.cast(pl.Float64, strict=False))
    return cells.to_frame("cell").with_columns(bare=plain).select(value).to_series()


def plain_numbers(cells: pl.Series, marks: Marks, habits: Habits) -> pl.Series | None:
    """The fast path, for a column that has nothing but finite numbers and empty cells."""
    if habits.reading == COMMA or habits.unit == "%":
        return None
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.is_finite().sum() < cells.count():
        return None
    if habits.reading is None and cells.str.contains(".", literal=True).any():
        if "." in marks.thousands and cells.str.contains(r"\.[0-9]{3}\b").any():
            return None
        habits.reading = POINT
    habits.has_bare_numbers = habits.has_bare_numbers or (numbers != 0).any()
    return numbers


def parse_numbers(cells: pl.Series, marks: Marks, habits: Habits) -> pl.Series:
    """Read trimmed cells, null where missing, with one decimal mark for the whole column."""
    infinite = "is not a finite number. Correct it, or leave the cell empty."
    refuse((plain := cells.cast(pl.Float64, strict=False)).is_infinite(), infinite)
    cells = cells.set(plain.is_nan().fill_null(False), None)
    if (numbers := plain_numbers(cells, marks, habits)) is None:
        numbers = _parse_formatted(cells, marks, habits)
        refuse(numbers.is_infinite(), infinite)
    return numbers


def _parse_formatted(cells: pl.Series, marks: Marks, habits: Habits) -> pl.Series:
    if marks.has_own_numbers:
        cells = cells.str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0")
    point, comma = try_numbers(cells, "."), try_numbers(cells, ",")
    present = cells.is_not_null()
    refuse(
        present & point.is_null() & comma.is_null(),
        "is not a number. Correct it, leave the cell empty, or leave the column out.",
    )
    numbers = habits.choose(point, comma)
    refuse(
        present & numbers.is_null(),
        "has a different decimal mark from other cells. Use one mark in the whole column.",
    )
    _check_units(cells, numbers, habits)
    if habits.reading is None and (differ := point != comma).any():
        mark = "," if "," in cells.filter(differ)[0] else "."
        if mark in marks.decimal and mark in marks.thousands:
            refuse(
                differ,
                f"is ambiguous: {mark!r} could mark decimals or thousands. "
                "Remove the thousands separators, or add a 0 after the decimals.",
                Undecided,
            )
        habits.reading = COMMA if (mark == ",") == (mark in marks.decimal) else POINT
    return habits.choose(point, comma)


def _check_units(cells: pl.Series, numbers: pl.Series, habits: Habits) -> None:
    units, advice = cells.str.extract(f"({UNIT})"), "Use one unit in the whole column."
    if habits.unit is None and units.count():
        habits.unit = units.drop_nulls()[0]
    # A bare amount shares its neighbours' currency, but a bare 5 could be 5% or 500%.
    if habits.unit == "%":
        unlike = units.ne_missing("%") & (numbers != 0)
        refuse(unlike, f"is not in % like other cells. {advice}")
        if habits.has_bare_numbers:
            refuse(units == "%", f"is in %, unlike earlier cells. {advice}")
    elif habits.unit:
        refuse(units != habits.unit, f"is not in {habits.unit} like other cells. {advice}")
    habits.has_bare_numbers |= (units.is_null() & (numbers != 0)).any()
