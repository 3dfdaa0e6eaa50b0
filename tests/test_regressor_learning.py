"""Heads learn, and held-out rows are chosen as asked."""

import lightgbm
import numpy as np
import pytest
from head_cases import CASES
from table_cases import learnable

from lossfit import Regressor, heads


@pytest.mark.filterwarnings("ignore:.*youtube")
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_every_head_beats_its_constant_fit(engine, case):
    X, y = learnable(case, 2200)
    model = engine.regressor(case, brief=True).fit(X[:1200], y[:1200])
    member, constant = model.model_.members[0], case.fitted(y[:1200])
    raw = member.raw(X[1200:].astype(np.float32), 1)
    gain = constant.loss(np.zeros_like(raw), y[1200:]) - member.head.loss(raw, y[1200:])
    assert gain.mean() > 3 * gain.std() / np.sqrt(len(gain))


@pytest.mark.parametrize("noise", ["heavy", "skewed"])
@pytest.mark.parametrize("name", ["mae", "huber"])
def test_robust_heads_are_as_good_as_lightgbms_own(name, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 4))
    signal = 3 * np.sin(2 * X[:, 0]) + 2 * X[:, 1] * (X[:, 2] > 0)
    y = signal + (rng.standard_t(2, 8000) if noise == "heavy" else rng.lognormal(0, 1.2, 8000))
    # Both get the same threshold, and are judged by the loss that both minimise.
    head = heads.Huber(delta=0.9) if name == "huber" else heads.MAE()
    model = Regressor(head, n_jobs=1).fit(X[:3000], y[:3000])
    theirs = lightgbm.train(
        {
            "objective": name,
            "alpha": 0.9,
            "early_stopping_round": 20,
            "num_threads": 1,
            "verbosity": -1,
        },
        lightgbm.Dataset(X[:2550], y[:2550]),
        1000,
        [lightgbm.Dataset(X[2550:3000], y[2550:3000])],
    )
    predictions = (each.predict(X[3000:])[:, None] for each in (model, theirs))
    ours, peer = (head.loss(each, y[3000:]).mean() for each in predictions)
    assert ours <= 1.01 * peer


def memorisable(rows):
    """Twenty rows of each customer share a feature and a label that no other customer's hint at."""
    rng = np.random.default_rng(0)
    customer = np.arange(rows) // 20
    return (
        rng.normal(size=(rows // 20, 2))[customer],
        rng.normal(size=rows // 20)[customer],
        customer,
    )


@pytest.mark.parametrize("name", ["mse", "auto"])
@pytest.mark.parametrize("split", [["groups"], ["time"], ["time", "groups"]], ids="+".join)
def test_time_and_groups_keep_a_customer_from_vouching_for_itself(engine, name, split):
    X, y, customer = memorisable(2000)
    given = {
        "groups": np.char.add("c", customer.astype(str)),
        "time": np.datetime64("2024") + customer.astype("m8[Y]"),
    }
    model = engine.regressor(name).fit(X, y, **{key: given[key] for key in split})
    # Trees that stop late by luck learn some customers; the next test shows what a leak gives.
    assert model.score(X, y) < 0.75


def test_a_random_split_lets_a_customer_be_memorised(engine):
    X, y, _ = memorisable(2000)
    assert engine.regressor("mse").fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("name", ["mse", "ordinal", "auto"])
def test_eval_set_stops_the_fit_and_is_never_trained_on(engine, name):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=600), np.arange(600) >= 400])
    y = X[:, 0] + 0.5 * rng.normal(size=600)
    agreeing = engine.regressor(name, brief=True)
    agreeing.fit(X[:400], y[:400], eval_set=(X[400:], y[400:] + 0.5))
    assert agreeing.score(X[:400], y[:400]) > 0.5
    assert agreeing.feature_importances_[1] == 0
    opposed = engine.regressor(name).fit(X[:400], y[:400], eval_set=[(X[400:], -y[400:])])
    assert opposed.predict(X).std() < 0.1


def test_the_weights_of_an_eval_set_count(engine):
    X = np.random.default_rng(0).normal(size=(400, 1))
    y = X[:, 0]
    mostly_opposed = np.where(np.arange(400) < 100, y, -y)
    weight = np.where(np.arange(400) < 100, 1, 1e-3)
    model = engine.regressor("mse", brief=True).fit(X, y, eval_set=(X, mostly_opposed, weight))
    assert model.score(X, y) > 0.5
