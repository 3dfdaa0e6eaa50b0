"""Damaged files give a result or a ValueError that names them: no crash, hang or other error."""

import gzip
import hashlib
import io
import json
import re
import zipfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_model_file import CURRENT, archived, places, rows
from test_tables import CLEAN
from test_tables_formats import LINES, TABLE, workbook

from lossfit import load
from lossfit.tables.read import parse_table

SEEDED = settings(derandomize=True, max_examples=60, deadline=None, database=None)
ODD_VALUES = [None, True, -1, 0, 10**9, 10**400, 1e308, float("nan"), "", "text", [], [[]], {}]
ODD_TEXT = ["", "0", "1", "2", "-1", "9", "99", "4294967296", "nan", "x", " ", "\n", "=", "\0"]
MODELS = sorted(path.name for path in CURRENT.glob("*.lossfit"))


def parquet():
    pl.read_csv(CLEAN.encode()).write_parquet(content := io.BytesIO(), compression="uncompressed")
    return content.getvalue()


TABLES = {
    "csv": ("Title\n" + CLEAN + '4,"a,\nb","1,5"\nTotal,,9\n').encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "json": (LINES + '{"a": {"b": [1, true]}, "": "\\u00e9"}').encode(),
    "parquet": parquet(),
    "xlsx": workbook(TABLE),
}


@st.composite
def mutated(draw, content):
    """With a few runs of bytes replaced, dropped or added, and perhaps cut short."""
    for _ in range(draw(st.integers(1, 3))):
        at, new = draw(st.integers(0, len(content))), draw(st.binary(max_size=3))
        content = content[:at] + new + content[at + draw(st.sampled_from([len(new), 0, 2])) :]
    return content[: draw(st.none() | st.integers(0, len(content)))]


@pytest.mark.parametrize("form", TABLES)
@settings(SEEDED, max_examples=15)
@given(data=st.data())
def test_a_table_with_mutated_bytes(form, data):
    message = "the file"
    try:
        table = parse_table(data.draw(mutated(TABLES[form])), "the file")
        assert all(len(table.column(name)) == table.n_rows for name in table.columns)
    except ValueError as error:
        message = str(error)
    assert "the file" in message


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "model"


def entries(name):
    with zipfile.ZipFile(CURRENT / name) as archive:
        return {entry: archive.read(entry) for entry in archive.namelist() if entry != "checksum"}


def changed(text, value, data):
    node = document = json.loads(text)
    *way, last = data.draw(st.sampled_from(list(places(document))))
    for key in way:
        node = node[key]
    node[last] = value
    return json.dumps(document)


def check_model(path, contents):
    """The checksum is made to match, as by a tool that rewrites files."""
    checksum = hashlib.sha256(b"".join(contents.values())).hexdigest()
    model, message = None, str(path)
    try:
        model = load(archived(path, {**contents, "checksum": checksum}))
        assert len(model.predict(rows(CURRENT).head(5))) == 5
    except ValueError as error:
        message = str(error)
    assert model or str(path) in message


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@SEEDED
@given(name=st.sampled_from(MODELS), data=st.data())
def test_a_model_with_mutated_bytes(path, name, data):
    contents = entries(name)
    entry = data.draw(st.sampled_from(sorted(contents)))
    check_model(path, {**contents, entry: data.draw(mutated(contents[entry]))})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(SEEDED, max_examples=120)
@given(name=st.sampled_from(MODELS), value=st.sampled_from(ODD_VALUES), data=st.data())
def test_a_model_with_a_changed_field(path, name, value, data):
    contents = entries(name)
    entry = data.draw(st.sampled_from([k for k, text in contents.items() if text[:1] == b"{"]))
    check_model(path, {**contents, entry: changed(contents[entry], value, data).encode()})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(SEEDED, max_examples=120)
@given(new=st.sampled_from(ODD_TEXT), cut=st.sampled_from([False, False, True]), data=st.data())
def test_a_model_with_changed_or_truncated_trees(path, new, cut, data):
    contents = entries("ziln.lossfit")
    predictor = json.loads(contents["predictors/0"])
    text = predictor["boosters"][0]["model"]
    start, end = data.draw(st.sampled_from([x.span() for x in re.finditer(r"[-.\w]+", text)][:400]))
    text = text[:start] + new + ("" if cut else text[end:])
    trees = re.findall(r"(?s)Tree=.*?\n\n\n", text)
    sizes = " ".join(str(len(tree)) for tree in trees)
    predictor["boosters"][0]["model"] = re.sub("tree_sizes=.*", f"tree_sizes={sizes}", text)
    check_model(path, {**contents, "predictors/0": json.dumps(predictor).encode()})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(SEEDED, max_examples=120)
@given(value=st.sampled_from([*ODD_VALUES, *ODD_TEXT[:8], 1, 2, 5]), data=st.data())
def test_a_model_with_changed_xgboost_trees(path, value, data):
    contents = entries("xgboost.lossfit")
    predictor = json.loads(contents["predictors/0"])
    booster = predictor["boosters"][0]
    booster["model"] = changed(booster["model"], value, data)
    check_model(path, {**contents, "predictors/0": json.dumps(predictor).encode()})
