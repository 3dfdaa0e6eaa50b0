"""Faults that users of other libraries report, swept over every head and engine."""

import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from table_cases import NAMES, PLAIN_NAMES, learnable, names_where, summary, unfitted

from lossfit import engines, heads, metrics
from lossfit.engines.base import Folds, Sample

STEP = np.repeat([0.0, 1.0], 50)[:, None]
every_head = pytest.mark.parametrize("name", NAMES)


def taking(*y):
    return names_where(lambda head: head.accepts(np.array(y)))


def constant(head, y, weight=None):
    head = head.fitted(y, weight)
    return head.predict(np.zeros(head.n_outputs))


def customers(name):
    X, y = learnable(unfitted(name), 240)
    city = np.where(X[:, 0] > 0.5, "Oslo", np.where(X[:, 1] > 0, "Lima", "Pune"))
    return pd.DataFrame({"city": city, "a": X[:, 1], "b": X[:, 2]}), y


@pytest.fixture(scope="module")
def fitted(engine):
    """Each head's model of `customers`, trained when first asked for."""
    return cache(lambda name: engine.regressor(name, brief=True).fit(*customers(name)))


@pytest.mark.parametrize("factor", [1e-6, 1e9])
@pytest.mark.parametrize("name", names_where(lambda head: "scale" in head.invariances))
def test_predictions_follow_the_units(engine, fitted, name, factor):
    X, y = customers(name)
    scaled = engine.regressor(name, brief=True).fit(X, factor * y)
    np.testing.assert_allclose(summary(scaled, X) / factor, summary(fitted(name), X), atol=1e-2)


@pytest.mark.parametrize("name", names_where(lambda head: "shift" in head.invariances))
def test_predictions_follow_a_shift(engine, fitted, name):
    X, y = customers(name)
    # Once all its labels are positive, "auto" races another second head. The trees use neither.
    shift = -1e9 if name == "auto" and engine.name != "lightgbm" else 1e9
    shifted = engine.regressor(name, brief=True).fit(X, y + shift)
    np.testing.assert_allclose(summary(shifted, X) - shift, summary(fitted(name), X), atol=1e-2)


@every_head
def test_a_far_feature_gives_a_plausible_prediction(fitted, name):
    X, y = customers(name)
    far = X[:4].assign(a=[1e30, -1e30, 1e300, np.inf], b=[1e30, 1e30, -1e300, -np.inf])
    assert np.abs(summary(fitted(name), far)).max() <= 2 * np.abs(y).max()


@pytest.mark.parametrize(
    ("name", "label"), [(name, label) for label in (7.0, 0.0) for name in taking(label)]
)
def test_one_label_on_every_row_is_predicted(engine, name, label):
    model = engine.regressor(name).fit(STEP, np.full(100, label))
    np.testing.assert_allclose(model.predict(STEP), label, atol=0.01)


@pytest.mark.parametrize("name", taking(100.0, 110.0))
def test_a_step_with_no_noise_is_learned(engine, name):
    model = engine.regressor(name).fit(STEP, 100 + 10 * STEP[:, 0])
    np.testing.assert_allclose(model.predict([[0], [1]]), [100, 110], atol=0.5)


@pytest.mark.parametrize("name", ["mae", "huber", "laplace", "quantile"])
def test_losses_with_no_curvature_reach_the_labels(engine, name):
    model = engine.regressor(name).fit(STEP, 100 + 100 * STEP[:, 0])
    np.testing.assert_allclose(model.predict([[0], [1]]), [100, 200], atol=1)


@pytest.mark.parametrize("name", ["auto", "ordinal", "mae", "huber"])
def test_one_wild_label_hardly_moves_the_medians(engine, name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2001, 2))
    y = 10 + 2 * X[:, 0] + rng.normal(size=2001)
    y[-1] = 1e12
    model = engine.regressor(name).fit(X, y)
    medians = model.predict(X[:500], "median" if unfitted(name).has_distribution else None)
    assert np.abs(medians - (10 + 2 * X[:500, 0])).mean() < 0.35


def estimates_mean(head):
    """Whether the head takes amounts with zeros, and its best constant is their mean."""
    y = np.array([0.0] * 18 + [3, 37])
    if not head.accepts(y) or head.period is not None:
        return False
    return constant(head, y) == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("name", names_where(estimates_mean))
def test_nearly_all_zeros_keep_their_total(engine, name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8000, 2)), np.zeros(8000)
    y[:8] = np.ceil(rng.lognormal(3, 0.7, 8))
    assert engine.regressor(name).fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.3)


@every_head
def test_weights_move_the_constant_to_the_heads_own_optimum(engine, name):
    head = unfitted(name)
    pairs = ([0.0, 10.0], [1.0, 10.0], [0.1, 0.9])
    y = next(np.array(pair) for pair in pairs if head.accepts(np.array(pair)))
    X, y, weight = np.zeros((200, 1)), np.tile(y, 100), np.tile([9.0, 1.0], 100)
    best = constant(head, y, weight)
    found = engine.regressor(name, brief=True).fit(X, y, weight).predict(X[:1])[0]
    # Calibration may take a distribution's mean from its own optimum to the labels' mean.
    low, high = sorted([best, np.average(y, weights=weight) if head.has_distribution else best])
    assert low - 0.02 * np.ptp(y) <= found <= high + 0.02 * np.ptp(y)


