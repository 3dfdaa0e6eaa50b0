"""Tables of every library become the same matrix."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from lossfit import Regressor, features, load
from lossfit.features import Features, Table

ROWS = 400


def cells():
    rng = np.random.default_rng(0)
    start = dt.datetime(2024, 1, 1)
    whole = {
        "amount": rng.normal(size=ROWS).tolist(),
        "visits": rng.integers(0, 9, ROWS).tolist(),
        "member": (rng.random(ROWS) < 0.5).tolist(),
        "city": rng.choice(["Oslo", "Lima", "São Paulo"], ROWS).tolist(),
        "day": [(start + dt.timedelta(int(n))).date() for n in rng.integers(0, 700, ROWS)],
        "moment": [start + dt.timedelta(minutes=int(n)) for n in rng.integers(0, 10**6, ROWS)],
        "wait": [dt.timedelta(seconds=int(n)) for n in rng.integers(0, 10**6, ROWS)],
    }
    return {
        name: [None if rng.random() < 0.1 else cell for cell in column]
        for name, column in whole.items()
    }


CELLS = cells()
POLARS, ARROW, PANDAS = pl.DataFrame(CELLS), pa.table(CELLS), pd.DataFrame(CELLS)
FORMS = {
    "polars": POLARS,
    "polars lazy": POLARS.lazy(),
    "polars categorical": POLARS.cast({"city": pl.Categorical}),
    "polars enum": POLARS.cast({"city": pl.Enum(["unused", "Oslo", "São Paulo", "Lima"])}),
    "polars in a zone": POLARS.with_columns(
        pl.col("moment").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    ),
    "arrow": ARROW,
    "arrow chunks": pa.concat_tables([ARROW[:100], ARROW[100:]]),
    "arrow batch": ARROW.to_batches()[0],
    "arrow dictionary": ARROW.set_column(3, "city", ARROW["city"].dictionary_encode()),
    "pandas": PANDAS,
    "pandas objects": pd.DataFrame(CELLS, dtype=object),
    "pandas nullable": PANDAS.convert_dtypes(),
    "pandas on arrow": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": PANDAS.astype({"city": "category"}).set_axis(range(ROWS, 0, -1)),
    "pandas in a zone": PANDAS.assign(
        moment=PANDAS["moment"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "numpy objects": np.array(list(CELLS.values()), dtype=object).T,
    "lists": POLARS.rows(),
}


def encoded(X, new=None):
    return Features.fit(Table(X)).transform(Table(X if new is None else new))


@pytest.fixture(scope="module")
def labels():
    matrix = np.nan_to_num(encoded(POLARS))
    return (matrix / (matrix.std(axis=0) + 1e-9)).sum(axis=1)


@pytest.fixture(scope="module")
def model(engine, labels):
    return engine.regressor("mse", brief=True).fit(POLARS, labels)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_predictions(engine, model, labels, form):
    X, expected = FORMS[form], model.predict(POLARS)
    np.testing.assert_array_equal(encoded(X), encoded(POLARS))
    np.testing.assert_array_equal(model.predict(X), expected)
    refitted = engine.regressor("mse", brief=True).fit(X, labels)
    np.testing.assert_array_equal(refitted.predict(POLARS), expected)
    assert refitted.feature_importances_.shape == (len(CELLS),)


@pytest.mark.parametrize("form", FORMS)
def test_rows_can_be_dropped_from_every_form(form):
    rows = np.arange(ROWS) % 3 == 0
    fitted = Features.fit(Table(POLARS))
    some = fitted.transform(Table(FORMS[form]).filter(rows))
    np.testing.assert_array_equal(some, encoded(POLARS)[rows])


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_row_of_gaps_with_no_types_is_missing_everywhere(build):
    assert np.isnan(encoded(POLARS, build({name: [None] for name in CELLS}))).all()


@pytest.mark.parametrize("X", [POLARS, ARROW, PANDAS], ids=["polars", "arrow", "pandas"])
def test_a_table_with_no_rows_gets_no_predictions(model, X):
    assert model.predict(X[:0]).shape == (0,)


def test_a_date_becomes_days_weekday_month_and_hour():
    moments = np.array([["1969-12-31T18:00"], ["2024-02-29T06:30"]], dtype="datetime64[m]")
    expected = [[-0.25, 2, 11, 18], [19782 + 6.5 / 24, 3, 1, 6.5]]
    np.testing.assert_allclose(encoded(moments), expected, rtol=1e-6)


@pytest.mark.parametrize("build", [np.asarray, pd.DataFrame])
def test_large_close_values_stay_apart(build):
    seconds = 1_700_000_000 + np.arange(100)[:, None]
    assert len(np.unique(encoded(build(seconds)))) == 100


def test_a_float32_matrix_is_not_copied():
    X = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    assert encoded(X) is X


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_and_times_of_day_are_numbers(build):
    X = build({"price": [Decimal("1.25"), None], "at": [dt.time(6, 30), None]})
    np.testing.assert_array_equal(encoded(X), [[1.25, 23_400], [np.nan, np.nan]])


def test_aware_datetimes_in_several_zones_are_read_in_utc():
    noon = dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)
    X = [[noon], [noon.astimezone(dt.timezone(dt.timedelta(hours=9)))]]
    assert encoded(X)[:, 3].tolist() == [12, 12]


def test_numbered_categories_survive_turning_into_floats():
    X = pd.DataFrame({"shop": pd.Categorical([7, 7, 7, 3, 3])})
    for new in (pd.DataFrame({"shop": [3, None, 7]}), pl.DataFrame({"shop": [3, None, 7]})):
        np.testing.assert_array_equal(encoded(X, new)[:, 0], [1, np.nan, 0])


def test_only_the_commonest_repeated_levels_are_kept(monkeypatch):
    X = np.array(list("abbcccddddd"))[:, None]
    assert Features.fit(Table(X)).columns[0].levels == ("d", "c", "b")
    monkeypatch.setattr(features.columns, "MAX_LEVELS", 2)
    assert Features.fit(Table(X)).columns[0].levels == ("d", "c")


def test_identifiers_empty_columns_and_odd_names_do_not_stop_a_fit(engine):
    x = np.arange(100.0)
    X = pd.DataFrame({'a "b", [c]: {d}': x, 7: [f"id{n}" for n in x], "": None, "one": "same"})
    model = engine.regressor("mse", brief=True).fit(X, x)
    assert model.feature_importances_.tolist() == [1, 0, 0, 0]
    assert model.score(X.assign(extra=[[]] * 100), x) > 0.8


def test_a_column_that_was_empty_in_training_may_hold_anything_later():
    X = pd.DataFrame({"note": [None, None]})
    assert np.isnan(encoded(X, pd.DataFrame({"note": ["late", "lost"]}))).all()


def test_pandas_objects_are_typed_by_all_their_rows():
    X = pd.DataFrame({"day": [None] * 200 + [dt.date(1970, 1, 3)]})
    assert encoded(X)[-1, 0] == 2


def test_features_survive_json():
    fitted = Features.fit(Table(POLARS))
    assert Features.from_dict(json.loads(json.dumps(fitted.to_dict()))) == fitted


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (sparse.eye(2).tocsr(), "toarray"),
        (np.zeros(2), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        ({"a": [1, 2]}, "must be a table"),
        ([[1, 2], [3]], "rows of one length"),
        (np.zeros((2, 0)), r"0 feature\(s\)"),
        (np.zeros((2, 1), complex), "Complex"),
        (pd.DataFrame({"a": [1j, 2j]}), "Column 'a'.*complex"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "more than one column named 'a'"),
        (pd.DataFrame({"a": [1, "two"]}), "Column 'a' mixes"),
        (pd.DataFrame({"a": ["one", 2]}), "Column 'a' mixes"),
        (pd.DataFrame({"a": [[1], [2]]}), "Column 'a' holds a list"),
        (pl.DataFrame({"a": [[1], [2]]}), "Column 'a' has the type List"),
    ],
)
def test_a_table_that_cannot_be_used_is_explained(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Regressor("mse").fit(X, [1, 2])


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (POLARS.cast({"amount": pl.String}), "'amount' held number.*now holds text"),
        (POLARS.cast({"day": pl.String}), "'day' held date.*now holds text"),
        (POLARS.with_columns(city="day"), "'city' held category.*now holds date"),
        (POLARS.drop("city", "day"), "lacks 2 .*'city', 'day'"),
        (np.zeros((1, 3)), "X has 3 features, but Regressor is expecting 7"),
    ],
)
def test_a_table_unlike_the_fitted_one_is_explained(model, new, message):
    with pytest.raises(ValueError, match=message):
        model.predict(new)


@pytest.mark.parametrize("size", [1e-300, 1e-40, 1e45, 1e300])
@pytest.mark.parametrize("named", [False, True])
def test_columns_beyond_single_precision_are_learned(engine, size, named, tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (300, 1))
    X, y = pl.DataFrame(size * x) if named else size * x, 10.0 * (x[:, 0] > 0.5)
    engine.regressor("mse", brief=True).fit(X, y).save(tmp_path / "model")
    found = (model := load(tmp_path / "model")).predict(X)
    assert np.corrcoef(found, y)[0, 1] > 0.7
    assert model.predict(X[:1]) == pytest.approx(found[:1], rel=1e-4)


def test_a_stray_extreme_changes_nothing_and_a_vast_span_is_named():
    x = np.append(np.arange(500.0), [1e308, 1e-300, np.inf])
    assert Features.fit(Table(x[:, None])).columns[0].scale == 1
    with pytest.warns(UserWarning, match="'p' spans too many powers of ten"):
        Features.fit(Table(pl.DataFrame({"p": np.geomspace(1e-300, 1, 99)})))
