"""The ordinal head."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from lossfit import heads
from lossfit.heads import Ordinal

LATENTS = {"logit": stats.logistic, "probit": stats.norm}
ORDER = ["low", "mid", "high"]
WORDS = ["mid", "low", "high", "mid", "high", "mid"]


@pytest.mark.parametrize("link", LATENTS)
def test_recovers_statsmodels_ordered_model(link):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    latent = X @ [1.0, -0.5] + LATENTS[link].rvs(size=600, random_state=rng)
    y = np.digitize(latent, [-1.5, -0.2, 0.4, 2.0]).astype(float)
    reference = OrderedModel(y, X, distr=link).fit(method="bfgs", disp=False, gtol=1e-7)
    thresholds = reference.model.transform_threshold_params(reference.params)[1:-1]
    head, weight = Ordinal(link=link, row_scale=False).fitted(y), np.full(600, 1 / 600)

    def objective(values):
        raw = X @ values[:2, None]
        terms = head.with_shared(values[2:]).terms(raw, head.encode(y, raw))
        slopes = weight @ (terms.gradient() * X)
        return weight @ terms.loss(), np.append(slopes, terms.shared_gradient(weight))

    best = optimize.minimize(objective, np.zeros(6), jac=True, tol=1e-8)
    trained, raw = head.with_shared(best.x[2:]), X @ best.x[:2, None]
    assert_allclose(best.x[:2], reference.params[:2], atol=1e-4)
    assert_allclose(trained.thresholds, thresholds, atol=1e-4)
    assert_allclose(-600 * best.fun, reference.llf, rtol=1e-8)
    assert_allclose(trained.probabilities(raw), reference.predict(X), atol=1e-4)

    for _ in range(8):  # boosters reach the same thresholds by Newton steps between rounds
        head = head.improved(raw, head.encode(y, raw), np.ones(600))
    assert_allclose(head.thresholds, thresholds, atol=2e-3)


@pytest.mark.parametrize("link", LATENTS)
def test_the_cdf_is_the_link_of_threshold_less_score_over_scale(link):
    head = Ordinal(link=link).fitted(np.repeat([1.0, 2, 3, 4, 5], [5, 10, 30, 20, 10]))
    raw = np.array([0.4, -0.7])
    expected = LATENTS[link].cdf((head.thresholds - 0.4) / np.exp(-0.7))
    assert_allclose(head.distribution(raw).cdf([1, 2, 3, 4]), expected)


def test_probit_is_accurate_far_in_the_tail():
    head = Ordinal(link="probit", row_scale=False).fitted([0.0, 1.0])
    score = torch.tensor([[6.0], [40.0]], requires_grad=True)
    loss = head.loss(score, torch.zeros(2))
    loss.sum().backward()
    exact = stats.norm.logcdf([-6.0, -40.0])
    assert_allclose(loss.detach(), -exact, rtol=1e-5)
    assert_allclose(score.grad[:, 0], np.exp(stats.norm.logpdf([6, 40]) - exact), rtol=1e-4)


def test_thresholds_stay_in_order_for_any_shared_values():
    rng = np.random.default_rng(0)
    head = Ordinal().fitted(rng.normal(size=500))
    assert (np.diff(head.with_shared(rng.normal(0, 3, head.shared.shape)).thresholds) > 0).all()


@pytest.mark.parametrize("y", [WORDS, pd.Series(WORDS, dtype="category")], ids=["list", "category"])
def test_words_without_an_order_ask_for_it(y):
    with pytest.raises(ValueError, match=r"give their order: heads.Ordinal\(order="):
        Ordinal().fitted(y)


@pytest.mark.parametrize(
    ("head", "y"),
    [
        (Ordinal(order=ORDER), WORDS),
        (Ordinal(), pd.Series(pd.Categorical(WORDS, ORDER, ordered=True))),
        (Ordinal(), pl.Series(WORDS, dtype=pl.Enum(ORDER))),
        (Ordinal(), pa.array(pd.Categorical(WORDS, ORDER, ordered=True))),
    ],
    ids=["option", "pandas", "polars", "arrow"],
)
def test_ordered_categories_predict_the_median_category(head, y):
    head = heads.from_dict(head.fitted(y).to_dict())
    assert_array_equal(head.predict(np.array([[-9.0, 0], [0, 0], [9, 0]])), ORDER)
    assert_allclose(head.loss(np.zeros((3, 2)), ORDER), -np.log([1 / 6, 3 / 6, 2 / 6]))


def test_a_level_that_no_label_shows_keeps_its_place():
    head = Ordinal(order=ORDER).fitted(["low", "high", "high"])
    assert np.isfinite(head.loss(np.zeros((3, 2)), ORDER)).all()
    with pytest.raises(ValueError, match="'top' is not among"):
        head.check(["low", "top"])
