"""Heads in a user's own XGBoost calls."""

import numpy as np
import pytest
import xgboost
from table_cases import PLAIN_NAMES, learnable
from xgboost import DMatrix

from lossfit import heads
from lossfit.xgboost import metric, objective, params, raw

SMALL = {"nthread": 1, "max_depth": 2, "eta": 0.4}
rng = np.random.default_rng(0)
GROUP = rng.integers(0, 2, (4000, 1)).astype(float)
EXPOSURE = rng.uniform(0.2, 1, 4000) * (1 + 3 * GROUP[:, 0])
CLAIMS = rng.poisson(EXPOSURE * (2 - GROUP[:, 0]))
RATE = heads.Poisson().fitted(CLAIMS, context=EXPOSURE)
BOTH = DMatrix(np.array([[0.0], [1.0]]))


def train(head, data, rounds=8, given=None, **keywords):
    obj = objective(head, **given or {})
    return xgboost.train({**SMALL, **params(head)}, data, rounds, obj=obj, **keywords)


@pytest.mark.parametrize("name", PLAIN_NAMES)
def test_every_head_learns_and_stops_at_its_best_weighted_loss(name):
    X, y = learnable(heads.get(name), 600)
    y, weight = y.astype(np.float32), np.tile([1.0, 3.0], 150)
    head, valid = (
        heads.get(name).compact().fitted(y[:300]),
        DMatrix(X[300:], y[300:], weight=weight),
    )
    stopping = {"custom_metric": metric(head), "early_stopping_rounds": 3, "verbose_eval": False}
    booster = train(head, DMatrix(X[:300], y[:300]), 500, evals=[(valid, "valid")], **stopping)
    found = raw(booster, valid)
    loss, constant = (np.average(head.loss(r, y[300:]), weights=weight) for r in (found, 0 * found))
    assert found.shape == (300, head.n_outputs)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    assert booster.best_score == pytest.approx(loss, rel=1e-4, abs=1e-5)
    assert loss < constant - 0.02


def test_squared_error_matches_xgboosts_own_with_weights():
    X, y = learnable(heads.MSE(), 400)
    data = DMatrix(X, y, weight=(weight := np.tile([0.5, 1.5], 200)))
    head, free = heads.MSE().fitted(y, weight), {**SMALL, "lambda": 0, "min_child_weight": 0}
    ours = xgboost.train({**free, **params(head)}, data, 8, obj=objective(head))
    theirs = xgboost.train(free, data, 8)
    np.testing.assert_allclose(head.predict(raw(ours, data)), theirs.predict(data), atol=1e-4)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_weights_pull_the_fit(strategy):
    X, y = np.repeat([[0.0], [1.0]], 100, axis=0), np.tile([0.0, 10.0], 100)
    head = heads.ZIGamma().fitted(y)
    data = xgboost.QuantileDMatrix(X, y, weight=np.r_[[9, 1] * 50, [1, 9] * 50])
    given = {**SMALL, **params(head), "multi_strategy": strategy}
    booster = xgboost.train(given, data, 40, obj=objective(head))
    np.testing.assert_allclose(head.predict(raw(booster, BOTH)), [1, 9], atol=0.05)


def test_cross_validation_reports_the_heads_loss():
    X, y = learnable(heads.ZILN(), 400)
    head = heads.ZILN().fitted(y)
    functions = {"obj": objective(head), "custom_metric": metric(head)}
    found = xgboost.cv({**SMALL, **params(head)}, DMatrix(X, y), 4, as_pandas=False, **functions)
    assert found["test-ziln-mean"][-1] < found["test-ziln-mean"][0]


def test_a_metric_follows_changes_to_the_matrix():
    X, y = learnable(heads.MSE(), 200)
    head, data, scores = heads.MSE().fitted(y), DMatrix(X), np.zeros(200)
    score = metric(head)
    for labels, weight in [(y, None), (y + 1, None), (y + 1, np.arange(200.0))]:
        data.set_info(label=labels, weight=weight)
        expected = np.average(head.loss(scores[:, None], labels), weights=weight)
        assert score(scores, data) == [("mse", pytest.approx(expected, rel=1e-5))]


def test_exposure_gives_rates_and_each_set_is_scored_with_its_own():
    rows, found = {"early": slice(0, 3000), "late": slice(3000, None)}, {}
    sets = {name: DMatrix(GROUP[own], CLAIMS[own]) for name, own in rows.items()}
    early, late = (metric(RATE, context=EXPOSURE[rows[n]], dataset=sets[n]) for n in rows)
    booster = train(
        RATE,
        sets["early"],
        20,
        {"context": EXPOSURE[:3000]},
        evals=[(data, name) for name, data in sets.items()],
        custom_metric=lambda *scored: early(*scored) + late(*scored),
        evals_result=found,
    )
    assert RATE.predict(raw(booster, BOTH), context=1.0) == pytest.approx([2, 1], rel=0.06)
    for name, own in rows.items():
        loss = RATE.loss(raw(booster, sets[name]), CLAIMS[own], context=EXPOSURE[own]).mean()
        assert found[name]["poisson"][-1] == pytest.approx(loss, rel=1e-5)


def test_censored_labels_give_the_uncensored_median():
    rng = np.random.default_rng(1)
    whole, limit = rng.lognormal(GROUP[:, 0], 0.7), rng.lognormal(0.8, 0.7, 4000)
    y, given = np.minimum(whole, limit), {"censored": whole > limit}
    head = heads.LogNormal().fitted(y, **given)
    booster = train(head, DMatrix(GROUP, y), 25, given)
    assert head.distribution(raw(booster, BOTH)).median() == pytest.approx([1, np.e], rel=0.06)


def test_mistakes_are_named():
    few = DMatrix(GROUP[:100], CLAIMS[:100])
    for call, message in [
        (lambda: params("ziln"), r"fitted\(y\)"),
        (lambda: objective(RATE), "needs each row's 'exposure'"),
        (
            lambda: train(RATE, few, 1, {"context": EXPOSURE}),
            "4,000 entries, but a dataset has 100",
        ),
        (lambda: train(heads.Gamma(), few), "gamma needs labels that are"),
        (lambda: train(heads.MSE(), DMatrix(GROUP)), "one label for each of its 4,000 rows"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
