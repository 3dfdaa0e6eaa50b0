"""Choosing, blending and calibrating heads."""

import numpy as np
import pytest
from scipy import special, stats

from lossfit import Regressor, distributions, heads
from lossfit.distributions.pooling import crps_products
from lossfit.heads.rows import Observed
from lossfit.selection import blending, diagnosis, splits, training


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("labels", "family"),
    [
        (lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.3), "ziln"),
        (lambda rng, n: rng.gamma(1.0, size=n) * (rng.random(n) < 0.3), "zi_gamma"),
        (lambda rng, n: rng.gamma(1.0, size=n), "gamma"),
        (lambda rng, n: rng.negative_binomial(2, 0.2, n), "negative_binomial"),
        (lambda rng, n: np.clip(rng.normal(0.6, 0.3, n), 0, 1), "beta"),
        (lambda rng, n: rng.standard_t(4, n), "student_t"),
        (lambda rng, n: rng.normal(6 * (rng.random(n) < 0.5)), "mixture"),
        (lambda rng, n: rng.integers(1, 6, n), "buckets"),
    ],
)
def test_the_shape_of_the_target_brings_in_its_family(rng, labels, family):
    y = labels(rng, 2500).astype(float)
    chosen = diagnosis.candidates(diagnosis.Shape.of(y, np.ones(len(y))), "crps")
    assert [head.name for head in chosen] == ["ordinal", family]


def test_crps_products_give_the_crps_of_any_blend(rng):
    loc = rng.normal(size=400)
    parts = [
        distributions.Normal(loc, 1.0),
        distributions.Hurdle(distributions.Gamma(np.exp(loc), 2.0), 0.3),
    ]
    y = distributions.Mixture(parts).sample(1, random_state=0)[:, 0]
    products = crps_products(parts, y).mean(axis=0)
    for weights in ([1, 0], [0.3, 0.7], [0, 1]):
        exact = distributions.Mixture(parts, weights).crps(y).mean()
        assert weights @ products @ weights == pytest.approx(exact, rel=0.03)


def test_blend_weights_recover_a_mixture_and_drop_a_stranger(rng):
    parts = [distributions.Normal(np.full(4000, loc), 1.0) for loc in (0, 4, 20)]
    y = rng.normal(4 * (rng.random(4000) < 0.7))
    weights = blending.blend_weights(parts, Observed(y, np.ones(4000), {}), "crps", seed=0)
    np.testing.assert_allclose(weights, [0.3, 0.7, 0], atol=0.05)


@pytest.mark.parametrize("metric", blending.METRICS)
def test_each_metric_picks_the_member_that_serves_it(rng, metric):
    mean = np.exp(rng.normal(0, 0.5, 3000))
    y = rng.gamma(50, mean / 50)
    true_shape = distributions.Gamma(mean * np.exp(rng.normal(0, 0.15, 3000)), 25.0)
    true_mean = distributions.Gamma(mean, 0.2)
    observed = Observed(y, np.ones(3000), {})
    weights = blending.blend_weights([true_shape, true_mean], observed, metric, seed=0)
    assert weights[int(metric != "crps")] > 0.8


@pytest.mark.parametrize("metric", blending.METRICS)
def test_the_prediction_is_the_mean_of_the_blend(rng, metric):
    X = rng.normal(size=(1200, 2))
    y = rng.gamma(2, np.exp(X[:, 0])) * (rng.random(1200) < 0.6)
    model = Regressor(metric=metric).fit(X, y)
    np.testing.assert_allclose(model.predict(X), model.predict_distribution(X).mean())
    assert stats.spearmanr(model.predict(X), X[:, 0]).statistic > 0.95


def test_a_list_of_heads_is_raced(rng):
    X = rng.normal(size=(2000, 2))
    y = rng.lognormal(X[:, 0], 1.2)
    assert Regressor(["normal", heads.LogNormal()]).fit(X, y).heads_[0].name == "lognormal"
    with pytest.raises(ValueError, match="mse is a point head"):
        Regressor(["mse", "normal"]).fit(X, y)
    with pytest.raises(ValueError, match="period"):
        Regressor(["von_mises", "normal"]).fit(X, y)
    with pytest.raises(ValueError, match="deviance"):
        Regressor(metric="deviance").fit(X, -y)


@pytest.mark.parametrize("head", ["auto", "ordinal"])
def test_the_final_model_learns_from_the_latest_rows(rng, head):
    time = np.arange(3000)
    X = np.column_stack([rng.normal(size=3000), time >= 2700])
    y = np.sin(3 * X[:, 0]) + 3 * X[:, 1] + rng.normal(0, 0.3, 3000)
    model = Regressor(head).fit(X, y, time=time)
    assert np.mean(model.predict(X)[2700:]) > 1.5  # the jump shows in held-out rows alone


