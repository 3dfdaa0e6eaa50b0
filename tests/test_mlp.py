"""What is particular to the MLP engine. The sweeps over all engines cover the rest."""

import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import NETWORK

from lossfit import Regressor, heads, load
from lossfit.engines import mlp_network, mlp_training
from lossfit.engines.base import Folds, Sample
from lossfit.engines.mlp import MLP
from lossfit.engines.mlp_inputs import MOST_LEVELS, Encoding
from lossfit.engines.mlp_network import Network
from lossfit.engines.mlp_screening import telling_columns


def regressor(head="mse", n_jobs=1, random_state=0, **params):
    params = {**NETWORK, "max_rounds": 4, "learning_rate": 0.05, **params}
    return Regressor(head, "mlp", params, n_jobs=n_jobs, random_state=random_state)


def customers(rows=1200):
    rng = np.random.default_rng(0)
    city, age, income, noise = rng.integers(0, 3, rows), *rng.normal(size=(3, rows))
    is_withheld = rng.random(rows) < 0.3
    X = pd.DataFrame(
        {
            "age": age,
            "city": np.array(["Oslo", "Lima", "Pune"])[city],
            "income": np.where(is_withheld, np.nan, income),
            "noise": noise,
            "constant": 1.0,
        }
    )
    return X, 2 * age + 3 * (city == 1) + 2 * is_withheld + 0.3 * rng.normal(size=rows)


X, Y = customers()


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, Y)


def test_the_default_network_learns_a_smooth_interaction_better_than_trees():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 4))
    y = np.sin(2 * X.sum(axis=1)) + 0.05 * rng.normal(size=2000)
    network, trees = (
        Regressor("mse", engine, n_jobs=1).fit(X[:1200], y[:1200]).score(X[1200:], y[1200:])
        for engine in ("mlp", "lightgbm")
    )
    assert 1 - network < (1 - trees) / 2


def test_levels_and_gaps_are_learned(model):
    rows = X.iloc[[0, 0, 0]].assign(age=0, city=["Oslo", "Lima", "Oslo"], income=[0, 0, np.nan])
    np.testing.assert_allclose(model.predict(rows), [0, 3, 2], atol=0.4)


def test_importances_are_the_columns_shares_of_the_variance(model):
    variances = np.array([4, 9 * 2 / 9, 4 * 0.3 * 0.7, 0, 0])
    np.testing.assert_allclose(model.feature_importances_, variances / variances.sum(), atol=0.06)
    assert model.feature_importances_[-1] == 0


def test_a_column_that_only_sets_the_spread_is_important():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = np.exp(0.7 * X[:, 1]) * rng.normal(size=2000)
    assert regressor("normal").fit(X, y).feature_importances_[1] > 0.8


def test_heavy_rows_decide_the_slope():
    x = np.random.default_rng(0).normal(size=1200)
    is_heavy = np.arange(1200) % 2 == 0
    model = regressor().fit(x[:, None], np.where(is_heavy, x, -x), np.where(is_heavy, 9, 1))
    np.testing.assert_allclose(model.predict([[-1], [1]]), [-0.8, 0.8], atol=0.15)


def test_no_corner_of_the_features_predicts_beyond_the_fitted_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 8))
    model = regressor().fit(X, X.sum(axis=1))
    fitted, corners = model.predict(X), model.predict(np.full((2, 8), [[-1e30], [np.inf]]))
    np.testing.assert_allclose(corners, [fitted.min(), fitted.max()])


def test_wild_feature_values_leave_the_other_rows_their_resolution():
    spoiled = X.copy()
    spoiled.loc[:3, "age"] = [1e30, -1e30, np.inf, -np.inf]
    assert regressor().fit(spoiled, Y).score(X, Y) > 0.9


def engine_for(y, levels=(None, None), **params):
    features = np.random.default_rng(1).normal(size=(len(y), 2)).astype(np.float32)
    features[:, 0] += y
    features[:, 1] = np.arange(len(y)) % 3
    sample = Sample(features, list(levels), y, np.ones(len(y)))
    return MLP(sample, {**NETWORK, **params}, 1, 0, lambda *_: None)


def test_folds_train_together_but_none_learns_from_its_held_out_rows():
    y = np.random.default_rng(0).normal(size=200)
    held_out = np.equal.outer(np.arange(5), np.arange(200) % 5)
    head, found = heads.MSE().fitted(y), []
    for change in (0, 0.5):
        engine = engine_for(y, max_rounds=1)
        engine.sample.y[held_out[0]] += change
        found.append(engine.fit(head, Folds(~held_out, held_out)).held_out_raw)
    np.testing.assert_array_equal(found[0][:40], found[1][:40])
    assert (found[0][40:] != found[1][40:]).all()


