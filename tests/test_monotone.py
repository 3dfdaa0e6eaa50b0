"""Monotone constraints hold for the prediction, even where the truth breaks them."""

import numpy as np
import pandas as pd
import pytest
from head_cases import CASES, labels_for
from scipy import stats
from sklearn.isotonic import IsotonicRegression
from table_cases import PLAIN_NAMES

from lossfit import Regressor, heads, load

ABLE = [name for name in PLAIN_NAMES if heads.get(name).directions]
SIGNS = {"price": -1, "visits": 1}


def waves(head, rows):
    """Labels whose centre and spread both rise and fall with the constrained columns."""
    rng = np.random.default_rng(0)
    price, visits, other = rng.uniform(-2, 2, (3, rows))
    town = rng.integers(0, 6, rows)
    centre = np.sin(3 * price) - price + np.cos(3 * visits) + visits * (other + town % 2)
    latent = centre + rng.normal(size=rows) * np.exp(np.sin(2 * price) - 0.5 * visits)
    X = pd.DataFrame({"town": town.astype(str), "price": price, "visits": visits, "other": other})
    X.loc[::11, "price"] = np.nan
    return X, np.sort(labels_for(head, rows))[stats.rankdata(latent).astype(int) - 1]


def rises(model, X, column):
    """(rows, steps): the prediction's changes along a grid, beside the largest prediction."""
    grid = np.r_[-np.inf, -1e30, np.linspace(-2.5, 2.5, 80), 1e30, np.inf]
    rows = X[:12].iloc[np.repeat(np.arange(12), len(grid))].assign(**{column: np.tile(grid, 12)})
    found = model.predict(rows).reshape(12, -1)
    return np.diff(found) / np.abs(found).max()


def assert_monotone(model, X):
    for column, sign in SIGNS.items():
        steps = sign * rises(model, X, column)
        assert steps.min() > -1e-12
        assert steps.max() > 0


def constrained(engine, head, signs=SIGNS, **params):
    return Regressor(head, engine.name, {"monotone_constraints": signs, **params}, n_jobs=1)


@pytest.mark.parametrize("name", ABLE)
def test_every_head_keeps_the_order(tree_engine, name):
    X, y = waves(heads.get(name), 1200)
    assert_monotone(constrained(tree_engine, name, **tree_engine.brief).fit(X, y), X)


@pytest.mark.parametrize(("like", "rows"), [("ziln", 3000), ("normal", 300)])
def test_the_default_keeps_the_order(tree_engine, like, rows, tmp_path):
    X, y = waves(heads.get(like), rows)
    model = constrained(tree_engine, "auto", [0, -1, 1, 0], **{tree_engine.rounds: 24})
    model.fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert_monotone(model, X)
    assert "buckets" not in [head.name for head in model.heads_]


def test_the_waves_break_an_unconstrained_model(tree_engine):
    X, y = waves(heads.ZILN(), 1200)
    model = tree_engine.regressor("ziln", brief=True).fit(X, y)
    assert rises(model, X, "price").max() > 1e-3
    assert rises(model, X, "visits").min() < -1e-3


@pytest.mark.parametrize("head", [head for head in CASES if head.directions], ids=repr)
def test_declared_directions_move_the_whole_distribution(head):
    head = heads.get(head.name) if head.options().get("variant") == "youtube" else head
    head, rng = head.fitted(y := labels_for(head, 300)), np.random.default_rng(0)
    raw = rng.normal(size=(300, head.n_outputs)) * rng.choice([0.3, 2, 10], (300, 1))
    for step in np.diag(head.directions):
        before, after = head.predict(raw), head.predict(raw + 0.3 * step)
        assert not step.any() or (after - before >= -1e-12 * (1 + np.abs(before))).all()
        if head.has_distribution and step.any():
            below, above = (head.distribution(at).cdf(y) for at in (raw, raw + 0.3 * step))
            assert (above <= below + 1e-9).all()


@pytest.mark.parametrize("name", ["mse", "normal"])
def test_one_column_is_fitted_as_well_as_isotonic_regression_does(tree_engine, name):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (3000, 1))
    y = x[:, 0] + np.sin(4 * x[:, 0]) + 0.3 * rng.normal(size=3000)
    model = constrained(tree_engine, name, {0: 1}).fit(x, y)
    assert model.score(x, y) > IsotonicRegression().fit(x, y).score(x, y) - 0.01
    assert (np.diff(model.predict(np.sort(x, axis=0))) >= -1e-12).all()


def test_the_order_holds_at_any_exposure(tree_engine):
    X, y = waves(heads.ZIGamma(), 1200)
    X["years"] = np.random.default_rng(1).lognormal(size=1200)
    model = constrained(tree_engine, "zi_gamma", **tree_engine.brief).fit(X, y, exposure="years")
    assert_monotone(model, X)


def test_zeros_constrain_nothing(tree_engine):
    X, y = waves(heads.Normal(), 300)
    free = tree_engine.regressor("buckets", brief=True).fit(X, y)
    zeros = constrained(tree_engine, "buckets", [0] * 4, **tree_engine.brief).fit(X, y)
    np.testing.assert_array_equal(zeros.predict(X), free.predict(X))


@pytest.mark.parametrize(
    ("head", "signs", "message"),
    [
        ("buckets", SIGNS, "cannot be guaranteed for the buckets head.*ziln"),
        (["ordinal", "buckets"], SIGNS, "for the buckets head"),
        (heads.Mixture(family="von_mises"), SIGNS, "for the mixture head"),
        ("auto", {"town": 1}, "'town' holds categories"),
        ("auto", [0, 0, 0, 0, -1], "'day' holds dates"),
        ("auto", {"prise": 1}, "'prise', which is not a feature column. Did you mean 'price'"),
        ("auto", [0, 1], "2 entries, but there are 5 feature columns"),
        ("auto", {"price": 2}, "1, -1 or 0, but is 2 for column 'price'"),
        ("auto", "(0,1)", "must be a dict"),
    ],
)
def test_what_cannot_be_guaranteed_is_named(tree_engine, head, signs, message):
    X, y = waves(heads.Normal(), 100)
    with pytest.raises((ValueError, TypeError), match=message):
        constrained(tree_engine, head, signs).fit(X.assign(day=pd.Timestamp("2024")), y)


@pytest.mark.parametrize(
    ("engine_name", "params", "message"),
    [
        ("lightgbm", {"zero_as_missing": True}, "cannot be guaranteed with zero_as_missing"),
        ("lightgbm", {"linear_tree": True}, "cannot set 'linear_tree'"),
        ("lightgbm", {"mc": [1, 0, 0, 0]}, "call it monotone_constraints"),
        ("mlp", {}, "monotone_constraints"),
    ],
)
def test_settings_that_would_break_the_order_are_refused(engine_name, params, message):
    model = Regressor("mse", engine_name, {"monotone_constraints": SIGNS, **params})
    with pytest.raises(ValueError, match=message):
        model.fit(*waves(heads.MSE(), 100))
