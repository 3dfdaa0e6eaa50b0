"""Exported graphs, run in onnxruntime, against the models that they came from."""

import re
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from conftest import ENGINES
from head_cases import CASES, default, labels_for, plays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from lossfit import Regressor, backend, cli, distributions, heads
from lossfit.export import graph
from lossfit.model import Model

pytestmark = pytest.mark.filterwarnings("ignore:variant='youtube'", "ignore:The own head")

LEVELS = (0.05, 0.7)
ROWS = 300
LIGHTGBM = ENGINES[0]
DEFAULTS = [default(name) for name in heads.names()]
VARIANTS = [h for h in CASES if re.search("refine|link|row_scale|variant|family", repr(h))]


def table(seed, towns="abcdefg"):
    """Columns of every kind, all with gaps, and each row's rank in a signal that uses them all."""
    rng = np.random.default_rng(seed)
    seconds = pd.to_timedelta(rng.integers(0, 3e9, ROWS), "s")
    X = pd.DataFrame(
        {
            "town": rng.choice(list(towns), ROWS).astype(object),
            "size": rng.normal(size=ROWS),
            "seen": pd.Timestamp("1950-01-01") + seconds,
            "serial": 1e9 + rng.normal(size=ROWS),
            "tiny": 1e-60 * rng.normal(size=ROWS),
        }
    )
    signal = X["size"] + (X.serial - 1e9) + 1e60 * X.tiny + X.town.map(ord) % 3
    signal += X.seen.dt.month % 2 + (X.seen.dt.day_of_week > 4) + (X.seen.dt.hour > 11)
    return X.mask(rng.random(X.shape) < 0.05), signal.argsort().argsort().to_numpy()


X, RANK = table(0)
NEW = table(1, towns="abcdefgxy")[0].assign(size=lambda X: X["size"].mask(X.index < 2, np.inf))
NEW = NEW[:60]


def labels(head):
    return np.sort(labels_for(head, ROWS))[RANK]


def feeds(X):
    def column(values):
        if values.dtype.kind == "M":
            values = (values - pd.Timestamp(0)).dt.total_seconds()
        is_text = values.dtype.kind == "O"
        return values.fillna("").to_numpy() if is_text else values.to_numpy(float)

    return {name: column(values)[:, None] for name, values in X.items()}


