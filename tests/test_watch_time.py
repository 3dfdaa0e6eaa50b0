"""The watch_time head with a length for each row. The sweeps give all rows one length."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from head_cases import plays
from numpy.testing import assert_allclose, assert_array_equal

from lossfit import distributions, heads, load

ROWS = 3000
KINDS = ["looping", "capped", "whole"]
every_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def fitted(kind="looping", n_basis=3):
    _, y, length = plays(ROWS, kind)
    return heads.WatchTime(n_basis=n_basis).fitted(y, context=length), y, length


def raw_for(head, rows, size=0.5):
    return np.random.default_rng(1).normal(0, size, (rows, head.n_outputs))


def some_rows(kind, rows=12):
    head, y, length = fitted(kind)
    length = np.r_[np.nan, 0, 1e-3, 1e6, length[4:rows]]
    return head.distribution(raw_for(head, rows), context=length), y[:rows], length


@every_kind
@pytest.mark.parametrize("n_basis", [3, None])
def test_zero_outputs_are_the_best_constant_given_the_length(kind, n_basis):
    head, y, length = fitted(kind, n_basis)
    zero = np.zeros((ROWS, head.n_outputs))
    assert_allclose(head.gradient(zero, y, context=length).mean(axis=0), 0, atol=1e-3)
    dist = head.distribution(zero, context=length)
    assert_allclose(dist.rank_score(), 0.5)
    for rows in (length < 15, (length > 15) & (length < 60), length > 60):
        assert dist.mean()[rows].mean() == pytest.approx(y[rows].mean(), rel=0.08)
        complete = np.mean(y[rows] >= length[rows])
        assert dist.prob_complete()[rows].mean() == pytest.approx(complete, abs=0.025)
    assert dist.prob_skip().mean() == pytest.approx(np.mean(y <= dist.skip_time), abs=0.01)
    assert dist.prob_skip(within=2).mean() == pytest.approx(np.mean(y <= 2), abs=0.01)


@pytest.mark.parametrize("n_basis", [3, None])
def test_derivatives_match_autodiff(n_basis):
    head, y, length = fitted("looping", n_basis)
    raw, y, length = raw_for(head, 300), y[:300], length[:300]
    tensor = torch.tensor(raw, requires_grad=True)
    head.loss(tensor, y, context=length).sum().backward()
    assert_allclose(head.gradient(raw, y, context=length), tensor.grad, atol=1e-9)
    head = head.given(length)
    assert (head.terms(raw, head.encode(y, raw)).curvature() > 0).all()
    for name in ("_log_prob", "_log_at_least"):
        native = getattr(head.distribution(tensor), name)(torch.tensor(y))
        assert_allclose(native.detach(), getattr(head.distribution(raw), name)(y), atol=1e-9)
        assert torch.autograd.grad(native.sum(), tensor)[0].isfinite().all()


@every_kind
@pytest.mark.parametrize("factor", [1000, 1 / 60])
def test_the_unit_changes_nothing(kind, factor):
    head, y, length = fitted(kind)
    scaled = heads.WatchTime().fitted(factor * y, context=factor * length)
    raw = raw_for(head, ROWS)
    ours, theirs = head.given(length), scaled.given(factor * length)
    assert_allclose(theirs.loss(raw, factor * y), ours.loss(raw, y), atol=1e-6)
    assert_allclose(theirs.predict(raw) / factor, ours.predict(raw), rtol=1e-6)


@every_kind
def test_statistics_agree_with_samples(kind):
    dist, y, length = some_rows(kind)
    draws = dist.sample(20_000, random_state=0)
    spread = draws.std(axis=1)
    assert (np.abs(dist.mean() - draws.mean(axis=1)) < 0.04 * spread).all()
    assert_allclose(dist.std(), np.sqrt(dist.expect(lambda x: (x - dist.mean()) ** 2)), rtol=1e-6)
    crps = np.abs(draws - y[:, None]).mean(axis=1) - np.abs(np.diff(draws)).mean(axis=1) / 2
    assert (np.abs(dist.crps(y) - crps) < 0.04 * spread).all()
    for at in (
        np.fmin(y, length + 1 - (kind == "capped")),
        np.nan_to_num(length),
        0.9 * np.nan_to_num(length),
    ):
        assert_allclose(dist.cdf(at), (draws <= at[:, None]).mean(axis=1), atol=0.015)
        assert_allclose(dist.sf(at), 1 - dist.cdf(at), atol=1e-12)
        reached = np.exp(dist._log_at_least(at))
        assert_allclose(reached, dist.sf(np.nextafter(at, -1)), atol=1e-7)
    complete = np.where(length > 0, (draws >= length[:, None]).mean(axis=1), np.nan)
    assert_allclose(dist.prob_complete(), complete, atol=0.015)


def test_log_prob_is_the_slope_of_the_cdf():
    dist, _, _ = some_rows("looping")
    for x in dist.quantile([0.45, 0.7, 0.85, 0.99]).T:
        step = 1e-9 * x
        # A step to one side may cross into a piece of another density.
        slopes = [(dist.cdf(x + side) - dist.cdf(x)) / side for side in (step, -step)]
        assert np.isclose(slopes, np.exp(dist.log_prob(x)), rtol=1e-4, atol=0).any(axis=0).all()


def test_capped_plays_put_an_atom_on_each_length_and_nothing_beyond():
    dist, _, length = some_rows("capped")
    dist, length = dist[4:], length[4:]
    assert_allclose(np.exp(dist.log_prob(length)), dist.prob_complete())
    assert_array_equal(dist.quantile(1.0), length)
    assert_array_equal(dist.sf(length), 0)
    assert (dist.modes(0.001) == length[:, None]).any(axis=1).all()
    assert dist[0].prob_complete() == dist.prob_complete()[0]
    assert dist[0].rank_score() == pytest.approx(dist.rank_score()[0])


@every_kind
def test_it_mixes_with_other_distributions(kind):
    dist, y, _ = some_rows(kind)
    blend = distributions.Mixture([dist[4:], distributions.Gamma(10.0, 2.0)], [0.7, 0.3])
    draws, y = blend.sample(20_000, random_state=0), y[4:]
    assert_allclose(blend.cdf(y), (draws <= y[:, None]).mean(axis=1), atol=0.015)
    assert (blend.cdf(blend.quantile(0.8)) > 0.8 - 1e-6).all()
    crps = np.abs(draws - y[:, None]).mean(axis=1) - np.abs(np.diff(draws)).mean(axis=1) / 2
    assert (np.abs(blend.crps(y) - crps) < 0.04 * blend.std()).all()


def test_a_row_is_plotted():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    assert some_rows("capped")[0][5].plot(figure.subplots()).get_legend()


@pytest.mark.parametrize("length", [np.nan, 0.0, 1e-3, 1e6, [5.0, np.nan], [1e-9, 1e9]], ids=str)
@pytest.mark.parametrize("y", [[0.0, 0.0], [3.0, 5.0]], ids=str)
def test_lengths_unlike_those_fitted_stay_finite(length, y):
    head = heads.WatchTime().fitted(y, context=length)
    new = np.array([np.nan, 0, 1e-6, 4, 1e12])
    raw = raw_for(head, 5, 1e4).astype(np.float32)
    assert np.isfinite(head.loss(raw, np.full(5, 4.0), context=new)).all()
    assert (head.distribution(raw, context=new).quantile([0, 0.5, 1]) >= 0).all()


def test_a_first_row_with_no_length_gets_the_shape_of_all_labels():
    _, y, length = fitted()
    y, length = y[length > 0], length[length > 0]
    head = heads.WatchTime().fitted(y, context=length)
    dist = head.distribution(np.zeros(head.n_outputs), context=np.nan)
    assert dist.mean() == pytest.approx(y.mean(), rel=0.1)
    assert dist.median() == pytest.approx(np.median(y), rel=0.1)


def test_zero_and_nan_both_mean_no_length():
    head, y, length = fitted()
    assert heads.WatchTime().fitted(y, context=np.nan_to_num(length)) == head


@pytest.mark.parametrize("bad", [-1.0, np.inf])
def test_bad_or_absent_lengths_are_refused(bad):
    head = heads.WatchTime("seconds")
    with pytest.raises(ValueError, match=f"'seconds' must be positive .* {bad}, at index 1"):
        head.fitted([1.0, 2.0], context=[5.0, bad])
    with pytest.raises(ValueError, match="'seconds'"):
        head.fitted([1.0, 2.0])
    with pytest.raises(ValueError, match="duration, unless it names a column"):
        heads.WatchTime(bad)


def test_a_regressor_learns_interest_apart_from_length(engine, tmp_path):
    interest, y, length = plays(2 * ROWS)
    X = pd.DataFrame({"interest": interest, "seconds": length})
    model = engine.regressor(heads.WatchTime("seconds")).fit(X[:ROWS], y[:ROWS])
    known = (length > 0) & (np.arange(2 * ROWS) >= ROWS)
    X, y, length = X[known], y[known], length[known]
    dist = model.predict_distribution(X)
    window = dist.prob_complete() - dist.sf(length + 3)
    assert window.mean() == pytest.approx(np.mean((y >= length) & (y <= length + 3)), abs=0.025)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.07)
    found = X.assign(score=dist.rank_score(), mean=dist.mean()).corr("spearman")
    assert found.score.interest > 0.9
    assert abs(found.score.seconds) < 0.1 < found["mean"].seconds
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))