def test_finishing_learns_from_the_rows_that_were_held_out():
    y = np.random.default_rng(0).normal(size=400)
    held_out = np.arange(400)[None] % 3 == 0
    engine = engine_for(y, (None, 3), learning_rate=0.05, max_rounds=8)
    engine.sample.y[held_out[0]] += 1
    fit = engine.fit(heads.MSE().fitted(y), Folds(~held_out, held_out))
    before, after = (fit.finish(rows).raw[held_out[0]] for rows in (None, np.ones(400, bool)))
    assert after.mean() > before.mean() + 0.2


def test_a_training_step_keeps_to_its_device():
    y = np.random.default_rng(0).normal(size=100)
    engine, head = engine_for(y, (None, 3)), heads.Ordinal().fitted(y)
    encoding = Encoding.fit(engine.sample.X, {0: None, 1: 3}, np.arange(100))
    data = mlp_training.Data(engine.sample, encoding, torch.device("meta"))
    weights = engine._first_weights(encoding, np.ones((1, 2), bool), head.n_outputs)
    start = mlp_training.State(0, 0.01, head, weights)
    training = mlp_training.Training(data, start, np.ones((1, 100), bool), engine.options, 0)
    training._step(data.tensor(np.arange(64)[None]))
    assert all(weight.is_meta for weight in training.optimiser.average.values())


def test_the_seed_alone_decides_the_file(model, tmp_path):
    torch.manual_seed(123)
    model.save(tmp_path / "first")
    regressor().fit(X, Y).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert not np.array_equal(regressor(random_state=1).fit(X, Y).predict(X), model.predict(X))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_fit_takes_n_jobs_threads_and_leaves_torch_as_it_was(n_jobs):
    threads, state, seen = torch.get_num_threads(), torch.get_rng_state(), set()
    torch.set_num_threads(3)
    try:
        model = regressor(n_jobs=n_jobs, members=4, batch_size=1000, max_rounds=1)
        model.fit(X[:100], Y[:100], progress=lambda *_: seen.add(torch.get_num_threads()))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert seen == {n_jobs}
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_torch_mode_changes_nothing(model, mode):
    with mode():
        np.testing.assert_array_equal(regressor().fit(X, Y).predict(X), model.predict(X))


