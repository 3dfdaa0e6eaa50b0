"""`compare`: its splits, error bars, recommendation and diagnosis."""

import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import lossfit
from lossfit import Regressor, heads
from lossfit.comparison import columns, contenders, scoring, task
from lossfit.comparison.forecasts import Forecast, LogOnePlusNormal

ROWS = 1200
BLANK = Forecast(*[np.zeros(ROWS)] * 3, None, None, np.zeros(2), {})
compare = partial(
    lossfit.compare, engine_params={"num_iterations": 6, "learning_rate": 0.4}, n_jobs=1
)


@pytest.fixture(scope="module", autouse=True)
def one_turn():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task, "ENOUGH_SCORED", 1)
        yield


def rng():
    return np.random.default_rng(0)


def features(rows=ROWS):
    return pl.DataFrame(np.random.default_rng(1).normal(size=(rows, 2)), ["signal", "noise"])


def spend(X):
    draw, x = rng(), X["signal"].to_numpy()
    return (draw.random(len(x)) < 0.35 + 0.2 * np.tanh(x)) * draw.lognormal(3 + x / 2, 1)


def row(result, head):
    return result.leaderboard.row(by_predicate=pl.col("head") == head, named=True)


def run_code(result, X, y, **given):
    scope = {"X": X, "y": y, "X_new": X[:3], **given}
    exec(result.code, scope)
    return scope["model"]


@pytest.fixture(scope="module")
def result():
    X = features(2400)
    return compare(X.with_row_index("customer_id"), pl.Series("spend", spend(X)))


def test_a_hurdle_target_gets_a_head_that_knows_of_zeros(result):
    assert result.best_head in ("ziln", "zi_gamma", "ordinal", "auto")
    assert result.leaderboard["crps"].is_sorted()
    assert {"mse", "log_mse", "tweedie", "buckets", "auto"} <= set(result.leaderboard["head"])
    assert not result.failures
    assert not row(result, "mse")["tied"]
    assert row(result, "log_mse")["total_ratio"] < 0.5 < row(result, "mse")["total_ratio"]
    assert row(result, "tweedie")["crps"] == pytest.approx(row(result, "tweedie")["mae"])
    assert row(result, "tweedie")["coverage"] is None


def test_the_diagnosis_says_whose_assumption_holds(result):
    verdicts = {check.head: check.verdict for check in result.checks}
    assert (verdicts["ziln"], verdicts["mse"], verdicts["log_mse"]) == ("holds", "fails", "fails")
    assert result.peaks.unlikely_mean > 0.8
    assert "exactly zero" in result.diagnosis[0]
    assert "long upper tail" in result.diagnosis[0]
    assert "Taking logs is no cure" in str(result)
    assert (
        json.loads(json.dumps(result.to_dict(), allow_nan=False))["best_head"] == result.best_name
    )


def test_the_best_model_is_fitted_once_to_all_rows_when_asked_for(result):
    X = features(2400)
    assert "best_model" not in vars(result)
    expected = Regressor(**result.best_model.get_params()).fit(X, spend(X))
    assert result.best_model is result.best_model
    assert np.array_equal(result.best_model.predict(X), expected.predict(X))
    assert result.screening.identifiers == ["customer_id"]
    assert max(result.importances, key=result.importances.get) == "signal"


def test_a_bell_curve_is_found_to_cost_nothing():
    X = features()
    found = compare(X.to_numpy(), X["signal"] + rng().normal(size=ROWS), heads=["normal"])
    assert found.leaderboard["head"].sort().to_list() == ["mse", "normal"]
    assert found.leaderboard["tied"].all()
    assert "cannot tell them apart" in " ".join(found.verdict)
    assert {check.verdict for check in found.checks} == {"holds"}
    assert found.peaks.unlikely_mean == 0


def test_a_mean_between_two_peaks_is_unlikely():
    y = rng().choice([-5, 5], ROWS) + np.random.default_rng(2).normal(size=ROWS)
    found = compare(features(), y, heads=["mixture"])
    assert found.best_head == "mixture"
    assert min(found.peaks.unlikely_mean, found.peaks.several) > 0.9
    assert "2 separate peaks" in found.diagnosis[0]


def test_angles_are_scored_on_the_circle():
    X = features()
    y = (10 * X["signal"].to_numpy() + rng().normal(0, 10, ROWS)) % 360
    found = compare(X, y, period=360, heads=["von_mises"])
    assert row(found, "von_mises")["angular_error"] < 10 < 40 < row(found, "mse")["angular_error"]
    assert "rmse" not in found.leaderboard.columns
    assert np.array_equal(run_code(found, X, y).predict(X), found.best_model.predict(X))
    assert found.best_model.heads_[0].period == 360


def test_ordered_categories_come_back_as_categories():
    X, order = features(), ["low", "mid", "high"]
    y = pd.Series(pd.cut(X["signal"] + rng().normal(size=ROWS), [-9, -1, 1, 9], labels=order))
    found = compare(X.to_pandas(), y)
    assert not found.failures
    assert row(found, "ordinal")["weighted_kappa"] > 0.4
    assert {check.head: check.verdict for check in found.checks}["mse"] == "fails"
    assert set(found.best_model.predict(X)) == set(order)
    assert set(run_code(found, X, y).predict(X)) == set(order)


