"""Scores of censored labels, and of rows with an exposure."""

import math

import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline

from lossfit import Regressor, metrics
from lossfit import distributions as d

ROWS = 20_000


def rng():
    return np.random.default_rng(0)


FAMILIES = {
    "normal": lambda x: d.Normal(50 * x, 0.5),
    "heavy": lambda x: d.LogNormal(x, 2.5),
    "nearly all zero": lambda x: d.Hurdle(d.LogNormal(x, 1), prob_zero=0.95),
    "two peaks": lambda x: d.Mixture([d.Normal(x, 0.3), d.Normal(x + 9, 1)], [0.35, 0.65]),
    "counts": lambda x: d.Poisson(np.exp(1 + x)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_capped_integrals_agree_with_a_fine_sum_over_quantiles(family):
    dist = FAMILIES[family](rng().normal(size=60))
    y, levels = dist.sample(1, random_state=1)[:, 0], (np.arange(4000) + 0.5) / 4000
    horizon = np.sort(y)[-2] + 1
    outcomes = np.minimum(dist.quantile(levels), horizon)
    miss = np.minimum(y, horizon)[:, None] - outcomes
    close = 0.01 if family == "counts" else 0.001
    expected = 2 * np.maximum(levels * miss, (levels - 1) * miss).mean()
    assert metrics.crps(y, dist, horizon=horizon) == pytest.approx(expected, rel=close)
    assert metrics.capped_mean(dist, horizon).mean() == pytest.approx(outcomes.mean(), rel=close)


@pytest.mark.parametrize("kind", ["amounts", "counts"])
def test_censored_scores_agree_with_those_on_the_truth(kind):
    draw = rng()
    x = draw.normal(size=ROWS)
    if kind == "amounts":
        dist, cut = d.LogNormal(x / 2, 1), draw.exponential(2.3, ROWS)
    else:  # cuts often tie with labels
        dist, cut = d.Poisson(np.exp(1 + x / 2)), draw.geometric(0.18, ROWS)
    truth = dist.sample(1, random_state=1)[:, 0]
    seen, censored = np.minimum(truth, cut), truth >= cut
    assert 0.35 < censored.mean() < 0.5
    y, weight, horizon = metrics.capped(seen, censored)
    whole, mean = np.minimum(truth, horizon), metrics.capped_mean(dist, horizon)
    assert weight.max() <= 5
    assert weight.sum() == pytest.approx(ROWS)
    assert metrics.crps(y, dist, weight, horizon=horizon) == pytest.approx(
        metrics.crps(whole, dist, horizon=horizon), rel=0.02
    )
    for score in (metrics.rmse, metrics.total_ratio, metrics.normalized_gini):
        assert score(y, mean, weight) == pytest.approx(score(whole, mean), rel=0.03)
    covered = metrics.coverage(y, dist, 0.9, weight, horizon=horizon)
    assert covered == pytest.approx((0.9, 0.05, 0.05), abs=0.01)
    assert metrics.total_ratio(seen, dist.mean()) > 1.3


def test_the_true_model_beats_one_that_ignores_censoring_only_when_scores_allow_for_it():
    draw = rng()
    truth, cut = draw.lognormal(size=5000), draw.lognormal(0.35, 1, 5000)
    seen = np.minimum(truth, cut)
    aware, naive = d.LogNormal(0, 1), d.LogNormal(np.log(seen).mean(), np.log(seen).std())
    y, weight, horizon = metrics.capped(seen, truth >= cut)
    scores = [metrics.crps(y, dist, weight, horizon=horizon) for dist in (aware, naive)]
    assert scores[0] < 0.95 * scores[1]
    assert metrics.crps(seen, naive) < metrics.crps(seen, aware)


def test_weights_by_hand():
    y, censored = [1, 2, 3, 4, 4, math.nan], [0, 1, 0, 1, 0, math.nan]
    found = metrics.capped(y, censored, [1, 1, 1, 1, 1, 0])
    assert found.horizon == 4
    assert found.weight == pytest.approx([1, 0, 4 / 3, 4 / 3, 4 / 3, 0])
    doubled = metrics.capped([1, 2, 3, 4], [0, 1, 0, 0], [1, 2, 1, 1], horizon=2.5)
    assert doubled.y.tolist() == [1, 2, 2.5, 2.5]
    assert doubled.weight == pytest.approx([1, 0, 2, 2])


def test_one_cap_for_all_rows_needs_no_weights_and_no_censoring_no_cap():
    found = metrics.capped([1, 5, 5, 5], [False, True, True, True])
    assert (found.horizon, found.weight.tolist()) == (5, [1, 1, 1, 1])
    assert metrics.capped([1, 5], [False, False]).horizon == math.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.capped([1, 2], [0, 2]), "true or false"),
        (lambda: metrics.capped([1, 2], [0]), "censored has 1 rows"),
        (lambda: metrics.capped([1, 2], [0, 1], horizon=3), "at most 2"),
        (lambda: metrics.capped([1, 2], [0, 1], horizon=math.nan), "must be a number"),
        (lambda: metrics.rates([1, 2], [1, 2], [1, 0]), "exposure must be positive"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_knowing_the_exposure_earns_no_gini_on_rates():
    years = rng().uniform(0.05, 1, 2000)
    claims = rng().poisson(3.3 * years)
    assert metrics.normalized_gini(claims, 3.3 * years) > 0.4
    rates = metrics.rates(claims, 3.3 * years, years)
    assert metrics.normalized_gini(*rates) == pytest.approx(0, abs=1e-9)
    assert metrics.total_ratio(*rates) == pytest.approx(metrics.total_ratio(claims, 3.3 * years))


@pytest.fixture(scope="module")
def policies():
    draw = rng()
    x, years, cap = draw.normal(size=400), draw.uniform(0.1, 2, 400), draw.integers(2, 9, 400)
    claims = draw.poisson(2 * years * np.exp(x / 2))
    return pl.DataFrame({"x": x, "years": years, "open": claims >= cap}), np.minimum(claims, cap)


def poisson():
    return Regressor("poisson", engine_params={"num_iterations": 3}, n_jobs=1)


def test_a_scorer_reads_the_columns_that_the_model_remembers(policies):
    X, labels = policies
    model = poisson().fit(X, labels, censored="open", exposure="years")
    dist, (y, weight, horizon) = model.predict_distribution(X), metrics.capped(labels, X["open"])
    for name, expected in {
        "crps": -metrics.crps(y, dist, weight, horizon=horizon),
        "rmse": -metrics.rmse(y, metrics.capped_mean(dist, horizon), weight),
        "normalized_gini": metrics.normalized_gini(
            *metrics.rates(y, dist.mean(), X["years"], weight)
        ),
    }.items():
        pipeline = Pipeline([("nothing", "passthrough"), ("model", model)])
        assert metrics.scorer(name)(pipeline, X, labels) == pytest.approx(expected)


@pytest.mark.parametrize(("entry", "column"), [("censored", "open"), ("exposure", "years")])
def test_arrays_must_be_routed_to_a_scorer(policies, entry, column):
    (table, y), scorer = policies, metrics.scorer("spearman")
    X, given = table.select("x"), {entry: table[column].to_numpy()}
    with pytest.raises(ValueError, match=f"fitted with {entry}, so the scorer needs it too"):
        scorer(poisson().fit(X, y, **given), X, y)
    by_name = cross_val_score(
        poisson(), table.select("x", column), y, scoring=scorer, cv=2, params={entry: column}
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model = poisson().set_fit_request(**{entry: True})
        scorer.set_score_request(**{entry: True})
        routed = cross_val_score(model, X, y, scoring=scorer, cv=2, params=given)
    assert routed == pytest.approx(by_name)
