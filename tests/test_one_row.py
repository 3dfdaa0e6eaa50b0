"""One row takes a short cut, and must come out as it does among many."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from table_cases import NAMES, learnable, summary, unfitted
from test_features import FORMS, POLARS

from lossfit import Regressor, heads
from lossfit.features import Features, Table, as_table
from lossfit.model import Member, Model

BRIEF = {"num_iterations": 4, "learning_rate": 0.4}
ROWS = POLARS.head(12).to_dicts()


@pytest.fixture(scope="module")
def model():
    y = POLARS["visits"].fill_null(3) + 5 * POLARS["city"].eq_missing("Oslo").cast(int)
    return Regressor("poisson", engine_params=BRIEF, n_jobs=1).fit(POLARS, y)


@pytest.mark.parametrize("form", [form for form in FORMS if form != "polars lazy"])
def test_a_row_of_any_library_is_encoded_as_in_its_table(form):
    X = FORMS[form]
    features = Features.fit(Table(X))
    rows = [features.transform(Table(X[row : row + 1]))[0] for row in range(12)]
    np.testing.assert_array_equal(rows, features.transform(Table(X))[:12])


@pytest.mark.filterwarnings("ignore:.*youtube")
@pytest.mark.parametrize("name", NAMES)
def test_a_row_is_predicted_as_in_its_table(name):
    X, y = learnable(unfitted(name), 150)
    X[0], X[1, 0], X[2, 0] = np.nan, 1e300, -np.inf
    model = Regressor(name, engine_params=BRIEF, n_jobs=1).fit(X[3:], y[3:])
    rows = [summary(model, X[row : row + 1])[0] for row in range(5)]
    np.testing.assert_allclose(rows, summary(model, X[:5]), rtol=1e-7)
    rows = [model.predict(X[row : row + 1]) for row in range(5)]
    np.testing.assert_allclose(np.concatenate(rows), model.predict(X[:5]), rtol=1e-9)


@pytest.mark.parametrize("head", [["ziln", "ordinal"], heads.Ordinal(order=[0, 1, 5])], ids=str)
def test_so_is_a_row_of_a_blend_or_of_ordered_numbers(head):
    X = np.linspace(0, 1, 300)[:, None]
    model = Regressor(head, n_jobs=1).fit(X, np.repeat([0, 1, 5], 100))
    rows = [model.predict(row[None]) for row in X[::30]]
    np.testing.assert_allclose(np.concatenate(rows), model.predict(X[::30]), rtol=1e-9)


def test_outputs_beyond_their_bounds_take_no_short_cut():
    head = heads.ZILN().fitted([0, 1, 2, 5])
    model = Model("lightgbm", (Member(head, None, np.zeros(3)),))
    for raw in np.array([0, 1e3, -1e3, 1])[:, None, None] * np.ones(3):
        assert model.predict([raw], {}, None, 1) == pytest.approx(head.predict(raw), rel=1e-9)


def test_dictionaries_are_rows(model):
    expected = model.predict(POLARS.head(12))
    reordered = [dict(reversed(row.items()), extra=[1]) for row in ROWS]
    np.testing.assert_array_equal(model.predict(ROWS), expected)
    np.testing.assert_allclose([model.predict(row)[0] for row in reordered], expected)
    assert model.predict_distribution(ROWS[0]).mean() == pytest.approx(expected[:1])
    unseen, gap = (model.predict(ROWS[0] | {"city": city}) for city in ("Graz", None))
    assert unseen == gap


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"amount": 1}, "lacks 6 of the columns"),
        ([ROWS[0], {**ROWS[1], "age": 3}], "rows 0 and 1 of X has the key 'age'"),
        (ROWS[0] | {"amount": "1.5"}, "'amount' held number values .* now holds text"),
        (ROWS[0] | {"amount": [1.5]}, "'amount' holds a list"),
        (ROWS[0] | {"amount": 10**400}, "too large"),
        ([ROWS[0], 1], "row 1 is not"),
    ],
)
def test_faulty_dictionaries_are_refused(model, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.predict(X)


def test_dictionaries_need_named_columns():
    with pytest.raises(ValueError, match="no names"):
        as_table({"a": 1}, named=False)


def test_a_serving_model_can_be_copied_and_shared_by_threads(model):
    expected = [model.predict(row)[0] for row in ROWS]
    for copied in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        with ThreadPoolExecutor(4) as pool:
            assert np.concatenate(list(pool.map(copied.predict, ROWS * 5))).tolist() == expected * 5
