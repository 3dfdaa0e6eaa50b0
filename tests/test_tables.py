"""Files as people save them give the clean file's values, or a message that says what to fix."""

import gzip
import re
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossfit.tables import read_table, write_table
from lossfit.tables.read import parse_table

CLEAN = "id,city,spend\n1,Orléans,10.5\n2,Oslo,0\n3,Graz,1200\n"
VALUES = {"id": [1, 2, 3], "city": ["Orléans", "Oslo", "Graz"], "spend": [10.5, 0, 1200]}
HEADER, BODY = CLEAN.split("\n", 1)


def parse(content):
    return parse_table(content.encode() if isinstance(content, str) else content, "data.csv")


def values(table):
    return {name: table.column(name).to_list() for name in table.columns}


def table_of(cells, separator=","):
    return parse(f"id{separator}x\n" + "".join(f'1{separator}"{cell}"\n' for cell in cells))


SAVED_AS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-32", "cp1252"]},
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in [";", "\t", "|", ", "]},
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n\n"),
    "empty rows": CLEAN.replace("\n", "\n,,\n"),
    "space before quote": CLEAN.replace(",1200", ', "1,200" '),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER + ",\n" + BODY,
    "index column": "," + HEADER + "\n" + re.sub(r".+", r"7,\g<0>", BODY),
    "titles": "Report,,\nSales, by city\n" + CLEAN,
    "details": "Exported:,2024-01-31\nBy:,Ann\n" + CLEAN,
    "comments": "# one, two, three\n# four\n" + CLEAN + "# end\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "units": HEADER + "\n,,EUR\n" + BODY,
    "total": CLEAN + "Total,,1210.5\n",
    "full total": CLEAN + "6,Total,1210.5\n",
    "separate accent": CLEAN.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_forms_give_the_clean_values(form):
    assert values(parse(SAVED_AS[form])) == VALUES


@pytest.mark.parametrize(
    "text", ["é", "Ñ°±", "29 ℃, ㎡ №", "Пуду", "猾欢", "👨‍💻✅", "coding: cp1252 é"]
)
def test_utf8_is_never_taken_for_another_encoding(text):
    table = table_of([text])
    assert table.column("x").to_list() == [text]
    assert table.notes == []


