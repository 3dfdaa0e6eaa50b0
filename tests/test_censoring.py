"""Labels that are only lower bounds."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, stats

from lossfit import Regressor, heads, load
from lossfit.heads import survival
from lossfit.heads.rows import Rows

ABLE = [h.name for h in map(heads.get, heads.names()) if h.takes_censoring and not h.needs_context]
UNABLE = [name for name in heads.names() if not heads.get(name).takes_censoring]


def customers(rows, at_once=False, seed=0):
    """Features, the value so far, whether that is cut off (40% are), and the true log median."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    centre = 1 + 0.5 * X[:, 0] - 0.3 * X[:, 1]
    y = np.exp(centre + 0.6 * rng.normal(size=rows))
    limit = np.ones(rows) if at_once else rng.exponential(size=rows)
    limit *= np.quantile(y / limit, 0.6)
    return X, np.minimum(y, limit), y >= limit, centre


def labels_for(name, rows=60):
    _, y, censored, _ = customers(rows)
    if name in ("poisson", "geometric", "negative_binomial"):
        y = np.floor(y)
    if name in ("ziln", "zi_gamma", "beta"):
        y[::7] = 0
    return (y / (1 + y) if name == "beta" else y), censored


@pytest.mark.parametrize("name", ABLE)
def test_a_bound_costs_the_log_chance_of_reaching_it(name):
    y, censored = labels_for(name)
    head = heads.get(name).fitted(y, censored=censored)
    raw = 0.3 * np.random.default_rng(1).normal(size=(len(y), head.n_outputs))
    reached = head.distribution(raw).sf(np.nextafter(y, -np.inf))
    expected = np.where(censored, -np.log(reached), head.loss(raw, y))
    assert head.loss(raw, y, censored=censored) == pytest.approx(expected, abs=1e-5)

    tensor = torch.tensor(raw, requires_grad=True)
    head.loss(tensor, torch.tensor(y), censored=torch.tensor(censored)).sum().backward()
    assert head.gradient(raw, y, censored=censored) == pytest.approx(tensor.grad.numpy(), abs=1e-5)
    rows = Rows(head, y, np.ones(len(y)), context={"censored": censored})
    gradient, curvature = rows.derivatives(head, raw)
    assert gradient == pytest.approx(tensor.grad.numpy(), abs=1e-3)
    assert (curvature[censored] > 0).all()


@pytest.mark.parametrize("name", ABLE)
def test_every_head_learns_from_bounds_on_every_engine(name, engine):
    y, censored = labels_for(name, 1100)
    X = customers(1100)[0]
    aware = engine.regressor(name, brief=True).fit(X, y, censored=censored)
    assert aware.predict(X).mean() > 1.1 * y.mean()


@pytest.mark.parametrize("name", UNABLE)
def test_other_heads_refuse_by_name(name):
    X, y, censored, _ = customers(50)
    with pytest.raises(ValueError, match=f"{name} cannot take censored labels.*lognormal"):
        Regressor(name).fit(X, y, censored=censored)
    head = heads.get(name).fitted(y)
    with pytest.raises(ValueError, match=f"{name} cannot take censored labels"):
        head.loss(np.zeros((50, head.n_outputs)), y, censored=censored)


@pytest.mark.parametrize(
    ("head", "at_once"), [("auto", False), ("auto", True), ("ordinal", False), ("ziln", False)]
)
def test_medians_and_means_are_those_of_the_true_labels(head, at_once):
    X, y, censored, centre = customers(6000, at_once)
    median, mean = np.exp(centre).mean(), np.exp(centre + 0.18).mean()
    found = Regressor(head).fit(X, y, censored=censored).predict_distribution(X)
    assert found.median().mean() == pytest.approx(median, rel=0.05)
    assert found.mean().mean() == pytest.approx(mean, rel=0.05)
    assert Regressor("ordinal").fit(X, y).predict(X).mean() < 0.75 * mean