def test_two_weighted_rows_give_their_weighted_mean(engine):
    model = engine.regressor("mse").fit([[0], [0]], [0, 10], sample_weight=[9, 1])
    assert model.predict([[0]]) == pytest.approx(1)


@every_head
def test_weight_zero_drops_a_row_and_the_scale_of_weights_is_nothing(engine, fitted, name):
    X, y = customers(name)
    junk = pd.DataFrame({"city": ["Apia"] * 3, "a": 1e9, "b": np.nan})
    padded = pd.concat([junk, X]), np.r_[np.nan, -1e12, 1e12, y]
    weight = np.r_[np.zeros(3), np.full(len(y), 1e-7)]
    model = engine.regressor(name, brief=True).fit(*padded, sample_weight=weight)
    np.testing.assert_array_equal(summary(model, X), summary(fitted(name), X))


@every_head
def test_a_bad_label_gets_a_count_an_example_and_a_head_that_fits(engine, name):
    X, y = customers(name)
    outside = [label for label in (-2.5, 0.0, 100.5) if not unfitted(name).accepts(np.array(label))]
    for label in [np.nan, np.inf, *outside]:
        spoiled = np.where(np.isin(np.arange(len(y)), [5, 9]), label, y)
        with pytest.raises(ValueError, match=f"2 of 240 .*{label}, at index 5") as refusal:
            engine.regressor(name).fit(X, spoiled)
        if np.isfinite(label):
            offered = str(refusal.value).partition("Heads that fit: ")[2].rstrip(".").split(", ")
            assert all(heads.get(other).accepts(spoiled) for other in offered)


@every_head
def test_columns_are_matched_by_name(fitted, name):
    X, model = customers(name)[0], fitted(name)
    np.testing.assert_array_equal(model.predict(X[["b", "a", "city"]]), model.predict(X))
    with pytest.raises(ValueError, match="'city'"):
        model.predict(X.rename(columns={"city": "town"}))


@every_head
def test_a_new_level_counts_as_missing_and_moves_no_other_row(fitted, name):
    X, model = customers(name)[0], fitted(name)
    new, gap = X.copy(), X.copy()
    new.loc[0, "city"], gap.loc[0, "city"] = "Apia", None
    found, usual = model.predict(new.astype({"city": "category"})), model.predict(X)
    assert np.ptp(usual) > 0
    np.testing.assert_array_equal(found[1:], usual[1:])
    assert found[0] == model.predict(gap)[0]


@pytest.mark.parametrize("name", PLAIN_NAMES)
def test_early_stopping_keeps_the_best_round_and_its_thresholds(engine, name):
    X, y = learnable(unfitted(name), 300)
    head, held_out = unfitted(name).compact().fitted(y), np.arange(300)[None] >= 150
    sample = Sample(X.astype(np.float32), [None] * 3, y, np.ones(300))
    rounds = []

    def fit(limit):
        params = {**(engine.full or {}), **limit}
        trainer = engines.get(engine.name)(sample, params, 1, 0, lambda _, n: rounds.append(n))
        return trainer.fit(head, Folds(~held_out, held_out))

    stopped = fit({})
    assert stopped.rounds < max(rounds)
    kept, cut_short = stopped.finish(None), fit({engine.rounds: stopped.rounds}).finish(None)
    assert kept.head == cut_short.head
    raw = kept.predictor.raw(sample.X, 1)
    assert np.ptp(raw[:, 0]) > 0
    np.testing.assert_array_equal(raw, cut_short.predictor.raw(sample.X, 1))
    np.testing.assert_allclose(raw[150:], stopped.held_out_raw, atol=1e-4)


LOAD_AND_PREDICT = """
import sys, numpy, pandas, lossfit
for name in sys.argv[1:]:
    model, X = lossfit.load(f"{name}.lossfit"), pandas.read_pickle(f"{name}.pickle")
    numpy.save(name, model.predict(X))
"""


def test_a_new_process_predicts_the_same(fitted, tmp_path, subtests):
    for name in NAMES:
        fitted(name).save(tmp_path / f"{name}.lossfit")
        customers(name)[0].to_pickle(tmp_path / f"{name}.pickle")
    subprocess.run([sys.executable, "-c", LOAD_AND_PREDICT, *NAMES], cwd=tmp_path, check=True)
    for name in NAMES:
        with subtests.test(name):
            expected = fitted(name).predict(customers(name)[0])
            np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), expected)


@every_head
@pytest.mark.parametrize("dtype", [object, "category"])
def test_words_with_no_order_are_never_sorted_alphabetically(engine, name, dtype):
    y = pd.Series(["low", "mid", "high", "low"] * 25, dtype=dtype)
    with pytest.raises(ValueError, match="give their order"):
        engine.regressor(name).fit(STEP, y)


def test_a_constant_prediction_has_no_gini_in_any_row_order(engine):
    y = np.random.default_rng(0).lognormal(size=100)
    constant = engine.regressor("mse").fit(np.zeros((100, 1)), y).predict(np.zeros((100, 1)))
    for order in (np.arange(100), np.argsort(y), np.argsort(-y)):
        assert metrics.normalized_gini(y[order], constant) == pytest.approx(0, abs=1e-12)
