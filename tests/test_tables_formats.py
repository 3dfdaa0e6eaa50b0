"""Workbooks and JSON Lines give the values that a clean CSV file would."""

import gzip
import io
import json
import re
import zipfile
from datetime import date, datetime, time

import pytest
import xlsxwriter

from lossfit.tables.read import parse_table

HEADER = ["day", "city", "spend"]
ROWS = [[date(2024, 1, 31), "Oslo", 10.5], [date(2024, 2, 1), "Graz", 0], [None, "NA", 1200]]
VALUES = {
    "day": [datetime(2024, 1, 31), datetime(2024, 2, 1), None],
    "city": ["Oslo", "Graz", "NA"],
    "spend": [10.5, 0, 1200],
}


def workbook(*sheets, hidden=()):
    content = io.BytesIO()
    with xlsxwriter.Workbook(
        content, {"default_date_format": "dd/mm/yy", "in_memory": True}
    ) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        sheet.activate()
        for position in hidden:
            book.worksheets()[position].hide()
    return content.getvalue()


def values(content, **options):
    table = parse_table(
        content.encode() if isinstance(content, str) else content, "data", **options
    )
    return {name: table.column(name).to_list() for name in table.columns}


TABLE = [HEADER, *ROWS]
WORKBOOKS = {
    "clean": lambda: workbook(TABLE),
    "titles": lambda: workbook([[], ["Sales"], ["By:", "Ann"], [], *TABLE]),
    "margin": lambda: workbook([[None, *row] for row in TABLE]),
    "units and total": lambda: workbook(
        [HEADER, ["", "", "EUR"], *ROWS, [], ["Total", "", 1210.5]]
    ),
    "cover sheets": lambda: workbook([], [["Notes"], ["By:", "Ann"], ["On:", "Monday"]], TABLE),
    "hidden sheet": lambda: workbook([["a", "b"], [1, 2]], TABLE, hidden=[0]),
    "typed as text": lambda: workbook(
        [*TABLE[:2], ["1 Feb 2024", " Graz ", "0"], ["-", "NA", "1,200"]]
    ),
}


@pytest.mark.parametrize("form", WORKBOOKS)
def test_saved_workbooks_give_the_clean_values(form):
    assert values(WORKBOOKS[form]()) == VALUES


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1 / 3, 1.234e-12, 1234567890123456, 1.234], None),
        ([datetime(2024, 1, 31, 13, 30, 5), datetime(2024, 1, 2)], None),
        (['"quoted"', "two\nlines", "a\tb", '5" disk'], None),
        ([True, False], [1, 0]),
        ([time(13, 30), time(0, 0)], ["13:30:00", "00:00:00"]),
    ],
)
def test_typed_cells_keep_their_values(cells, expected):
    assert values(workbook([["id", "x"], *([1, cell] for cell in cells)]))["x"] == (
        expected or cells
    )


def test_a_fault_is_placed_by_sheet_and_row():
    content = workbook([], [[], ["Sales"], HEADER, [None, "a\nb", 1], *ROWS, [None, "Rome", "ten"]])
    with pytest.raises(ValueError, match=re.escape("(sheet 'Sheet2'), row 8, column 'spend'")):
        values(content)


def test_predictions_line_up_with_a_sheets_empty_rows():
    for rows in ([["x", "y"], [1, 1], [], [2, 2]], [["x"], [1], [], [2]]):
        assert values(workbook(rows), keep_empty_rows=True)["x"] == [1, None, 2]


def test_a_decimal_comma_in_text_cannot_rescale_typed_numbers():
    sheet, lines = workbook([["id", "x"], [1, 1.234], [2, "2,5"]]), '{"x": 1.234}\n{"x": "2,5"}'
    for content in (sheet, lines):
        with pytest.raises(ValueError, match="different decimal mark"):
            values(content)


def test_workbooks_that_hold_no_table():
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as folder:
        folder.writestr("data.csv", "a,b\n1,2\n")
    for content, message in [
        (workbook([]), "is empty"),
        (workbook([HEADER]), "no rows of data"),
        (workbook(TABLE)[:-200], "damaged"),
        (archive.getvalue(), "other archive"),
    ]:
        with pytest.raises(ValueError, match=message):
            values(content)


def test_a_sheet_is_refused_for_a_stray_value_but_not_for_a_format():
    def with_far_cell(value):
        with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
            sheet = book.add_worksheet()
            sheet.write_column("A1", ["x", 1])
            sheet.write("XFD20000", value, book.add_format({"bold": True}))
        return content.getvalue()

    assert values(with_far_cell(None)) == {"x": [1]}
    with pytest.raises(ValueError, match="stray cells"):
        values(with_far_cell(1))


LINES = "".join(json.dumps(dict(zip(HEADER, row, strict=True)), default=str) + "\n" for row in ROWS)
JSON_LINES = {
    "clean": LINES,
    "gzip": gzip.compress(LINES.encode(), mtime=0),
    "utf-16": LINES.encode("utf-16"),
    "blank lines": "\r\n" + LINES.replace("\n", "\r \r"),
    "comments": "```json\n// sales\n" + LINES + "```",
    "absent key": LINES.replace('"day": null, ', ""),
    "NaN": LINES.replace("null", "NaN"),
    "number as text": LINES.replace("1200", '"$1,200"'),
}


@pytest.mark.parametrize("form", JSON_LINES)
def test_saved_json_lines_give_the_clean_values(form):
    assert values(JSON_LINES[form]) == VALUES


def test_nested_values_and_late_keys():
    text = '{"user": {"age": 30}, "new": true}\n{}\n{"tags": ["a\u2028"], "new": false}'
    assert values(text) == {
        "user.age": [30, None, None],
        "new": [1, None, 0],
        "tags": [None, None, '["a\u2028"]'],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINES + '\n{"spend": "ten"}', "line 5, column 'spend': 'ten' is not a number"),
        (LINES + '{"spend": 1', "line 4: not one whole JSON object"),
        (LINES + "[1]", "line 4: not one whole JSON object"),
        ('[{"a": 1}]', "JSON array"),
        ("{}", "no columns"),
        ('{"a": "\\ud800"}', "half a character"),
    ],
)
def test_refused_json(text, message):
    with pytest.raises(ValueError, match=message):
        values(text)
