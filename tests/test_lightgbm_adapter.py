"""Heads in a user's own LightGBM calls."""

import pickle

import lightgbm
import numpy as np
import pytest
from table_cases import PLAIN_NAMES, learnable

import lossfit.lightgbm as adapter
from lossfit import heads

QUIET = {"verbosity": -1, "num_threads": 1, "num_leaves": 4, "learning_rate": 0.3}


def train(head, dataset, rounds=8, **keywords):
    params = {**QUIET, **adapter.params(head)}
    return lightgbm.train(params, dataset, rounds, feval=adapter.metric(head), **keywords)


@pytest.mark.parametrize("name", PLAIN_NAMES)
def test_every_head_learns_and_stops_at_its_best_weighted_loss(name):
    X, y = learnable(heads.get(name), 600)
    y, weight = y.astype(np.float32), np.tile([1.0, 3.0], 150)
    head = heads.get(name).compact().fitted(y[:300])
    booster = train(
        head,
        lightgbm.Dataset(X[:300], y[:300]),
        500,
        valid_sets=[lightgbm.Dataset(X[300:], y[300:], weight=weight)],
        callbacks=[lightgbm.early_stopping(3, verbose=False, min_delta=1e-4)],
    )
    raw = adapter.raw(booster, X[300:])
    loss, constant = (np.average(head.loss(at, y[300:]), weights=weight) for at in (raw, 0 * raw))
    assert raw.shape == (300, head.n_outputs)
    assert booster.best_iteration < 500
    assert booster.best_score["valid_0"][name] == pytest.approx(loss, rel=1e-4, abs=1e-5)
    assert loss < constant - 0.02


def test_squared_error_matches_lightgbms_own_with_weights():
    X, y = learnable(heads.MSE(), 400)
    weight = np.tile([0.5, 1.5], 200)
    head = heads.MSE().fitted(y, weight)
    ours = train(head, lightgbm.Dataset(X, y, weight=weight))
    theirs = lightgbm.train({**QUIET, "objective": "l2"}, lightgbm.Dataset(X, y, weight=weight), 8)
    np.testing.assert_allclose(head.predict(adapter.raw(ours, X)), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize("name", ["mse", "zi_gamma"])
def test_the_datasets_weights_pull_the_fit(name):
    X, y = np.repeat([[0.0], [1.0]], 100, axis=0), np.tile([0.0, 10.0], 100)
    head, weight = heads.get(name).fitted(y), np.r_[[9, 1] * 50, [1, 9] * 50]
    booster = train(head, lightgbm.Dataset(X, y, weight=weight), 40)
    np.testing.assert_allclose(head.predict(adapter.raw(booster, X[[0, -1]])), [1, 9], atol=0.05)


@pytest.mark.parametrize("name", ["mae", "ziln"])
def test_cross_validation_reports_the_heads_loss(name):
    X, y = learnable(heads.get(name), 400)
    head = heads.get(name).fitted(y)
    result = lightgbm.cv(
        {**QUIET, **adapter.params(head)},
        lightgbm.Dataset(X, y, weight=np.tile([1, 2], 200)),
        6,
        nfold=3,
        stratified=False,
        feval=adapter.metric(head),
        return_cvbooster=True,
    )
    losses = result[f"valid {name}-mean"]
    assert losses[-1] < losses[0]
    assert adapter.raw(result["cvbooster"].boosters[0], X).shape == (400, head.n_outputs)


def test_a_bad_label_is_refused_unless_its_weight_is_zero():
    X, y = learnable(heads.ZILN(), 200)
    head, y[3] = heads.ZILN().fitted(y), -1
    with pytest.raises(ValueError, match=r"1 of 200 .*-1"):
        train(head, lightgbm.Dataset(X, y))
    booster = train(head, lightgbm.Dataset(X, y, weight=y >= 0))
    assert np.isfinite(adapter.raw(booster, X)).all()


def test_a_booster_pickles_and_reloads_from_text():
    X, y = learnable(heads.ZILN(), 200)
    booster = train(heads.ZILN().fitted(y), lightgbm.Dataset(X, y))
    copies = (
        pickle.loads(pickle.dumps(booster)),
        lightgbm.Booster(model_str=booster.model_to_string()),
    )
    for copy in copies:
        np.testing.assert_array_equal(adapter.raw(copy, X), adapter.raw(booster, X))


def test_one_params_dictionary_follows_changes_to_the_dataset():
    X, y = learnable(heads.MSE(), 200)
    head = heads.MSE().fitted(y)
    dataset, metric = lightgbm.Dataset(X, y, params=QUIET).construct(), adapter.metric(head)
    scores = np.zeros(200)
    for labels, weight in [(y, None), (y + 1, None), (y + 1, np.arange(200.0))]:
        dataset.set_label(labels).set_weight(weight)
        expected = np.average(head.loss(scores[:, None], labels), weights=weight)
        assert metric(scores, dataset)[1] == pytest.approx(expected, rel=1e-5)


def test_a_name_in_place_of_a_head_is_explained():
    with pytest.raises(TypeError, match=r"fitted\(y\)"):
        adapter.params("ziln")
