"""Reading dates and times as people write them."""

import polars as pl

from lossfit.tables.faults import Undecided, refuse
from lossfit.tables.habits import Habits

ISO_FORMATS = ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ"]
MONTH_NAME = (
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
)
CLOCK = (
    r"[ t,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?$"
)
# Each shape guards its format, which alone would take 1-2-24 for a day in the year 1.
SHAPES = {
    r"\d{4}-\d\d?-\d\d?": "%Y-%m-%d",
    r"\d{8}": "%Y%m%d",
    r"\d\d?-[a-z]{3}-\d{4}": "%d-%b-%Y",
    r"\d\d?-[a-z]{3}-\d\d": "%d-%b-%y",
    r"[a-z]{3}-\d\d?-\d{4}": "%b-%d-%Y",
    r"\d{4}-[a-z]{3}-\d\d?": "%Y-%b-%d",
}

# Spreadsheets count days from the end of 1899. Smaller counts could as well be days since 1970.
SERIAL_1970, SERIAL_2100 = 25569, 73051


def from_serials(cells: pl.Series) -> pl.Series:
    """Write out spreadsheets' day counts, such as 45322, as dates; null for all other cells."""
    days = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    days = days.set(~days.is_between(SERIAL_1970, SERIAL_2100, closed="left"), None)
    seconds = ((days - SERIAL_1970) * 86400).round().cast(pl.Int64)
    return (1000 * seconds).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%d %H:%M:%S")


def try_dates(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Read `cells` day first and month first, giving null for those that are no such date."""
    cell, day = pl.col("cell"), pl.col("day")
    calendar = (
        cell.str.replace(CLOCK, "")
        .str.replace(r"^\d\.\d\d?\.\d\d$|^\d\d\.\d\.\d\d$", "")  # 1.2.10 is a version number
        .str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+", "")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1")
        .str.replace(MONTH_NAME, "$1")
        .str.replace(r"^((?:19|20)\d\d-\d\d)$", "$1-01")
        .str.replace_all(r"[-/., ]+", "-")
        .str.replace(r"^([a-z]{3}-\d{4})$", "01-$1")
    )

    def reading(order: str) -> pl.Expr:
        shapes = SHAPES | {r"\d\d?-\d\d?-\d{4}": f"{order}-%Y", r"\d\d?-\d\d?-\d\d": f"{order}-%y"}
        midnight = pl.coalesce(
            pl.when(day.str.contains(f"(?-u)^{shape}$"))
            .then(day)
            .str.to_datetime(form, time_unit="us", strict=False)
            for shape, form in shapes.items()
        )
        return (midnight + _time_in_utc()).alias(order)

    parts = cells.str.to_lowercase().to_frame("cell")
    parts = parts.select(day=calendar, clock=cell.str.extract_groups(CLOCK)).unnest("clock")
    day_first, month_first = parts.select(reading("%d-%m"), reading("%m-%d"))
    return day_first, month_first


def _time_in_utc() -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half")
    hour = (
        pl.when(half.is_null())
        .then(part("hour"))
        .otherwise(part("hour") % 12 + 12 * (half == "pm"))
    )
    offset = (60 * part("hours") + part("minutes")) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    seconds = 60 * (60 * hour + part("minute") - offset) + part("second")
    return (1e6 * seconds).round().cast(pl.Int64).cast(pl.Duration("us"))


def parse_dates(cells: pl.Series, habits: Habits) -> pl.Series:
    """Read trimmed cells, null where missing, with one order of day and month for them all."""
    if cells.str.contains(r"^[0-9]{4}-").all():
        for form in ISO_FORMATS:
            if cells.drop_nulls().head(1).str.to_datetime(form, strict=False).count():
                dates = cells.str.to_datetime(form, time_unit="us", strict=False)
                if dates.null_count() == cells.null_count():
                    return dates
    distinct = cells.unique()
    positions = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    day_first, month_first = (dates.gather(positions) for dates in try_dates(distinct))
    present = cells.is_not_null()
    refuse(
        present & day_first.is_null() & month_first.is_null(),
        "is not a date. Write it as YYYY-MM-DD, or leave the cell empty.",
    )
    dates = habits.choose(month_first, day_first)
    refuse(
        present & dates.is_null(),
        "has day and month in a different order from other cells. Write dates as YYYY-MM-DD.",
    )
    if habits.reading is None:
        refuse(
            day_first != month_first,
            "is ambiguous: no date in the column shows whether the day or the month comes first. "
            "Write dates as YYYY-MM-DD.",
            Undecided,
        )
    return dates