def session(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(source, options)


def outputs(path, given):
    runner = session(path)
    assert sorted(given) == sorted(end.name for end in runner.get_inputs())
    return dict(zip((e.name for e in runner.get_outputs()), runner.run(None, given), strict=True))


def assert_exports(model, path, X=NEW, given=None, levels=LEVELS, **context):
    levels = levels if model.heads_[0].has_distribution else ()
    model.to_onnx(path, levels)
    onnx.checker.check_model(path, full_check=True)
    found = outputs(path, given or feeds(X))
    expected = {"prediction": model.predict(X, **context)}
    if model.heads_[0].has_distribution:
        distribution = model.predict_distribution(X, **context)
        expected |= {f"q{level}": distribution.quantile(level) for level in levels}
        if (chance := distribution.prob_zero()).any():
            expected["prob_zero"] = chance
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-5, atol=1e-7, err_msg=name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("head", DEFAULTS, ids=repr)
def test_every_head_exports_from_either_booster(head, tree_engine, path):
    model = tree_engine.regressor(head, brief=True).fit(X, labels(head))
    assert_exports(model, path, levels=LEVELS if tree_engine is LIGHTGBM else ())


def test_rare_levels_that_share_a_code_in_xgboost_export(path, monkeypatch):
    monkeypatch.setattr("lossfit.engines.xgboost.RARE_LEVEL", 3)
    model = Regressor("mse", "xgboost", {"smooth_start": False, "num_boost_round": 6})
    model.fit(X[["town"]], X.town.fillna("z").map(ord))
    assert len(set(model.predict(X[["town"]].dropna()))) == 4
    assert_exports(model, path, NEW[["town"]])


@pytest.mark.parametrize("head", VARIANTS, ids=repr)
def test_options_that_change_a_formula_export(head, path):
    assert_exports(LIGHTGBM.regressor(head, brief=True).fit(X, labels(head)), path, levels=())


def test_every_engine_exports_any_number_of_rows(engine, path):
    model = engine.regressor("ziln", brief=True).fit(X, labels(heads.ZILN()))
    assert_exports(model, path)
    assert np.ptp(model.predict(NEW)) > 0
    for rows in (0, 1):
        found = outputs(path, feeds(NEW[:rows]))["prediction"]
        assert_allclose(found, model.predict(NEW)[:rows], rtol=1e-6)


def test_a_model_that_learnt_nothing_still_gives_each_row_a_value(engine, path):
    blank = pd.DataFrame({"same": np.ones(20), "name": [f"row {k}" for k in range(20)]})
    assert_exports(engine.regressor("normal").fit(blank, np.arange(20)), path, blank)


def test_splits_on_many_levels_and_on_gaps_that_training_never_saw(tree_engine, path):
    rng = np.random.default_rng(0)
    code, x = rng.integers(0, 100, 3000), rng.normal(1, size=3000)
    train = pd.DataFrame({"code": code.astype(str).astype(object), "x": x})
    model = tree_engine.regressor("mse", brief=True).fit(
        train, np.sin(code) * np.sign(x) + code % 2
    )
    assert_exports(model, path, train.mask(rng.random(train.shape) < 0.2))


def blend(*chosen, y):
    """Equal shares, whatever a fit would choose."""
    fits = [LIGHTGBM.regressor(head, brief=True).fit(X, y) for head in chosen]
    members = [fit.model_.members[0]._replace(weight=1 / len(fits)) for fit in fits]
    fits[0].model_ = Model("lightgbm", tuple(members))
    return fits[0]


@pytest.mark.parametrize(
    "names", [("ziln", "ordinal", "zi_gamma"), ("poisson", "buckets", "student_t")], ids="+".join
)
def test_a_blend_exports_with_its_atoms_exact(names, path):
    model = blend(*names, y=labels(heads.get(names[0])))
    assert_exports(model, path, levels=[0.05])
    low = model.predict_distribution(NEW).quantile(0.05)
    whole = low % 1 == 0
    assert whole.any()
    assert_array_equal(outputs(path, feeds(NEW))["q0.05"][whole], low[whole])


@pytest.mark.parametrize(
    ("order", "links"), [(["low", "middle", "high"], ["logit"]), ([3, 2, 1], ["logit", "probit"])]
)
def test_ordered_categories_come_out_as_labels(order, links, path):
    chosen = [heads.Ordinal(order=order, link=link) for link in links]
    model = blend(*chosen, y=np.array(order)[3 * RANK // ROWS])
    model.to_onnx(path, [0.9])
    found = outputs(path, feeds(NEW))
    assert list(found) == ["prediction", "q0.9"]
    assert_array_equal(found["prediction"], model.predict(NEW))
    codes = model.predict_distribution(NEW).quantile(0.9).astype(int)
    assert_array_equal(found["q0.9"], np.array(order)[codes])


@pytest.mark.parametrize("name", ["negative_binomial", "tweedie", "ziln"])
def test_exposure_is_an_input(name, path):
    years = np.random.default_rng(0).lognormal(size=ROWS)
    model = LIGHTGBM.regressor(name, brief=True)
    model.fit(X.assign(years=years), labels(heads.get(name)), exposure="years")
    assert_exports(model, path, NEW.assign(years=years[-len(NEW) :]), levels=())


@pytest.mark.parametrize("kind", ["looping", "capped"])
def test_a_video_length_is_both_a_feature_and_context(kind, path):
    interest, y, length = plays(1000, kind)
    videos = pd.DataFrame({"interest": interest, "duration": length})
    assert_exports(LIGHTGBM.regressor("watch_time", brief=True).fit(videos, y), path, videos)


def test_names_that_clash_gain_underscores(path):
    names = ["prediction", "prediction_", "exposure", "v3", ""]
    years, y = np.linspace(0.5, 2, ROWS), labels(heads.Poisson())
    model = LIGHTGBM.regressor("poisson", brief=True)
    model.fit(X.set_axis(names, axis=1), y, exposure=years, censored=RANK % 9 == 0)
    inputs = ["prediction__", "prediction_", "exposure", "v3", "_", "exposure_"]
    years = years[: len(NEW)]
    given = feeds(NEW.assign(years=years).set_axis(inputs, axis=1))
    assert_exports(model, path, NEW.set_axis(names, axis=1), given, (), exposure=years)


class OwnHead(heads.Head):
    name = "own"
    n_outputs = 2

    def make_distribution(self, raw):
        return distributions.Laplace(raw[..., 0], 0.1 + backend.of(raw).softplus(raw[..., 1]))


class OwnEstimate(OwnHead):
    formula: object = None

    def estimate(self, raw):
        return self.formula(raw[..., 0])


def test_a_users_own_head_exports(path):
    assert_exports(LIGHTGBM.regressor(OwnHead(), brief=True).fit(X, RANK / 100), path)


@pytest.mark.parametrize(
    ("head", "options", "message"),
    [
        ("mse", {"quantiles": [0.9]}, "'q0.9' of the mse head .* no distribution"),
        ("mae", {"prob_zero": True}, "'prob_zero' of the mae head .* no distribution"),
        ("normal", {"quantiles": [95]}, "level must be a number .* got 95"),
        (OwnEstimate(special.cbrt), {}, "'prediction' of the own head .* cbrt has no ONNX form"),
        (OwnEstimate(np.asarray), {}, "'prediction' of the own head .* values of an array"),
        (OwnEstimate(lambda x: x + 9 / len(x)), {}, "'prediction' of the own head .* differ"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_an_old_file(head, options, message, path):
    path.write_text("old")
    model = LIGHTGBM.regressor(head, brief=True).fit(X, RANK / 100)
    with pytest.raises(ValueError, match=message):
        model.to_onnx(path, **options)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("setting", ["linear_tree", "zero_as_missing"])
def test_trees_that_onnx_cannot_hold_are_refused(setting, path):
    model = Regressor("mse", engine_params={setting: True, "smooth_start": False}, n_jobs=1)
    with pytest.raises(ValueError, match=setting):
        model.fit(X[["size"]], RANK).to_onnx(path)


@pytest.mark.parametrize(("name", "wanted"), [("ziln", False), ("normal", True)])
def test_prob_zero_can_be_asked_for_or_left_out(name, wanted, path):
    model = LIGHTGBM.regressor(name, brief=True).fit(X, labels(heads.get(name)))
    model.to_onnx(path, prob_zero=wanted)
    found = outputs(path, feeds(NEW))
    assert found.get("prob_zero", np.empty(0)).tolist() == [0.0] * len(NEW) * wanted


WIDE = np.concatenate([-np.geomspace(1e-9, 25, 50), [0], np.geomspace(1e-9, 25, 50)])
SHARES = np.concatenate([np.geomspace(1e-300, 0.4, 50), 1 - np.geomspace(1e-15, 0.4, 20), [0, 1]])


@pytest.mark.parametrize(
    ("function", "x"),
    [
        *((f, WIDE) for f in (special.ndtr, special.erfc, special.erfcx, special.expit, np.expm1)),
        *((f, 100 * WIDE) for f in (special.i0e, special.i1e, np.cos)),
        *((f, SHARES) for f in (special.ndtri, np.log1p, np.arcsin)),
        (special.gammaln, WIDE[WIDE > 0]),
        (lambda x: np.arctan2(np.sin(x), np.cos(x)), WIDE),
        (lambda x: backend.of(x).softplus(x), 28 * WIDE),
        (lambda x: special.gammainc(0.01 + abs(x), 3.0), WIDE),
        (lambda x: special.betainc(0.01 + abs(x), 40.0, 0.3), WIDE),
    ],
)
def test_functions_that_onnx_lacks_match_scipy(function, x):
    given = graph.given("x", float)
    written = graph.model([given], {"y": function(given)}).SerializeToString()
    assert_allclose(outputs(written, {"x": x[:, None]})["y"][:, 0], function(x), rtol=1e-6)


def test_the_command_writes_the_graph_and_lists_its_ends(path, monkeypatch, capsys):
    model = LIGHTGBM.regressor("auto", brief=True).fit(X, labels(heads.ZILN()))
    model.save(saved := path.with_suffix(".lossfit"))
    arguments = ["export", str(saved), "--out", str(path), "--quantiles", "0.05,0.95"]
    monkeypatch.setattr(sys, "argv", ["lossfit", *arguments])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    assert "Outputs: prediction, prob_zero, q0.05, q0.95" in capsys.readouterr().err
    assert_allclose(outputs(path, feeds(NEW))["prediction"], model.predict(NEW), rtol=1e-6)