def test_a_linear_log_normal_agrees_with_lifelines():
    lifelines = pytest.importorskip("lifelines")
    X, y, censored, _ = customers(1500)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, ended=~censored)
    oracle = lifelines.LogNormalAFTFitter().fit(frame, "y", "ended")
    head, design = heads.LogNormal().fitted(y, censored=censored), np.c_[X, np.ones(len(y))]

    def raw(weights):
        return np.c_[design @ weights[:4], np.full(len(y), weights[4])]

    best = optimize.minimize(lambda w: head.loss(raw(w), y, censored=censored).mean(), np.zeros(5))
    found = head.distribution(raw(best.x))
    assert found.median() == pytest.approx(oracle.predict_median(frame).to_numpy(), rel=1e-3)
    assert found.mean() == pytest.approx(oracle.predict_expectation(frame).to_numpy(), rel=1e-3)


def test_zero_outputs_are_the_best_constant_for_censored_labels():
    _, y, censored, _ = customers(2000)
    for name in ("lognormal", "gamma", "normal"):
        head = heads.get(name).fitted(y, censored=censored)
        gradient = head.gradient(np.zeros((len(y), 2)), y, censored=censored)
        assert np.abs(gradient.mean(axis=0)).max() < 1e-4
    points = np.quantile(y, [0.2, 0.5, 0.8, 0.95])
    oracle = stats.ecdf(stats.CensoredData.right_censored(y, censored)).sf.evaluate(points)
    found = heads.Buckets().fitted(y, censored=censored)
    assert found.distribution(np.zeros(found.n_outputs)).sf(points) == pytest.approx(
        oracle, abs=0.005
    )


def test_the_completed_sample_keeps_its_units_and_ignores_the_weights_scale():
    _, y, censored, _ = customers(300, at_once=True)
    _, filled, weight = survival.completed(y, np.ones(300), censored)
    _, scaled, same = survival.completed(1e6 * y, np.full(300, 7.0), censored)
    assert (scaled, same) == (pytest.approx(1e6 * filled), pytest.approx(weight))
    assert weight[filled > y.max()].sum() / weight.sum() == pytest.approx(0.4)


def test_a_column_marks_them_and_is_no_feature(tmp_path):
    X, y, censored, _ = customers(1200)
    frame = pd.DataFrame(X, columns=list("abc"))
    marked = frame.assign(open=censored)
    by_array = Regressor("lognormal").fit(frame, y, censored=censored)
    Regressor("lognormal").fit(marked, y, censored="open").save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(frame), by_array.predict(frame))


def test_an_eval_set_has_its_own_bounds():
    X, y, censored, centre = customers(3000)
    held_out, model = (X[2000:], y[2000:]), Regressor("lognormal")
    with pytest.raises(ValueError, match=r"eval_set: give its own context.*'censored'"):
        model.fit(X[:2000], y[:2000], eval_set=held_out, censored=censored[:2000])
    held_out += (None, {"censored": censored[2000:]})
    model.fit(X[:2000], y[:2000], eval_set=held_out, censored=censored[:2000])
    assert model.predict(X, "median").mean() == pytest.approx(np.exp(centre).mean(), rel=0.05)


def test_bounds_of_zero_say_nothing_and_no_bounds_change_nothing():
    _, y, censored, _ = customers(500)
    head = heads.LogNormal().fitted(y, censored=censored)
    padded = heads.LogNormal().fitted(np.r_[y, 0, 0], censored=np.r_[censored, True, True])
    assert padded.predict(np.zeros(2)) == pytest.approx(head.predict(np.zeros(2)), rel=1e-4)
    assert head.loss(np.zeros((1, 2)), [0.0], censored=[True]) == pytest.approx(0)
    assert heads.Ordinal().fitted(y, censored=False) == heads.Ordinal().fitted(y)


def test_buckets_warn_that_an_unseen_tail_is_a_guess():
    X, y, censored, _ = customers(400, at_once=True)
    with pytest.warns(UserWarning, match="About 40% of the true labels lie beyond"):
        Regressor("ordinal").fit(X, y, censored=censored)


@pytest.mark.parametrize(
    ("censored", "message"),
    [
        (np.ones(50, bool), "Every label is censored"),
        (np.full(50, 2), "censored must be true or false"),
        (np.r_[np.nan, np.zeros(49)], "censored must be true or false"),
        (np.zeros(7), "censored has 7 entries for 50 rows"),
        (["no"] * 50, "censored must hold numbers"),
        ("open", "no column 'open'"),
    ],
)
def test_bad_marks_are_named(censored, message):
    X, y, _, _ = customers(50)
    with pytest.raises(ValueError, match=message):
        Regressor().fit(X, y, censored=censored)