@pytest.mark.parametrize("metric", ["mse", "mae", "deviance", "gini", "xauc"])
def test_another_metric_ranks_the_heads(metric):
    X = features(400)
    found = compare(X, spend(X), metric=metric, heads=["mae"])
    ranked = found.leaderboard[found.metric]
    assert ranked.is_sorted(descending=metric in ("gini", "xauc"))
    assert found.leaderboard["behind"].to_numpy() == pytest.approx(abs(ranked - ranked[0]))
    assert found.best_head == ("mae" if metric == "mae" else "mse")


def test_predicting_zero_is_not_recommended_where_nearly_all_rows_are():
    y = (rng().random(ROWS) < 0.02) * 50.0
    assert compare(features(), y, heads=["mae", "buckets"]).best_head == "buckets"


def test_one_failure_leaves_the_other_heads():
    class Broken(heads.Normal):
        name = "broken"

        def fit_constants(self, y, weight):
            raise ZeroDivisionError("no luck")

    X = features(400)
    found = compare(X, spend(X), heads=[Broken(), "gamma", "ziln"])
    assert found.best_head == "ziln"
    assert found.failures["broken"] == "no luck"
    assert "positive" in found.failures["gamma"]
    assert "Failed: broken: no luck" in str(found)


def test_rows_of_weight_zero_leave_no_trace():
    X = features(400)
    y, weight = spend(X), rng().integers(0, 3, 400)
    kept = weight > 0
    found = compare(X, np.where(kept, y, np.nan), 100 * weight, heads=["ziln"])
    expected = compare(X.filter(kept), y[kept], weight[kept], heads=["ziln"])
    assert found.leaderboard.equals(expected.leaderboard)
    assert run_code(found, X, y, sample_weight=weight).heads_[0].name == found.best_name


def test_groups_keep_a_model_from_scoring_by_memory():
    groups = np.arange(ROWS) % 60
    X, y = pl.DataFrame({"shop": groups.astype(str)}), rng().normal(size=60)[groups]
    by_group = compare(X, y, groups=groups, heads=["mse"])
    assert row(compare(X, y, heads=["mse"]), "mse")["rmse"] < 0.4 < row(by_group, "mse")["rmse"]


