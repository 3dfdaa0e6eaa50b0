"""A file read in batches gives what it gives whole, wherever the batches fall."""

import csv
import gzip
import io
import json
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossfit.tables import (
    files,
    json_lines,
    parquet,
    read_batches,
    read_table,
    records,
    text,
    write_batches,
)

EARLY = 12  # rows before anything of interest


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("batches") / "data"


def outcome(file, kinds, piece=None):
    """Each column's values, each row's place, and the notes. With no `piece`, in one batch."""
    found, places = {name: [] for name in kinds}, []
    with pytest.MonkeyPatch.context() as patch:
        if piece:
            patch.setattr(text, "PIECE", piece)
            patch.setattr(text, "SAMPLE_LINES", 3)
            patch.setattr(text, "BLOCK", 16)
        read = read_batches if piece else lambda *args, **options: [read_table(*args, **options)]
        for table in read(file, keep_empty_rows=True):
            places += map(table.place, range(table.n_rows))
            for name, kind in kinds.items():
                found[name] += table.column(name, kind).to_list()
    return found, places, sorted(table.notes)


def column_of(early, *late, separator=";"):
    cells = [early] * EARLY + list(late)
    return f"id{separator}x\n" + "".join(f'1{separator}"{cell}"\n' for cell in cells)


JSON = '{"id": 1}\n' * EARLY
LATE = {
    "decimal comma": (column_of("1,234", "2,5"), "number", 1.234),
    "thousands comma": (column_of("1,234", "2.5"), "number", 1234),
    "thousands point": (column_of("1.234", *["7"] * 9, "2,5"), "number", 1234),
    "early decimal comma": (column_of("2,5", *["1.234"] * 9), "number", 2.5),
    "day first": (column_of("01/02/2024", "13/02/2024"), "date", datetime(2024, 2, 1)),
    "month first": (column_of("01/02/2024", "02/13/2024"), "date", datetime(2024, 1, 2)),
    "early day first": (column_of("13/2/24", *["1/2/24"] * 9), "date", datetime(2024, 2, 13)),
    "cp1252": (column_of("a", "Orléans").encode("cp1252"), "category", "a"),
    "utf-16": (column_of("👨\r\nb", "c").encode("utf-16"), "category", "👨\nb"),
    "gzip": (gzip.compress(column_of("é€", "b").encode()), "category", "é€"),
    "quoted newlines": (column_of('a\n""\n;\n\n\n\nb', "c"), "category", 'a\n"\n;\n\n\n\nb'),
    "unclosed quote": (column_of("a") + '1;"b\n' + "1;c\n" * 9, "category", "a"),
    "footer": (column_of("2", "NA") + ";\n# end\nTotal;24\n" + "\n;\n" * 9, "number", 2),
    "total as a level": (column_of("2") + "Total;24\n" + "1;2\n" * 9 + "Total;66\n", "number", 2),
    "missing": (column_of("NA", "1"), "number", None),
    "late key": (JSON + '{"X": 2}\n' + JSON, "number", None),
    "late exact key": ('{"X": 2}\n' + JSON + '{"x": 3}', "number", None),
}


@pytest.mark.parametrize("case", LATE)
def test_late_evidence_counts_from_the_first_row(case, file):
    content, kind, first = LATE[case]
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    whole = outcome(file, {"x": kind})
    assert whole[0]["x"][0] == first
    for piece in (1, 45):
        assert outcome(file, {"x": kind}, piece) == whole


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        (column_of("1\n", "ten"), "number", "line 26, column 'x': 'ten' is not a number"),
        (column_of("1") + "1;2;3\n", "number", "line 14: the header has 2 cells"),
        (column_of("1.5", "2,5"), "number", "line 14, column 'x': '2,5' has a different"),
        (column_of("$1", "€2"), "number", "line 14, column 'x': '€2' is not in"),
        (column_of("5%", "5"), "number", "line 14, column 'x': '5' is not in %"),
        (column_of("5", "5%"), "number", "column 'x': .* in %"),
        (column_of("1,234", "5"), "number", "line 2, column 'x': '1,234' is ambiguous"),
        (column_of("1/2/24", "1/3/24"), "date", "line 2, column 'x': '1/2/24' is ambiguous"),
        (column_of("13/1/24", "1/13/24"), "date", "line 14, column 'x': '1/13/24' has day"),
        ('{"x": "2,5"}\n' * EARLY + '{"x": 1.234}', "number", "line 13, .* different decimal"),
        (JSON + '{"x": 1', "number", "line 13: not one whole JSON object"),
    ],
)
def test_a_late_fault_is_placed(content, kind, message, file):
    file.write_text(content, "utf-8")
    for piece in (None, 1):
        with pytest.raises(ValueError, match=message):
            outcome(file, {"x": kind}, piece)