def test_prediction_works_in_chunks_on_any_number_of_threads(model):
    network = model.model_.members[0].predictor
    matrix = np.random.default_rng(0).integers(0, 3, (50_000, 5)).astype(np.float32)
    tracemalloc.start()
    raw = network.raw(matrix, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < raw.nbytes + 8 * 8 * mlp_network.CHUNK_CELLS
    np.testing.assert_array_equal(network.raw(matrix, 2), raw)


@pytest.mark.parametrize(
    ("features", "params"),
    [(X, {"max_rounds": 0}), (X[["constant"]], {}), (X[:2], {}), (X[["age"]] * np.nan, {})],
    ids=["no rounds", "a constant column", "two rows", "only gaps"],
)
def test_with_nothing_to_learn_the_fit_is_the_constant(features, params, tmp_path):
    y = Y[: len(features)]
    regressor(**params).fit(features, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    np.testing.assert_allclose(model.predict(X), y.mean())
    assert not model.feature_importances_.any()


def wide_sample(labels, rows=1200, columns=400):
    X = np.random.default_rng(0).normal(size=(rows, columns)).astype(np.float32)
    X[:, 0], X[:, 1], X[:, 9] = np.arange(rows) % 7, X[:, 1] > -2, 1
    X[::3, 2] = np.nan
    y = labels(X.T) + 0.1 * np.random.default_rng(1).normal(size=rows)
    return Sample(X, [7] + [None] * (columns - 1), y, np.ones(rows))


@pytest.mark.parametrize(
    ("labels", "telling"),
    [
        (lambda x: (x[0] == 3) + 3 * x[1] + np.isnan(x[2]) + np.abs(x[3]), {0, 1, 2, 3}),
        (lambda x: 10 * x[3] + x[4], {3, 4}),
        (lambda x: x[3] * x[4], {3, 4}),
    ],
    ids=["each kind", "behind a strong one", "a product"],
)
def test_screening_keeps_the_few_columns_that_matter(labels, telling):
    kept = set(np.flatnonzero(telling_columns(wide_sample(labels), np.arange(1200))))
    assert telling <= kept
    assert len(kept) < 15


def test_screening_keeps_all_columns_where_each_adds_a_little():
    sample = wide_sample(lambda x: x[3:].sum(axis=0) + 5 * x[3])
    assert telling_columns(sample, np.arange(1200)).all()


def test_a_wide_table_is_learned_and_each_fold_reads_only_its_own_choice():
    X, _, y, *_ = wide_sample(lambda x: x[7], rows=400)
    model = regressor(max_rounds=3).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.9
    is_read = model.model_.members[0].predictor.weights["scale"].any(axis=(1, 2))
    assert is_read.shape[1] < X.shape[1] / 2
    assert not (is_read == is_read[0]).all()


def test_only_the_commonest_levels_are_embedded():
    X = np.array([[0], [MOST_LEVELS - 1], [MOST_LEVELS], [99_999], [np.nan]], np.float32)
    encoding = Encoding.fit(X, {0: 100_000}, np.arange(5))
    assert encoding.n_codes == MOST_LEVELS + 1
    assert encoding.codes(X).ravel().tolist() == [0, MOST_LEVELS - 1, *[MOST_LEVELS] * 3]


def test_ten_thousand_rare_levels_do_not_drown_a_common_one():
    rng = np.random.default_rng(0)
    level = np.r_[np.zeros(2000, int), 1 + np.arange(20_000) // 2]
    X, signal = pd.DataFrame({"shop": level.astype(str)}), 2.0 * (level == 0)
    model = regressor(max_rounds=2, learning_rate=0.01).fit(X, signal + rng.normal(size=22_000))
    assert np.abs(model.predict(X) - signal).mean() < 0.2


WITHOUT_TORCH = """
import sys
class NoTorch:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)
sys.meta_path.insert(0, NoTorch())
import lossfit
print(lossfit.load("model").predict([[0.5]])[0])
lossfit.Regressor("mse", "mlp").fit([[0], [1]], [0, 1])
"""


def test_without_torch_a_saved_model_predicts_and_a_fit_says_what_to_install(tmp_path):
    model = regressor().fit(X[["age"]].to_numpy(), Y)
    model.save(tmp_path / "model")
    command = [sys.executable, "-c", WITHOUT_TORCH]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert float(done.stdout) == model.predict([[0.5]])[0]
    assert done.stderr.strip().endswith("pip install 'lossfit[torch]'")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"widht": 8}, "no parameter 'widht'. Did you mean 'width'"),
        ({"num_leaves": 8}, "no parameter 'num_leaves'. It has .*max_rounds"),
        ({"members": 0}, "members must be a whole number"),
        ({"depth": 1.5}, "depth must be a whole number"),
        ({"learning_rate": "fast"}, "learning_rate must be a number"),
        ({"device": 0}, "device must be a name"),
        ({"device": "abacus"}, "cannot use device='abacus'"),
        ({"device": "cuda:99"}, "cannot use device='cuda:99'"),
    ],
)
def test_bad_engine_params_are_explained(params, message):
    with pytest.raises(ValueError, match=message):
        regressor(**params).fit(X, Y)


def saved_arrays(model):
    stream = io.BytesIO(model.model_.members[0].predictor.to_bytes())
    return {name: np.load(stream) for name in np.load(stream)}


def read(arrays, n_features=5, n_outputs=1):
    stream = io.BytesIO()
    for array in (np.array(list(arrays)), *arrays.values()):
        np.save(stream, array)
    return Network.from_bytes(stream.getvalue(), n_features, n_outputs)


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x[:-1], lambda x: x[None], lambda x: x * np.nan, lambda x: x.astype(object)],
    ids=["cut", "extra axis", "nan", "pickled"],
)
def test_any_spoiled_array_is_refused(model, spoil):
    arrays = saved_arrays(model)
    for name, array in arrays.items():
        with pytest.raises(ValueError):  # noqa: PT011, the model file words the message
            read({**arrays, name: spoil(array)})


def test_a_network_for_another_table_or_head_is_refused(model):
    arrays = saved_arrays(model)
    np.testing.assert_array_equal(read(arrays).importances(), arrays["gains"])
    for wrong in ({"n_features": 2}, {"n_features": 6}, {"n_outputs": 2}):
        with pytest.raises(ValueError, match="not match the columns"):
            read(arrays, **wrong)