def test_lines_are_counted_through_titles_blanks_and_quoted_newlines():
    table = parse('Title\nRun 2\na,b\n1,"x\ny, ""z"""\n\n2,5" disk\n3,w\n')
    assert table.verbatim("b").to_list() == ['x\ny, "z"', '5" disk', "w"]
    assert [table.place(row) for row in range(table.n_rows)] == ["line 4", "line 7", "line 8"]
    assert table.notes == ["Skipped 2 title rows from line 1 of data.csv."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n1\n2\n", {"y": [1, 2]}),
        ('y\n1\n""\n', {"y": [1, None]}),
        ("y\na\nb;c\nd\n", {"y": ["a", "b;c", "d"]}),
        (",y\n0,5\n1,6\n", {"y": [5, 6]}),
        ("#,y\n1,5\n2,6\n", {"#": [1, 2], "y": [5, 6]}),
        ("a,b\n#f00,1\n#0f0,2\n", {"a": ["#f00", "#0f0"], "b": [1, 2]}),
        ("a,b\nx,-\ny,2\n", {"a": ["x", "y"], "b": [None, 2]}),
        ("a,b\nNA,NA\n1,2\n", {"a": [None, 1], "b": [None, 2]}),
        ("a,b\nBP,1\nEni,2\nTotal,7\n", {"a": ["BP", "Eni", "Total"], "b": [1, 2, 7]}),
        ("a,b\nx|y|z,1\nu|v|w,2\n", {"a": ["x|y|z", "u|v|w"], "b": [1, 2]}),
        ("a,2023,2024\nx,1,2\n", {"a": ["x"], "2023": [1], "2024": [2]}),
        ("a,b\nTRUE,\n1,y\n0,x\n", {"a": [1, 1, 0], "b": [None, "y", "x"]}),
        ('a,b\n1,"x, y\nz"\n', {"a": [1], "b": ["x, y\nz"]}),
        ("a,a\n1,1\n", {"a": [1]}),
    ],
)
def test_data_is_not_mistaken_for_layout(text, expected):
    assert values(parse(text)) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$84,835.00 ", "-$5", "($1,000)", "7"], [84835, -5, -1000, 7]),
        (["1.234,5 €", "1\u00a0000", "−2,5"], [1234.5, 1000, -2.5]),
        (["1,234", "12,34,567", "1'000"], [1234, 1234567, 1000]),
        (["12.3%", "0", "5 %"], [0.123, 0, 0.05]),
        (["1e3", "+.5", "NA", "nan", "#DIV/0!", "-", ""], [1000, 0.5, *[None] * 5]),
        (["TRUE", "false", "True"], [1, 0, 1]),
        (["NA", "None", " Oslo ", "N/A", ""], ["NA", "None", "Oslo", None, None]),
        (["007", "12"], ["007", "12"]),
        (["18.00.00", "19.00.00"], ["18.00.00", "19.00.00"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1/2/2024", "31.01.24"], [datetime(2024, 2, 1), datetime(2024, 1, 31)]),
        (["1/2/2024", "1/31/24", ""], [datetime(2024, 1, 2), datetime(2024, 1, 31), None]),
        (
            ["5 Mar 2024", "Tue, March 5th, 2024", "05-MAR-24", "2024/3/5"],
            [datetime(2024, 3, 5)] * 4,
        ),
        (["2024-03", "March 2024"], [datetime(2024, 3, 1)] * 2),
        (["2024-03-05 00:08:23.438"], [datetime(2024, 3, 5, 0, 8, 23, 438000)]),
        (
            ["2024-03-25T13:30:00Z", "2024-03-25 08:00-05:30", "3/25/2024 1:30 PM"],
            [datetime(2024, 3, 25, 13, 30)] * 3,
        ),
    ],
)
def test_inferred_values(cells, expected):
    assert table_of(cells).column("x").to_list() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "about 3"], "line 4, column 'x': 'about 3' is not a number"),
        (["1", "1e999", "3"], "line 3, column 'x': '1e999' is not a finite number"),
        (["1.5", "2,5", "3.5"], "line 3, column 'x': '2,5' has a different decimal mark"),
        (["5", "1,234"], "line 3, column 'x': '1,234' is ambiguous"),
        (["5", "1.234"], "line 3, column 'x': '1.234' is ambiguous"),
        (["$1", "€2"], "line 3, column 'x': '€2' is not in $"),
        (["5%", "5"], "line 3, column 'x': '5' is not in %"),
        (["01/01/2024", "01/02/2024"], "line 3, column 'x': '01/02/2024' is ambiguous"),
        (["13/1/2024", "14/1/2024", "1/15/2024"], "line 4, column 'x': '1/15/2024' has day and"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], "line 3, column 'x': '2024-02-30' is not a"),
    ],
)
def test_a_bad_cell_is_named_and_spares_other_columns(cells, message):
    table = table_of(cells, ";")
    assert table.column("id").to_list() == [1] * len(cells)
    with pytest.raises(ValueError, match=re.escape(message)):
        table.column("x")


@pytest.mark.parametrize(
    "cells", [["007", "12"], ["12 kg", "15 kg"], ["Oslo", "oslo"], ["unknown", "unknown", "3.5"]]
)
def test_doubtful_categories_get_one_note(cells):
    table = table_of(cells)
    assert table.column("x").to_list() == table.column("X").to_list() == cells
    assert len(table.notes) == 1


def test_a_given_kind_overrides_inference():
    table = parse("code,day,gap\n12,20240131,\n")
    assert table.column("code", "category").to_list() == ["12"]
    assert table.column("day", "date").to_list() == [datetime(2024, 1, 31)]
    for kind, dtype in [
        ("number", pl.Float64),
        ("category", pl.String),
        ("date", pl.Datetime("us")),
    ]:
        assert table.column("gap", kind).dtype == dtype


def test_serial_dates_are_read_where_a_date_is_due(tmp_path):
    expected = [datetime(2024, 1, 31), datetime(2024, 1, 31, 18), None]
    write_table(pl.DataFrame({"x": [45322.0, 45322.75, None]}), tmp_path / "days.parquet")
    for table in (
        table_of(["45322", "45322,75", ""], ";"),
        table_of(["31/01/2024", "45322.75", "NA"]),
        read_table(tmp_path / "days.parquet"),
    ):
        assert table.column("x", "date").to_list() == expected
        assert "is read as 2024-01-31" in table.notes[-1]
    assert table_of(["45322"]).column("x").to_list() == [45322]
    for count in ["19753", "1706659200"]:  # days and seconds since 1970
        with pytest.raises(ValueError, match=f"line 2, column 'x': '{count}' is not a date"):
            table_of([count]).column("x", "date")