@pytest.mark.parametrize("by", [(), ("time",), ("groups",), ("time", "groups")], ids=str)
def test_scored_rows_are_apart_from_all_that_a_fit_sees(by, monkeypatch):
    monkeypatch.setattr(task, "ENOUGH_SCORED", 4000)
    given = {"time": rng().permutation(ROWS) // 5, "groups": np.arange(ROWS) % 50}
    rounds = task.Task.of(features(), spend(features()), **{k: given[k] for k in by}).rounds(rng())
    for train, check, scored in rounds:
        seen = train if check is None else np.r_[train, check]
        assert not np.isin(scored, seen).any()
        if "time" in by:
            assert given["time"][seen].max() < given["time"][scored].min()
        if "groups" in by:
            assert not np.isin(given["groups"][scored], given["groups"][seen]).any()
            assert (
                check is None or not np.isin(given["groups"][check], given["groups"][train]).any()
            )
    if "time" not in by:
        assert sorted(np.concatenate([each.scored for each in rounds])) == list(range(ROWS))


def test_the_work_on_a_large_table_is_bounded(monkeypatch):
    monkeypatch.setattr(task, "MOST_TRAINING", 500)
    monkeypatch.setattr(task, "MOST_SCORED", 100)
    [(train, check, scored)] = task.Task.of(features(), spend(features())).rounds(rng())
    assert (len(train) + len(check), len(scored)) == (500, 100)


@pytest.mark.parametrize("by", [None, "groups", "time"])
def test_error_bars_of_equal_heads_cover_zero_nineteen_times_in_twenty(by):
    draw, cluster = rng(), np.arange(ROWS) // 10
    everything = [task.Round(np.arange(0), None, np.arange(ROWS))]
    problem = task.Task.of(features(), spend(features()), **({by: cluster} if by else {}))
    judge, covered = scoring.Judge(problem, everything, draw), []
    for _ in range(100):
        shared = 100 * draw.normal(size=ROWS)
        own = draw.normal(size=(2, ROWS))[:, cluster if by else slice(None)]
        first, second = (judge.estimate("crps", BLANK._replace(crps=shared + x)) for x in own)
        covered.append(first.minus(second).could_be_zero)
        assert first.minus(second).margin < first.margin / 5
    assert 0.9 <= np.mean(covered) < 0.995


def test_equal_learners_tie_nineteen_times_in_twenty_despite_the_luck_of_training(monkeypatch):
    monkeypatch.setattr(task, "ENOUGH_SCORED", 4000)
    monkeypatch.setattr(scoring, "BLOCKS", 10)
    draw, tied = rng(), []
    for _ in range(300):
        X, y = draw.normal(size=(80, 6)), draw.normal(size=80)
        problem = task.Task.of(X, y)
        judge, losses = scoring.Judge(problem, problem.rounds(draw), draw), []
        for own in np.hsplit(X, 2):  # each fits a plane to columns that tell nothing
            guesses = [own[s] @ np.linalg.lstsq(own[t], y[t])[0] for t, _, s in judge.rounds]
            errors = np.abs(judge.y - np.concatenate(guesses))
            losses.append(judge.loss("crps", BLANK._replace(crps=errors)))
        tied.append(losses[0].minus(losses[1]).could_be_zero)
    assert 0.93 <= np.mean(tied) < 0.99


def test_the_log_baselines_distribution_is_a_shifted_lognormal():
    dist, truth = LogOnePlusNormal([1.0], 0.5), stats.lognorm(0.5, -1, np.e)
    x = np.linspace(-1, 60, 200_001)
    assert dist.cdf(2.0) == pytest.approx(truth.cdf(2))
    assert dist.log_prob(2.0) == pytest.approx(truth.logpdf(2))
    assert dist.mean() == pytest.approx(truth.mean())
    assert dist.median() == pytest.approx(truth.median())
    assert dist.crps(2.0) == pytest.approx(np.trapezoid((truth.cdf(x) - (x > 2)) ** 2, x), 1e-3)


def test_identifiers_and_giveaways_are_told_from_honest_columns():
    draw, X = np.random.default_rng(3), features()
    y = spend(X)
    X = X.with_columns(
        email=np.char.add(np.arange(ROWS).astype(str), "@shop"),
        counter=np.arange(ROWS),
        orderId=draw.choice(10**12, ROWS, replace=False),
        day=np.arange(ROWS),
        income=draw.choice(10**6, ROWS, replace=False),
        store_id=draw.integers(0, 50, ROWS),
        tax=np.sqrt(y),
        bought=np.where(y > 0, "yes", "no"),
        refund=np.where(y > 0, draw.random(ROWS), np.nan),
        nothing=np.full(ROWS, np.nan),
    )
    found = columns.screen(task.Task.of(X, y), {"day"}, draw)
    assert found.identifiers == ["email", "counter", "orderId"]
    assert found.leaks == ["tax", "bought", "refund"]
    assert "'store_id'" in found.notes[1]


def test_a_column_that_repeats_only_beyond_the_sample_is_no_identifier(monkeypatch):
    monkeypatch.setattr(columns, "MOST_ROWS", 24)
    X = features().with_columns(shop=np.char.add((np.arange(ROWS) // 2).astype(str), "th"))
    assert not columns.screen(task.Task.of(X, spend(X)), set(), rng()).identifiers


def test_every_engine_compares_heads(engine):
    X = features(400)
    found = compare(X, spend(X), heads=["ziln"], engine=engine.name, engine_params=engine.brief)
    assert (found.best_head, found.failures) == ("ziln", {})
    assert run_code(found, X, spend(X)).engine == engine.name


def test_an_array_keeps_its_width_without_its_identifier():
    X = features(400)
    matrix = X.with_row_index().to_numpy()
    found = compare(matrix, spend(X), heads=["mse"])
    assert found.screening.identifiers == ["x0"]
    assert np.array_equal(*(found.best_model.predict(matrix * [k, 1, 1]) for k in (1, -1)))


@pytest.mark.parametrize(
    ("labels", "wanted", "unwanted"),
    [
        (lambda r: r.normal(size=ROWS), {"student_t", "mixture"}, {"log_mse", "gamma"}),
        (lambda r: r.lognormal(size=ROWS), {"log_mse", "gamma", "tweedie"}, {"ziln"}),
        (lambda r: r.poisson(2, ROWS), {"poisson", "negative_binomial"}, {"normal"}),
        (lambda r: r.integers(1, 6, ROWS), {"ordinal", "buckets"}, {"poisson", "normal"}),
        (lambda r: r.beta(2, 2, ROWS), {"beta"}, {"poisson"}),
    ],
)
def test_the_contenders_suit_the_labels(labels, wanted, unwanted):
    names = {
        c.name for c in contenders.contenders(task.Task.of(features(), labels(rng())), None, "crps")
    }
    assert wanted | {"mse", "auto"} <= names
    assert not unwanted & names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "accuracy"}, "metric must be one of crps, rmse"),
        ({"metric": "gini", "period": 360}, "crps, angular_error"),
        ({"heads": ["zinl"]}, "Did you mean 'ziln'"),
        ({"heads": "ziln"}, "must be a list"),
        ({"heads": ["ziln"], "period": 360}, "cannot take the target's period"),
        ({"period": 360, "order": [0, 1]}, "not both"),
        ({"groups": np.arange(100) % 2}, "too few different groups"),
        ({"engine_params": {"num_leafs": 3}}, "no parameter 'num_leafs'"),
        ({"y": np.ones(100)}, "the same on every row"),
        ({"y": np.full(100, np.nan)}, "must be finite"),
        ({"X": features(9), "y": np.arange(9)}, "at least 20 rows"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**{"X": features(100), "y": spend(features(100)), **settings})
