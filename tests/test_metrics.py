"""Metrics against brute force, SciPy and scikit-learn."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as theirs
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lossfit import Regressor, distributions, heads, metrics
from lossfit.metrics.inversions import inversions
from lossfit.metrics.ordering import runs
from lossfit.metrics.scorers import GAINS, LOSSES

POINT_METRICS = [getattr(metrics, name) for name in GAINS | LOSSES]
every_metric = pytest.mark.parametrize("metric", POINT_METRICS, ids=lambda f: f.__name__)


def sample(rows=150, tied=True):
    rng = np.random.default_rng(rows)
    signal = rng.normal(size=rows)
    y = np.exp(signal + rng.normal(size=rows)) * (rng.random(rows) < 0.7)
    prediction = np.exp(signal)
    if tied:
        y, prediction = y.round(), prediction.round(1) + 0.1
    return y, prediction, rng.integers(0, 4, rows).astype(float)


def signs(values):
    return np.sign(values[:, None] - values)


def brute_xauc(y, prediction, weight):
    pairs = np.outer(weight, weight) * (signs(y) > 0)
    return (pairs * (signs(prediction) + 1) / 2).sum() / pairs.sum()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("rows", [20, 64, 65, 700])
def test_ranking_metrics_match_all_pairs(rows, tied, weighted):
    y, prediction, weight = sample(rows, tied)
    weight = weight * 0.37 if weighted else np.ones(rows)
    given = {"sample_weight": weight} if weighted else {}
    gaps = np.outer(weight, weight) * (y[:, None] - y)
    gini = (gaps * signs(prediction)).sum() / np.abs(gaps).sum()
    assert metrics.normalized_gini(y, prediction, **given) == pytest.approx(gini)
    assert metrics.xauc(y, prediction, **given) == pytest.approx(brute_xauc(y, prediction, weight))
    auc = brute_xauc(1.0 * (y > 0), prediction, weight)
    assert metrics.nonzero_auc(y, prediction, **given) == pytest.approx(auc)


@pytest.mark.parametrize("tied", [False, True])
def test_xauc_matches_kendalls_count_on_many_rows(tied):
    y, prediction, weight = sample(300_001, tied)

    def expected(y, prediction):
        def untied(values):
            counts = np.unique(values, return_counts=True)[1]
            return len(values) ** 2 - counts @ counts

        tau = stats.kendalltau(y, prediction).statistic
        return pytest.approx((1 + tau * np.sqrt(untied(prediction) / untied(y))) / 2, rel=1e-11)

    assert metrics.xauc(y, prediction) == expected(y, prediction)
    repeated = (np.repeat(values, weight.astype(int)) for values in (y, prediction))
    assert metrics.xauc(y, prediction, sample_weight=weight) == expected(*repeated)


@pytest.mark.parametrize("rows", [1, 2, 3, 8, 63, 64, 129, 1000, 4097])
@pytest.mark.parametrize("distinct", [1, 2, 50, None])
def test_inversions_match_all_pairs(rows, distinct):
    rng = np.random.default_rng(0)
    values = rng.integers(0, min(distinct, rows), rows) if distinct else rng.permutation(rows)
    weight, inverted = rng.random(rows), np.triu(values[:, None] > values)
    assert inversions(values, None) == inverted.sum()
    assert inversions(values, weight) == pytest.approx(
        np.einsum("i,ij,j", weight, inverted, weight)
    )


@pytest.mark.parametrize("distinct", [3, 4000, 2**21])
def test_inversions_of_a_long_sequence_and_its_reverse_cover_every_untied_pair(distinct):
    values = np.random.default_rng(0).integers(0, distinct, 2**21 if distinct > 4000 else 9000)
    counts = np.bincount(values)
    untied = (len(values) ** 2 - counts @ counts) // 2
    assert inversions(values, None) + inversions(values[::-1], None) == untied


def test_sorting_tells_apart_values_that_differ_in_the_last_bit():
    close = 1 + np.finfo(float).eps * np.arange(40)
    pool = np.concatenate([close, -close, [0.0, -0.0, 5e-324, -5e-324, 1.7e308, -1.7e308]])
    values = np.random.default_rng(0).choice(pool, 500)
    ranked = runs(values)
    assert (ranked.order == np.argsort(values, kind="stable")).all()
    assert (ranked.codes() == np.unique(values, return_inverse=True)[1]).all()


@pytest.mark.parametrize("container", [np.array, list, pd.Series, pl.Series])
def test_grouped_xauc_averages_the_groups_that_have_a_score(container):
    y, prediction, weight = sample()
    groups = np.random.default_rng(1).choice(list("abcde"), len(y))
    y[groups == "e"] = 3
    members = [groups == name for name in "abcd"]
    scores = [brute_xauc(y[rows], prediction[rows], weight[rows]) for rows in members]
    expected = np.average(scores, weights=[weight[rows].sum() for rows in members])
    assert metrics.xauc(y, prediction, container(groups), weight) == pytest.approx(expected)
    assert metrics.xauc(y, prediction, groups=np.arange(len(y))) == 0.5


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
def test_deviance_matches_scikit_learns(power):
    y, prediction, weight = sample()
    y = y + (power >= 2) - (power <= 0)
    expected = theirs.mean_tweedie_deviance(y, prediction, sample_weight=weight, power=power)
    assert metrics.tweedie_deviance(y, prediction, weight, power) == pytest.approx(expected)


def test_errors_match_scikit_learns():
    y, prediction, weight = sample()
    for ours, oracle in [
        (metrics.mae, theirs.mean_absolute_error),
        (metrics.rmse, theirs.root_mean_squared_error),
        (partial(metrics.pinball, levels=0.8), partial(theirs.mean_pinball_loss, alpha=0.8)),
    ]:
        expected = oracle(y, prediction, sample_weight=weight)
        assert ours(y, prediction, sample_weight=weight) == pytest.approx(expected)


def test_spearman_and_kappa_match_the_libraries():
    y, prediction, weight = sample()
    assert metrics.spearman(y, prediction) == pytest.approx(stats.spearmanr(y, prediction)[0])
    stars = np.where(y == 2, 1, np.minimum(y, 4))  # nobody gives a 2
    rated = np.minimum(np.floor(prediction + 0.5), 4)
    kappa = theirs.cohen_kappa_score(
        stars, rated, labels=range(5), weights="quadratic", sample_weight=weight
    )
    assert metrics.weighted_kappa(stars, prediction, weight) == pytest.approx(kappa)
    assert metrics.weighted_kappa([0.5, 1, 1.5], [0.1, 1.2, 1.3]) == 1


def test_errors_by_hand():
    assert metrics.mae([0, 10], [1, 6], [3, 1]) == 1.75
    assert metrics.rmse([0, 0], [1, 7]) == 5
    assert metrics.total_ratio([0, 10], [1, 6], [3, 1]) == pytest.approx(0.9)
    assert metrics.tweedie_deviance([0, 0, 1], [0, 4, 4]) == pytest.approx((0 + 8 + 2) / 3)
    assert metrics.angular_error([359, 10], [1, -530]) == 91
    assert metrics.angular_error([23], [1], period=24) == 2
    assert metrics.pinball([0, 10], [[1, 2], [1, 2]], [0.1, 0.9], [1, 0]) == pytest.approx(0.55)
    assert metrics.pinball([0, 10], [2, 2], 0.5) == 2.5


def test_deciles_and_gain_share_out_ties():
    y, prediction, _ = sample(37)
    pooled = np.array([y[prediction == value].mean() for value in prediction])
    order = np.argsort(-prediction)
    predicted, actual = (
        np.repeat(v[order], 10).reshape(10, -1).mean(1) for v in (prediction, pooled)
    )
    table = metrics.decile_table(y, prediction)
    np.testing.assert_allclose(table, [np.full(10, 3.7), predicted, actual])
    judged = actual > 0
    mape = np.abs(predicted[judged] / actual[judged] - 1).mean()
    assert metrics.decile_mape(y, prediction) == pytest.approx(mape)
    gain = np.interp(np.arange(1, 11) / 10, *metrics.gain_curve(y, prediction))
    np.testing.assert_allclose(gain, np.cumsum(actual) / actual.sum())


def test_rounding_leaks_nothing_into_a_decile_of_zeros():
    y = np.repeat([5.0, 0.0], [9, 21])
    for weight in (0.1, 0.7, 1 / 3):
        assert metrics.decile_mape(y, y + 1, np.full(30, weight)) == pytest.approx(0.2)


def test_a_long_gain_curve_is_thinned():
    y, prediction, weight = sample(5000, tied=False)
    share, gain = metrics.gain_curve(y, prediction, weight)
    assert len(share) == 201
    assert (share[0], gain[0], share[-1], gain[-1]) == (0, 0, 1, 1)


@pytest.mark.parametrize("metric", [*POINT_METRICS, metrics.gain_curve], ids=lambda f: f.__name__)
def test_weights_repeat_rows_in_any_order_and_units(metric):
    y, prediction, weight = sample()
    expected = metric(*(np.repeat(values, weight.astype(int)) for values in (y, prediction)))
    y[weight == 0] = np.nan
    for seed, unit in enumerate([1, 1e-200, 1e200]):
        rows = np.random.default_rng(seed).permutation(len(y))
        found = metric(y[rows], prediction[rows], sample_weight=unit * weight[rows])
        np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_a_constant_has_no_skill():
    y, _, weight = sample()
    constant = np.full(len(y), 2.0)
    for first, second in [(y, constant), (constant, y)]:
        for metric in (metrics.normalized_gini, metrics.spearman, metrics.weighted_kappa):
            assert metric(first, second, weight) == pytest.approx(0, abs=1e-12)
        assert metrics.xauc(first, second, sample_weight=weight) == pytest.approx(0.5)
    np.testing.assert_allclose(metrics.decile_table(y, constant).actual, y.mean())
    for metric in (metrics.total_ratio, metrics.decile_mape, metrics.nonzero_auc):
        assert np.isnan(metric(0 * y, constant))


@every_metric
def test_data_frames_and_column_vectors(metric):
    y, prediction, weight = sample()
    expected = metric(y, prediction, sample_weight=weight)
    backwards = pd.Series(y, index=np.arange(len(y))[::-1]).astype("Int64")
    assert metric(backwards, pl.Series(prediction), sample_weight=list(weight)) == expected
    assert metric(y[:, None], pl.DataFrame({"p": prediction}), sample_weight=weight) == expected


@every_metric
@pytest.mark.parametrize(
    ("y", "prediction", "weight", "message"),
    [
        ([1, 2], [1, 2, 3], None, "prediction has 3 rows, but y has 2"),
        ([], [], None, "y has no rows"),
        ([1, np.inf], [1, 2], None, "y must be finite"),
        ([1, 2], pl.Series([1, None]), None, "prediction must be finite"),
        (["low", "high"], [1, 2], None, "y must hold numbers"),
        ([1, 2], [[1, 2], [3, 4]], None, "prediction must be one column"),
        ([1, 2], [1, 2], [1, -1], "sample_weight cannot be negative"),
        ([1, 2], [1, 2], [0, 0], "0 in every row"),
    ],
)
def test_bad_columns_are_named(metric, y, prediction, weight, message):
    with pytest.raises(ValueError, match=message):
        metric(y, prediction, sample_weight=weight)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.tweedie_deviance([1, 2], [-3, 1]), "predictions above 0; found -3"),
        (lambda: metrics.tweedie_deviance([-1], [1]), "y of 0 or more"),
        (lambda: metrics.tweedie_deviance([1], [1], power=0.5), "power must be"),
        (lambda: metrics.angular_error([1], [1], period=0), "period must be positive"),
        (lambda: metrics.pinball([1, 2], [1, 2], [0.1, 0.9]), "a column for each level"),
        (lambda: metrics.pinball([1], [1], 90), "between 0 and 1"),
        (lambda: metrics.xauc([1, 2], [1, 2], ["a", None]), "groups has missing"),
        (lambda: metrics.xauc([1, 2], [1, 2], pd.array(["a", None])), "groups has missing"),
        (lambda: metrics.xauc([1, 2], [1, 2], ["a"]), "groups has 1 rows"),
        (lambda: metrics.crps([1, 2], np.ones(2)), "predict_distribution"),
        (lambda: metrics.pit([1, 2], distributions.Normal(np.zeros(3), 1)), "has the shape"),
        (lambda: metrics.coverage([1], distributions.Normal(0, 1), 90), "level must lie"),
        (lambda: metrics.scorer("gini"), "normalized_gini"),
    ],
)
def test_bad_options_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_crps_and_coverage_by_hand():
    normal = distributions.Normal(np.zeros(4), 1)
    y, weight = [-3, 0, 3, np.nan], [1, 6, 3, 0]
    assert metrics.coverage(y, normal, 0.9, weight) == pytest.approx((0.6, 0.1, 0.3))
    assert metrics.crps(y, normal, weight) == pytest.approx(0.6 * 0.233695 + 0.4 * 2.436575)
    mostly_zero = distributions.Hurdle(distributions.LogNormal(0, 1), prob_zero=0.8)
    assert metrics.coverage([0, 0], mostly_zero) == pytest.approx((15 / 16, 1 / 16, 0))


@pytest.mark.parametrize("name", ["ziln", "poisson", "buckets", "ordinal", "beta", "von_mises"])
def test_the_true_distribution_is_calibrated_even_with_atoms(name):
    rng, labels = np.random.default_rng(0), sample()[0]
    labels = {"beta": np.minimum(labels / 5, 1), "ordinal": np.minimum(labels, 3) / 10}.get(
        name, labels
    )
    head = heads.get(name).fitted(labels)
    truth = head.distribution(rng.normal(0, 0.5, (6000, head.n_outputs)))
    y = truth.sample(1, random_state=1)[:, 0]
    assert metrics.coverage(y, truth, 0.8) == pytest.approx((0.8, 0.1, 0.1), abs=0.02)
    assert stats.kstest(metrics.pit(y, truth), "uniform").statistic < 0.025
    assert (metrics.pit(y, truth, 3) == metrics.pit(y, truth, 3)).all()


@pytest.mark.parametrize("name", list(GAINS | LOSSES))
def test_a_scorer_prefers_the_better_model(name):
    y = sample()[0]
    X = y[:, None]
    good, bad = Ridge().fit(X, y + 0.01), Ridge().fit(X, 100 - y)
    score = pickle.loads(pickle.dumps(metrics.scorer(name)))
    assert score(good, X, y) > score(bad, X, y)


def test_a_weighted_search_on_crps_through_a_pipeline():
    y, prediction, weight = sample(200)
    X, scoring = prediction[:, None], {name: metrics.scorer(name) for name in ("crps", "xauc")}
    search = GridSearchCV(
        Regressor(n_jobs=1), {"head": ["normal", "ziln"]}, scoring=scoring, refit="crps", cv=2
    )
    assert search.fit(X, y, sample_weight=weight).best_params_ == {"head": "ziln"}
    scaler = StandardScaler().fit(X)
    expected = metrics.crps(y, search.best_estimator_.predict_distribution(scaler.transform(X)))
    assert scoring["crps"](make_pipeline(scaler, search), X, y) == -expected


def test_crps_scores_ordered_categories_by_their_places():
    y, prediction, _ = sample()
    order, places = ["low", "mid", "high"], np.minimum(y, 2).astype(int)
    X, labels = prediction[:, None], np.array(order)[places]
    model = Regressor(heads.Ordinal(order=order), n_jobs=1).fit(X, labels)
    expected = metrics.crps(places, model.predict_distribution(X))
    assert metrics.scorer("crps")(model, X, labels) == -expected