def test_a_late_change_of_mark_or_encoding_is_refused(file):
    file.write_text(column_of("1.234", "2,5", separator=","))
    with pytest.raises(ValueError, match=r"line 14, .* different decimal mark"):
        outcome(file, {"x": "number"}, 1)
    file.write_bytes(column_of("é").encode() + "1;é\n".encode("cp1252"))
    with pytest.raises(ValueError, match="starts as text in utf_8"):
        outcome(file, {"x": "category"}, 1)


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(st.lists(st.text('a,"\n', min_size=1, max_size=8), max_size=12), st.integers(1, 20))
def test_quoted_cells_come_back_as_the_csv_module_wrote_them(file, cells, piece):
    cells = ["b", "b", "b", "b", *(f"<{cell}>" for cell in cells)]
    csv.writer(written := io.StringIO()).writerows([("id", "x"), *enumerate(cells)])
    file.write_text(written.getvalue())
    assert outcome(file, {"x": "category"}, piece)[0]["x"] == cells


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.lists(st.text('a,"" \n', max_size=6).map("{}\n".format), min_size=1, max_size=6))
def test_stray_quotes_give_the_same_records_wherever_the_text_is_cut(pieces):
    def split(pieces):
        texts = records.whole_records(pieces, ",", "data")
        frames = [records.split_records(piece[:-1], ",", line) for piece, line in texts]
        return pl.concat(frames).rows()

    assert split(pieces) == records.split_records("".join(pieces)[:-1], ",").rows()


def test_sparse_json_is_cut_by_its_cells(file, monkeypatch):
    monkeypatch.setattr(json_lines, "CELLS", 20)
    file.write_text("\n".join(json.dumps({f"k{row}": row}) for row in range(9)))
    tables = [(table.n_rows, table.columns) for table in read_batches(file)]
    assert len(tables) > 2
    assert {tuple(columns) for _, columns in tables} == {tuple(f"k{row}" for row in range(9))}
    assert read_table(file).column("k5").to_list() == [*[None] * 5, 5, None, None, None]


@pytest.fixture
def parts(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CELLS", 1)
    monkeypatch.setattr(parquet, "BYTES_AT_ONCE", 1)
    pl.DataFrame({"x": range(450), "^c.*$": "1"}).write_parquet(tmp_path / "part.2.parquet")
    pl.DataFrame({"^c.*$": ["2", "b"], "x": [0.5, None]}).write_parquet(
        tmp_path / "part.10.parquet"
    )
    (tmp_path / "_SUCCESS").touch()
    return tmp_path


@pytest.mark.parametrize("name", ["", "*.parquet", "**/part*"])
def test_parquet_parts_are_one_table(parts, name):
    assert read_table(parts / name).column("x").to_list() == [*range(450), 0.5, None]
    columns = [table.column("x") for table in read_batches(parts / name)]
    assert [(len(x), x.dtype) for x in columns] == [(n, pl.Float64) for n in (200, 200, 50, 2)]
    with pytest.raises(ValueError, match=r"row 2 of .*part\.10\.parquet, column .*'b' is not a"):
        read_table(parts / name).column("^c.*$", "number")


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"x": [1]}, "Only one of .* has the column"), ({"x": ["1"], "^c.*$": "a"}, "type String")],
)
def test_parts_that_differ_are_refused(parts, columns, message):
    pl.DataFrame(columns).write_parquet(parts / "part.11.parquet")
    with pytest.raises(ValueError, match=message):
        read_table(parts)
    with pytest.raises(ValueError, match=r"must all be Parquet; .*_SUCCESS is not"):
        read_table(parts / "*")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_batches_are_written_as_one_table_or_not_at_all(tmp_path, name):
    def frames(failing):
        yield from pl.DataFrame({"x": [1.5, 2, 3], "y": ["a", None, "c"]}).iter_slices(2)
        if failing:
            raise ValueError("a late fault")

    write_batches(frames(failing=False), path := tmp_path / name)
    written = path.read_bytes()
    assert outcome(path, {"x": None, "y": None})[0] == {"x": [1.5, 2, 3], "y": ["a", None, "c"]}
    with pytest.raises(ValueError, match="a late fault"):
        write_batches(frames(failing=True), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (written, [path])


def test_gzipped_parquet(file):
    pl.DataFrame({"x": [1, 2]}).write_parquet(file)
    file.write_bytes(gzip.compress(file.read_bytes()))
    assert read_table(file).column("x").to_list() == [1, 2]


def test_only_a_file_read_whole_has_a_limit_on_its_unpacked_size(file, monkeypatch):
    monkeypatch.setattr("lossfit.tables.read.MAX_UNPACKED", 1000)
    file.write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * (files.BLOCK // 100)))
    assert sum(table.n_rows for table in read_batches(file)) == files.BLOCK // 100
    with pytest.raises(ValueError, match="unpacks to over the limit"):
        read_table(file)


@pytest.mark.parametrize("start", ["", "Title\n", "{"])
def test_too_many_columns_are_refused(file, monkeypatch, start):
    monkeypatch.setattr("lossfit.tables.batch.MAX_COLUMNS", 2)
    file.write_text(start + ('"a": 1, "b": 2, "c": 3}' if start == "{" else "a,b,c\n1,2,3\n"))
    with pytest.raises(ValueError, match="limit of 2 columns"):
        read_table(file)


def test_overlong_lines_and_quotes_are_refused(file, monkeypatch):
    monkeypatch.setattr(text, "MAX_RECORD", 50)
    monkeypatch.setattr(records, "MAX_RECORD", 50)
    for late, message in [("1;" + "a" * 99, "line of over 50"), ('1;"' + "a\n" * 99, "14: a doub")]:
        file.write_text(column_of("a") + late)
        with pytest.raises(ValueError, match=message):
            outcome(file, {}, 1)
