"""The estimator's interface."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import ENGINES
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from table_cases import learnable, summary

from lossfit import Regressor, heads

X, Y = learnable(heads.ZILN(), 300)
LEVELS = ["low", "mid", "high"]
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Copies of a row can fall on both sides of the validation split; a weighted row cannot."
    ),
}


@parametrize_with_checks(
    [engine.regressor("auto", brief=True) for engine in ENGINES],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def model(engine):
    return engine.regressor("auto", brief=True).fit(X, Y)


def test_a_grid_search_over_a_pipeline_picks_the_head_for_its_score(engine):
    def truest_total(estimator, X, y):
        return -abs(estimator.predict(X).sum() / y.sum() - 1)

    pipeline = make_pipeline(StandardScaler(), engine.regressor("mse", brief=True))
    search = GridSearchCV(
        pipeline, {"regressor__head": [heads.ZILN(), "mae"]}, cv=2, scoring=truest_total
    )
    search.fit(X, Y, regressor__sample_weight=np.ones(len(Y)))
    assert search.best_params_ == {"regressor__head": heads.ZILN()}
    assert search.score(X, Y) > -0.1


def test_a_clone_is_unfitted_and_fits_the_same_model(model):
    twin = clone(model)
    with pytest.raises(NotFittedError):
        twin.predict_distribution(X)
    np.testing.assert_array_equal(summary(twin.fit(X, Y), X), summary(model, X))


def test_pickle_keeps_the_distribution(model):
    np.testing.assert_array_equal(summary(pickle.loads(pickle.dumps(model)), X), summary(model, X))


def test_a_head_that_was_passed_in_stays_unfitted(engine):
    head = heads.Buckets(n_buckets=5)
    model = engine.regressor(head, brief=True).fit(X, Y)
    assert not model.head.is_fitted
    assert model.heads_[0].is_fitted
    assert model.heads_[0].options() == head.options()


def test_fitted_attributes_are_shares(model):
    assert len(model.weights_) == len(model.heads_)
    assert model.weights_.sum() == pytest.approx(1)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize("statistic", [None, "mean", "median", "mode"])
def test_predict_gives_a_statistic_of_the_distribution(model, statistic):
    expected = getattr(model.predict_distribution(X[:20]), statistic or "mean")()
    np.testing.assert_allclose(model.predict(X[:20], statistic), expected)
    assert model.predict(X[:0], statistic).shape == (0,)


def test_an_unknown_statistic_is_refused(model):
    with pytest.raises(ValueError, match="'median' or 'mode'; got 'average'"):
        model.predict(X, "average")


def test_a_point_head_names_the_heads_with_a_distribution(engine):
    model = engine.regressor("mse", brief=True).fit(X, Y)
    with pytest.raises(ValueError, match=r"point head.*ziln"):
        model.predict_distribution(X)
    with pytest.raises(ValueError, match=r"point head.*ziln"):
        model.predict(X, "mode")


ORDERED = {
    "pandas": lambda codes: pd.Series(pd.Categorical.from_codes(codes, LEVELS, ordered=True)),
    "polars": lambda codes: pl.Series(np.array(LEVELS)[codes], dtype=pl.Enum(LEVELS)),
    "arrow": lambda codes: pa.DictionaryArray.from_arrays(codes, LEVELS, ordered=True),
}


@pytest.mark.parametrize("library", ORDERED)
@pytest.mark.parametrize("name", ["auto", "ordinal"])
def test_ordered_categories_are_predicted_by_name(engine, name, library):
    codes = np.digitize(X[:, 0], [0.3, 0.7])
    model = engine.regressor(name, brief=True).fit(X, ORDERED[library](codes))
    new = [[0, 0, 0], [0.5, 0, 0], [1, 0, 0]]
    assert model.predict(new).tolist() == model.predict(new, "mode").tolist() == LEVELS
    assert model.predict_distribution(new).median().tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="no mean"):
        model.predict(new, "mean")


def test_words_take_their_order_from_the_head_in_an_eval_set_too(engine):
    y = np.array(LEVELS)[np.digitize(X[:, 0], [0.3, 0.7])]
    model = engine.regressor(heads.Ordinal(order=LEVELS), brief=True)
    model.fit(X[:200], y[:200], eval_set=(X[200:], y[200:]))
    assert np.mean(model.predict(X) == y) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[1:]}, "X has 300 rows, but y has 299"),
        ({"y": np.column_stack([Y, Y])}, "y must be one column"),
        ({"sample_weight": -np.ones(300)}, "sample_weight must be finite and not negative"),
        ({"eval_set": X}, r"eval_set must be one \(X, y\)"),
        ({"eval_set": [(X, Y), (X, Y)]}, r"eval_set must be one \(X, y\)"),
        ({"eval_set": (X[:, :2], Y)}, "In eval_set: X has 2 features"),
        ({"eval_set": (X, Y * np.nan)}, "In eval_set: Labels must be finite"),
        ({"eval_set": (X, Y), "time": X[:, 0]}, "no time or groups"),
        ({"time": X[1:, 0]}, "time has 299 entries for 300 rows"),
        ({"time": ["May", "June"] * 150}, "time must hold dates or numbers"),
        ({"groups": np.ones(300)}, "groups has one value only"),
        ({"groups": [None, "a", "b"] * 100}, "groups must be filled in, but 100 of 300"),
    ],
)
def test_bad_arguments_to_fit_are_explained(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Regressor().fit(**{"X": X, "y": Y, **arguments})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"head": "zlin"}, "Did you mean 'ziln'"),
        ({"head": heads.ZILN}, "head must be"),
        ({"head": []}, "head must be"),
        ({"engine": "forest"}, "no engine named 'forest'"),
        ({"metric": "accuracy"}, "accuracy"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"engine_params": {"learning_rat": 0.1}}, "Did you mean 'learning_rate'"),
        ({"engine_params": {"objective": "l1"}}, "the head is the objective"),
        ({"engine_params": {"nthread": 2}}, "use n_jobs"),
        ({"engine_params": {"random_state": 2}}, "use random_state"),
        ({"engine_params": {"num_leaves": 1}}, "num_leaves"),
        ({"engine_params": {"learning_rate": "fast"}}, "learning_rate"),
        ({"engine_params": {"n_estimators": -1}}, "n_estimators|num_iterations"),
        ({"engine_params": {"n_estimators": 10.5}}, "n_estimators|num_iterations"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Regressor(**settings).fit(X, Y)


def test_lightgbm_aliases_override_the_defaults():
    def predictions(**params):
        return Regressor("mse", engine_params=params, n_jobs=1).fit(X, y).predict(X)

    y = np.sign(X[:, 1] * X[:, 2] + X[:, 1] - 0.5)  # an interaction, which only trees can learn
    for name, alias, value in [
        ("num_iterations", "n_estimators", 1),
        ("learning_rate", "eta", 0.01),
        ("min_data_in_leaf", "min_child_samples", 100),
    ]:
        aliased = predictions(**{alias: value})
        np.testing.assert_array_equal(aliased, predictions(**{name: value}))
        assert not np.array_equal(aliased, predictions())
