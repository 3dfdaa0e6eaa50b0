"""What the XGBoost engine must get right by itself. The engine sweeps cover the rest."""

import json
import pickle
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest

from lossfit import Regressor, load
from lossfit.model_file import xgboost_json

rng = np.random.default_rng(0)
X = rng.normal(size=(1500, 3))
Y = np.sign(X[:, 0] * X[:, 1] + X[:, 0]) + 0.3 * rng.normal(size=1500)


def fitted(head="mse", X=X, y=Y, **params):
    return Regressor(head, "xgboost", params, n_jobs=1).fit(X, y)


def trees(model):
    (_, forest), *_ = model.model_.members[0].predictor.boosters
    return forest.booster.get_dump()


def test_it_is_as_accurate_as_lightgbm():
    def crps(engine):
        model = Regressor("ordinal", engine, n_jobs=1).fit(X[:1100], Y[:1100])
        return model.predict_distribution(X[1100:]).crps(Y[1100:]).mean()

    assert crps("xgboost") < 1.05 * crps("lightgbm")


def test_gaps_and_infinities_are_learned_from():
    x = np.tile([-np.inf, 0, 1, np.inf, np.nan], 300)[:, None]
    y = np.tile([5.0, 1, 2, 0, 9], 300)
    model = fitted(X=x, y=y, smooth_start=False)
    np.testing.assert_allclose(model.predict(x[:5]), y[:5], atol=0.05)


def test_trees_split_on_the_last_of_a_thousand_levels():
    common = [f"shop {k}" for k in range(999) for _ in range(3)]
    table = pd.DataFrame({"shop": [*common, "rare", "rare"]})
    y = 50.0 * (table.shop == "rare")
    params = {
        "smooth_start": False,
        "min_child_weight": 1,
        "n_estimators": 3,
        "eta": 1,
        "lambda": 0,
    }
    model = Regressor("mse", "xgboost", params).fit(table, y, eval_set=(table[-99:], y[-99:]))
    assert model.features_.columns[0].levels.index("rare") == 999
    rare, usual, new, gap = model.predict(pd.DataFrame({"shop": ["rare", "shop 7", "new", None]}))
    assert (rare, usual) == pytest.approx((50, 0), abs=0.5)
    assert new == gap


def test_the_smooth_start_tells_rarer_levels_apart():
    shop = np.repeat(np.arange(3000), 5)
    table, truth = pd.DataFrame({"shop": shop.astype(str)}), shop % 7
    y = np.random.default_rng(0).normal(truth, 0.5)
    assert np.corrcoef(Regressor("mse", "xgboost").fit(table, y).predict(table), truth)[0, 1] > 0.97


@pytest.mark.parametrize(
    "params",
    [
        {"gamma": 1e9},
        {"gamma": 3, "grow_policy": "depthwise", "max_depth": 5},
        {"num_parallel_tree": 2, "subsample": 0.5, "max_cat_to_onehot": 99},
    ],
    ids=str,
)
def test_trees_of_any_kind_pass_the_checks_of_loading(params, tmp_path):
    model = fitted("normal", n_estimators=6, smooth_start=False, **params)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))


def test_the_saved_trees_are_json_without_settings(tmp_path):
    model = fitted("normal", n_estimators=6, subsample=0.8)
    model.save(tmp_path / "model")
    saved = json.loads(zipfile.ZipFile(tmp_path / "model").read("predictors/0"))
    for booster in saved["boosters"]:
        assert json.loads(booster["model"])["learner"]["attributes"] == {}
        assert "subsample" not in booster["model"]
        assert "/" not in booster["model"]
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
    predictor = type(model.model_.members[0].predictor)
    saved["boosters"][0]["model"] = '{"learner": 1}'
    with pytest.raises(ValueError, match="XGBoost cannot read the trees"):
        predictor.from_bytes(json.dumps(saved).encode(), 3, 2)


def test_trees_with_dropout_weights_are_refused():
    (_, forest), *_ = fitted(n_estimators=6).model_.members[0].predictor.boosters
    saved = json.loads(forest.to_text())
    xgboost_json.check(json.dumps(saved))
    saved["learner"]["gradient_booster"]["model"]["weight_drop"] = [0.5]
    with pytest.raises(ValueError, match="malformed"):
        xgboost_json.check(json.dumps(saved))


def test_parameters_reach_the_trees_under_any_name():
    assert {tree.count("leaf") for tree in trees(fitted(max_leaves=3, n_estimators=6))} == {3}
    assert {tree.count("leaf") for tree in trees(fitted(max_depth=1, n_estimators=6))} == {2}
    apart = trees(fitted(interaction_constraints=[[0], [1], [2]], n_estimators=6))
    assert not any("f0" in tree and "f1" in tree for tree in apart)
    for name, alias, value in [("learning_rate", "eta", 0.01), ("reg_lambda", "lambda", 900)]:
        aliased = trees(fitted(n_estimators=3, **{alias: value}))
        assert aliased == trees(fitted(num_boost_round=3, **{name: value}))
        assert aliased != trees(fitted(n_estimators=3))


def test_a_device_passes_through():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # with no GPU, XGBoost says so and uses the CPU
        assert fitted(device="cuda", n_estimators=9).score(X, Y) > 0.6


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, "XGBoost has no parameter 'max_dept'. Did you mean 'max_depth'"),
        ({"num_leaves": 3}, "no parameter 'num_leaves'"),
        ({"objective": "reg:gamma"}, "the head is the objective"),
        ({"n_jobs": 2}, "use Regressor's n_jobs"),
        ({"multi_strategy": "multi_output_tree"}, "trees of its own"),
        ({"rate_drop": 0.1}, "earlier trees to stay as they are"),
        ({"eta": "fast"}, "XGBoost refused.*fast"),
        ({"device": "tpu"}, "XGBoost refused.*`device`"),
        ({"n_estimators": 2.5}, "n_estimators must be a whole number"),
    ],
)
def test_bad_parameters_are_explained(params, message):
    with pytest.raises(ValueError, match=message):
        fitted(**params)
