"""Reading numbers as people write them."""

from typing import NamedTuple

import polars as pl

from lossfit.tables.faults import refuse

MISSING = {
    *("", "-", "--", "–", "—", ".", "?", "\\n", "<na>", "n.a.", "n/a", "na", "nan", "nat"),
    *("missing", "nil", "none", "null"),
    *("#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!"),
}
UNIT = r"(?:(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF|JPY|kr|zł|%)"


class Marks(NamedTuple):
    """The roles that a point and a comma can have in a file. One that has both is ambiguous."""

    decimal: str = ".,"
    thousands: str = ","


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


def settle_points(cells: pl.Series) -> pl.Series:
    """In a format with numbers of its own, keep text such as "2,5" from turning 1.234 into 1234."""
    if not cells.str.contains(r"^[^\pL]*[0-9],[0-9]").any():
        return cells
    return cells.str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0")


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


def parse_numbers(cells: pl.Series, marks: Marks) -> pl.Series:
    """Read trimmed cells, null where missing, with one decimal mark for the whole column."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count() or (
        "." in marks.thousands and cells.str.contains(r"\.[0-9]{3}\b").any()
    ):
        numbers = _parse_formatted(cells, marks)
    refuse(numbers.is_infinite(), "is not a finite number. Correct it, or leave the cell empty.")
    return numbers


def _parse_formatted(cells: pl.Series, marks: Marks) -> pl.Series:
    point, comma = try_numbers(cells, "."), try_numbers(cells, ",")
    present = cells.is_not_null()
    refuse(
        present & point.is_null() & comma.is_null(),
        "is not a number. Correct it, leave the cell empty, or leave the column out.",
    )
    numbers = comma if comma.null_count() < point.null_count() else point
    refuse(
        present & numbers.is_null(),
        "has a different decimal mark from other cells. Use one mark in the whole column.",
    )
    units = cells.str.extract(f"({UNIT})")
    if units.count():
        first = units.drop_nulls()[0]
        # A bare amount shares its neighbours' currency, but a bare 5 could be 5% or 500%.
        unlike = units.ne_missing(first) & (numbers != 0) if first == "%" else units != first
        refuse(unlike, f"is not in {first} like other cells. Use one unit in the whole column.")
    if point.null_count() == comma.null_count() and (differ := point != comma).any():
        mark = "," if "," in cells.filter(differ)[0] else "."
        if mark in marks.decimal and mark in marks.thousands:
            refuse(
                differ,
                f"is ambiguous: {mark!r} could mark decimals or thousands. "
                "Remove the thousands separators, or add a 0 after the decimals.",
            )
        return comma if (mark == ",") == (mark in marks.decimal) else point
    return numbers