def test_names_forgive_case_and_spacing():
    table = parse(" First Spend ,Age,AGE\n1,2,3\n")
    assert table.columns == ["First Spend", "Age", "AGE"]
    assert table.column("first_spend").name == "first_spend"
    assert table.find("AGE") == "AGE"
    with pytest.raises(ValueError, match="could be 'Age' or 'AGE'"):
        table.find("age")
    with pytest.raises(ValueError, match="Did you mean 'First Spend'"):
        table.find("frist spend")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (" \n,,\n", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN + "4,Rome,1,200\n", "line 5: the header has 3 cells but this row has 4"),
        (CLEAN + "4,Rome\n", "line 5: the header has 3 cells but this row has 2"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: the header has 2 cells but this row has 3"),
        ("y\n1,5\n2,5\n", "line 2: .* Put double quotes"),
        ("a,a\n1,2\n", "2 different columns named 'a'"),
        (b"PK\x03\x04\x14\x00", "Excel workbook"),
        (b'[\n  {"a": 1}]', "JSON"),
        (bytes(range(256)), "not text"),
        (b"PAR1\0\0", "damaged Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
    ],
)
def test_refused_files(content, message):
    with pytest.raises(ValueError, match=message):
        values(parse(content))


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(ValueError, match="is a folder"):
        read_table(tmp_path)
    with pytest.raises(ValueError, match="does not exist"):
        read_table(tmp_path / "absent.csv")


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame({"count": [1, 2], "code": ["1.5", "2"], "=text": ["=1", "NULL"]})
    write_table(frame, tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet")
    assert values(table) == frame.to_dict(as_series=False)
    assert table.column("count", "number").dtype == pl.Int64
    assert table.column("code", "number").to_list() == [1.5, 2]
    assert "numbers stored as text" in table.notes[0]
    assert table.place(1) == "row 2"


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "out[1].txt"])
def test_written_files_read_back(tmp_path, name):
    write_table(pl.DataFrame(VALUES), tmp_path / name)
    assert values(read_table(tmp_path / name)) == VALUES
    assert (tmp_path / name).read_bytes().startswith(b"id\t") == (name == "out.TSV")


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_stay_text_and_numbers_stay_numbers(capsys, dtype):
    formulas, harmless = ["=1+1", "@x", "+cmd", "-1+2", " =A1"], ["-5", "-1.5e-3", "-", "a=b"]
    text = pl.Series([*formulas, *harmless, None], dtype=dtype)
    write_table(pl.DataFrame({"=name": text, "y": -5}), None)
    cells = [*("'" + cell for cell in formulas), *harmless, ""]
    assert capsys.readouterr().out.splitlines() == ["'=name,y", *(f"{cell},-5" for cell in cells)]


def test_a_column_that_csv_cannot_hold_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="cannot hold column 'tags'"):
        write_table(pl.DataFrame({"tags": [["a"]]}), tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == []


PIECES = [*',,;\t"\n\n\r #.%-a1é\0٣', "sep=", "Total", "1,234", "1/2/24", " 9:30", "NA", "a,b\n"]
TABLE_LIKE = st.lists(st.sampled_from(PIECES), max_size=30).map(
    lambda parts: "".join(parts).encode()
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.binary() | TABLE_LIKE, st.sampled_from([None, "number", "category", "date"]))
def test_any_bytes_give_a_table_or_a_message(content, kind):
    message = "data.csv"
    try:
        table = parse(content)
        for name in table.columns:
            assert len(table.column(name, kind)) == table.n_rows
    except ValueError as error:
        message = str(error)
    assert "data.csv" in message


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.sampled_from(["", "1", " x", '"y"', '"', '"1,5"', "#"])] * 2)))
def test_the_fast_path_reads_what_the_general_one_does(rows):
    def outcome(text):
        try:
            table = parse(text)
        except ValueError as error:
            return str(error)
        return {name: table.verbatim(name).to_list() for name in table.columns}, table.notes

    text = "a,b\n" + "".join(",".join(row) + "\n" for row in rows)
    assert outcome(text) == outcome(text + " \n")  # a blank line rules out the fast path