def test_ziln_totals_match_where_amounts_are_not_log_normal(rng):
    X = rng.normal(size=(12_000, 2))
    y = rng.gamma(0.8, np.exp(0.5 * X[:, 0])) * (rng.random(12_000) < 0.5)
    plain = heads.ZILN().fitted(y).predict(np.zeros(3))
    assert plain > 1.4 * y.mean()
    model = Regressor("ziln").fit(X[:6000], y[:6000])
    assert model.predict(X[6000:]).sum() == pytest.approx(y[6000:].sum(), rel=0.08)


def test_a_head_whose_total_cannot_be_mended_says_so(rng):
    X = rng.normal(size=(3000, 2))
    with pytest.warns(UserWarning, match="laplace head does not suit these labels"):
        Regressor("laplace").fit(X, rng.lognormal(0, 1.5, 3000))


@pytest.mark.parametrize("head", ["auto", "ordinal", "normal", "student_t"])
def test_intervals_cover_what_they_say_when_trees_fit_their_own_rows_too_well(rng, head):
    X = rng.uniform(-2, 2, (7000, 4))
    y = np.sin(2 * X[:, 0] * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(0, 0.05, 7000)
    model = Regressor(head).fit(X[:3000], y[:3000])
    lower, upper = model.predict_distribution(X[3000:]).interval(0.8)
    assert np.mean(y[3000:] < lower) == pytest.approx(0.1, abs=0.04)
    assert np.mean(y[3000:] > upper) == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("head", ["auto", "mixture", "buckets"])
def test_a_car_at_a_yellow_light_stops_or_goes(rng, head):
    speed, distance = rng.uniform(10, 20, 4000), rng.uniform(10, 80, 4000)
    goes = rng.random(4000) < special.expit(2 * (3 - distance / speed))
    final_speed = np.where(goes, speed + rng.normal(2, 1, 4000), rng.normal(1, 0.4, 4000))
    model = Regressor(head).fit(np.column_stack([speed, distance]), final_speed)

    modes = model.predict_distribution([[15.0, 45.0]]).modes()[0]
    np.testing.assert_allclose(np.sort(modes[:2]), [1, 17], atol=1.5)
    mode = model.predict(np.column_stack([speed, distance])[:500], "mode")
    assert not ((mode > 3) & (mode < 9)).any()
    assert 5 < model.predict([[15.0, 45.0]])[0] < 13  # the mean lies in the gap


def test_von_mises_sees_that_359_and_1_degrees_are_neighbours(rng):
    X = rng.normal(size=(2000, 1))
    y = (20 * X[:, 0] + rng.normal(0, 15, 2000)) % 360

    def error(head):
        return np.abs((Regressor(head).fit(X, y).predict(X) - y + 180) % 360 - 180).mean()

    assert error("von_mises") < 13
    assert error("mse") > 40


FAMILIES = {
    "normal": lambda g: distributions.Normal(3 * g, 1 + g),
    "laplace": lambda g: distributions.Laplace(3 * g, 1 + g),
    "student_t": lambda g: distributions.StudentT(3 * g, 1 + g, 4.0),
    "lognormal": lambda g: distributions.LogNormal(1 + g, 0.5 + 0.4 * g),
    "gamma": lambda g: distributions.Gamma(2 + 3 * g, 2 + 4 * g),
    "beta": lambda g: distributions.Beta(0.3 + 0.3 * g, 5 + 10 * g),
    "poisson": lambda g: distributions.Poisson(2 + 3 * g),
    "geometric": lambda g: distributions.Geometric(2 + 3 * g),
    "negative_binomial": lambda g: distributions.NegativeBinomial(4 + 6 * g, 1 + 2 * g),
    "von_mises": lambda g: distributions.VonMises(340 - 300 * g, 2 + 4 * g, period=360),
    "ziln": lambda g: distributions.Hurdle(distributions.LogNormal(1 + g, 0.5), 0.6 - 0.3 * g),
    "zi_gamma": lambda g: distributions.Hurdle(distributions.Gamma(2 + 3 * g, 3.0), 0.6 - 0.3 * g),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_head_trained_on_its_own_family_recovers_the_parameters(name):
    group = np.arange(10_000) % 2.0
    y = FAMILIES[name](group).sample(1, random_state=0)[:, 0]
    found = Regressor(name).fit(group[:, None], y).predict_distribution([[0], [1]]).params
    for parameter, truth in FAMILIES[name](group[:2]).params.items():
        if parameter == "df":  # the likelihood is about quadratic in its inverse
            np.testing.assert_allclose(1 / found["df"], 1 / truth, atol=0.07)
        else:
            np.testing.assert_allclose(found[parameter], truth, rtol=0.12, atol=0.05)


@pytest.mark.parametrize("head", ["auto", "ordinal"])
def test_a_long_tailed_count_has_one_whole_mode(rng, head):
    X = rng.normal(size=(2500, 1))
    y = rng.negative_binomial(1, 1 / (1 + np.exp(1.6 + 0.3 * X[:, 0])))
    modes = Regressor(head).fit(X, y).predict_distribution(X[:300]).modes()
    assert (modes[np.isfinite(modes)] % 1 == 0).all()
    assert np.mean(modes[:, 0] <= 3) > 0.97
    assert np.isfinite(modes).sum(axis=1).mean() < 1.3


def test_folds_hold_each_row_out_once_and_share_the_whales(rng):
    y = np.append(np.zeros(995), np.full(5, 1e6))
    folds = splits.split(y, 5, rng)
    assert (folds.held_out.sum(axis=0) == 1).all()
    assert (folds.train == ~folds.held_out).all()
    assert (folds.held_out[:, 995:].sum(axis=1) == 1).all()


@pytest.mark.parametrize("n_groups", [2, 7, 200])
@pytest.mark.parametrize("timed", [False, True])
def test_no_group_and_no_moment_is_on_both_sides_of_a_split(rng, n_groups, timed):
    groups, time = rng.integers(0, n_groups, 1000), rng.integers(0, 12, 1000)
    folds = splits.split(rng.random(1000), 5, rng, time if timed else None, groups)
    for train, held_out in zip(folds.train, folds.held_out, strict=True):
        assert train.any()
        assert held_out.any()
        assert not set(groups[train]) & set(groups[held_out])
        assert not timed or time[train].max() < time[held_out].min()


@pytest.mark.parametrize("head", ["auto", "mse"])
def test_threads_change_no_prediction(rng, head):
    X = rng.normal(size=(20_000, 2))
    model = Regressor(head, n_jobs=1).fit(X[:1500], rng.gamma(2, np.exp(X[:1500, 0])))
    alone = model.predict(X)
    np.testing.assert_allclose(model.set_params(n_jobs=2).predict(X), alone, rtol=1e-12)


@pytest.mark.parametrize("rows", [60, 200, 2000])
def test_chance_seldom_makes_a_peak_and_real_ones_are_found(rows):
    def with_several(labels):
        return np.mean([diagnosis.Shape.of(y, np.ones(rows)).peaks > 1 for y in labels])

    rng = np.random.default_rng(0)
    assert with_several(rng.uniform(-1, 1, (50, rows))) <= 0.1
    assert with_several(rng.normal(rng.choice([-3, 3], (50, rows)))) >= 0.9


def test_only_members_that_a_blend_needs_are_kept(rng):
    y = rng.normal(np.where(rng.random(4000) < 0.7, -2, 2))
    parts = [distributions.Normal(np.full(4000, centre), 1.0) for centre in (-2.0, -2.1, 2.0)]
    observed = Observed(y, np.ones(4000), {})
    kept = blending.fewest_needed(parts, observed, "crps", errors=2)
    assert (kept[:2].sum(), kept[2]) == (1, True)
    assert blending.fewest_needed(parts, observed, "crps", errors=1e3).tolist() == [1, 0, 0]


def test_a_large_table_trains_only_the_winner_of_a_race_on_a_sample(rng, monkeypatch):
    monkeypatch.setattr(training, "LARGE_TABLE", 500)
    monkeypatch.setattr(training, "RACING_ROWS", 2000)
    X, fits = rng.normal(size=(8000, 2)), []
    y = rng.lognormal(X[:, 0], 1)
    model = Regressor(["normal", "lognormal"])
    model.fit(X, y, progress=lambda name, rounds: rounds == 3 and fits.append(name))
    assert fits == ["normal", "lognormal", "lognormal"]
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


@pytest.mark.parametrize(
    ("head", "rows", "settings"),
    [
        ("auto", 600, {}),
        ("auto", 2500, {}),
        ("mixture", 2500, {"engine": "xgboost"}),
        ("mixture", 2500, {"engine_params": {"monotone_constraints": [1, 0]}}),
    ],
)
def test_peaks_that_move_by_more_than_their_gap_are_found(head, rows, settings, rng):
    X = rng.normal(size=(2 * rows, 2))
    y = 1000 + 3 * X[:, 0] + rng.normal(rng.choice([-1.5, 1.5], 2 * rows), 0.4)
    model = Regressor(head, **settings).fit(X[:rows], y[:rows])
    X, y = X[rows:], y[rows:]
    between = 1000 + 3 * X[:, 0]
    found = model.predict_distribution(X)
    # The truth puts 1% within a half of the dip, and a single peak puts a quarter there.
    assert (found.cdf(between + 0.5) - found.cdf(between - 0.5)).mean() < 0.08
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.25)
    assert model.feature_importances_[0] > 0.9
