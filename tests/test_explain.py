"""`Regressor.explain`, on both tree engines."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from head_cases import CASES, labels_for
from sklearn.exceptions import NotFittedError
from table_cases import PLAIN_NAMES, learnable, unfitted

from lossfit import Regressor, explanation, heads, load
from lossfit.features import Table

STORED = Path(__file__).parent / "models" / "v1"


def table(head, rows):
    X, y = learnable(head, rows)
    frame = pd.DataFrame({"signal": X[:, 0] * (X[:, 2] > -1), "gappy": X[:, 2], "flat": 1.0})
    frame.insert(1, "day", pd.Timestamp("2024") + pd.to_timedelta(X[:, 0].round(2) * 99, "D"))
    frame["town"] = np.digitize(y, np.quantile(y, [0.6, 0.8]), right=True).astype(str)
    frame.loc[::2, "town"] = "unknown"
    frame.loc[::7, "gappy"], frame.loc[1, "gappy"] = np.nan, np.inf
    return frame, y


def raw_outputs(model, X):
    return np.hstack(model.model_.raws(model.features_.transform(Table(X)), 1))


@pytest.mark.parametrize("name", PLAIN_NAMES)
def test_contributions_and_base_give_every_heads_prediction(tree_engine, name):
    X, y = table(unfitted(name), 300)
    model = tree_engine.regressor(name, brief=True).fit(X, y)
    found = model.explain(X[:40])
    assert found.features == tuple(X.columns)
    assert found.outputs == model.heads_[0].output_names
    raw = np.transpose([found.base[output] + found[output].sum(axis=1) for output in found])
    np.testing.assert_allclose(raw, raw_outputs(model, X[:40]), atol=1e-5)
    np.testing.assert_allclose(model.heads_[0].predict(raw), model.predict(X[:40]), 1e-3, 1e-4)
    assert not found.contributions[:, 3].any()


@pytest.mark.parametrize("head", CASES, ids=repr)
def test_every_output_has_a_name_of_its_own(head):
    if head.options().get("variant") == "youtube":
        head = heads.get(head.name)
    head = head.fitted(labels_for(head, 300))
    assert len(set(head.output_names)) == len(head.output_names) == head.n_outputs
    assert not head.output_names[0].startswith("output")


@pytest.mark.parametrize("smooth_start", [True, False])
def test_an_additive_truth_is_recovered(tree_engine, smooth_start):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.exponential(size=3000), "b": rng.choice(["x", "y"], 3000)})
    X["noise"] = rng.normal(size=3000)
    parts = np.transpose([np.minimum(X.a, 3), 2.0 * (X.b == "x"), 0 * X.a])
    y = parts.sum(axis=1) + 0.2 * rng.normal(size=3000)
    model = Regressor("mse", tree_engine.name, {"smooth_start": smooth_start}).fit(X, y)
    found = model.explain(X)
    assert np.abs(found["mean"] * y.std() - (parts - parts.mean(axis=0))).mean() < 0.03
    assert found.base["mean"] == pytest.approx(0, abs=0.03)
    assert list(found.importances("mean")) == ["b", "a", "noise"]


def test_each_output_is_put_down_to_its_own_feature(tree_engine):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["whether", "size", "spread"])
    amount = rng.lognormal(X["size"], np.exp(0.4 * X.spread))
    y = (X.whether + rng.normal(size=3000) > 0) * amount
    found = tree_engine.regressor("ziln", brief=True).fit(X, y).explain(X[:300])
    largest = {output: next(iter(found.importances(output))) for output in found}
    assert largest == {"logit": "whether", "mu": "size", "sigma": "spread"}
    assert "logit: whether" in repr(found)
    with pytest.raises(KeyError, match="The outputs: logit, mu, sigma"):
        found["mean"]


def test_a_saved_blend_is_explained_in_chunks(tree_engine, tmp_path, monkeypatch):
    X, y = table(heads.Normal(), 1200)
    model, other = (tree_engine.regressor(n, brief=True).fit(X, y) for n in ("normal", "ordinal"))
    members = model.model_.members + other.model_.members * 2
    model.model_ = replace(model.model_, members=tuple(m._replace(weight=1 / 3) for m in members))
    found = model.explain(X[:50])
    assert list(found)[::2] == ["normal.mean", "ordinal_1.score", "ordinal_2.score"]
    np.testing.assert_allclose(found.raw, raw_outputs(model, X[:50]), atol=1e-5)
    model.save(tmp_path / "model")
    monkeypatch.setattr(explanation, "CELLS_AT_ONCE", 500)
    again = load(tmp_path / "model").explain(X[:50][X.columns[::-1]])
    np.testing.assert_allclose(again.contributions, found.contributions, atol=1e-12)
    assert model.explain(X[:0])["normal.mean"].shape == (0, 5)


@pytest.mark.parametrize("name", ["auto", "ziln"])
def test_a_model_of_the_first_file_format_is_explained(name):
    model, X = load(STORED / f"{name}.lossfit"), pd.read_csv(STORED / "rows.csv")
    X = X.astype({c.name: "datetime64[s]" for c in model.features_.columns if c.kind == "date"})
    np.testing.assert_allclose(model.explain(X).raw, raw_outputs(model, X), atol=1e-9)


def test_what_cannot_be_explained_is_named():
    with pytest.raises(ValueError, match=r"needs trees.*'mlp'"):
        (model := load(STORED / "mlp.lossfit")).explain(np.full((1, model.n_features_in_), np.nan))
    with pytest.raises(NotFittedError):
        Regressor().explain([[0]])
