"""Censored labels, exposure and video lengths, through `compare` and the commands."""

import io
import json
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest

import lossfit
from lossfit import Regressor, cli, load
from lossfit.comparison import task

ROWS = 1600
BRIEF = {"num_iterations": 6, "learning_rate": 0.4}
compare = partial(lossfit.compare, engine_params=BRIEF, n_jobs=1)


@pytest.fixture(scope="module")
def table():
    draw = np.random.default_rng(0)
    x, years = draw.normal(size=ROWS), draw.uniform(0.05, 1, ROWS)
    truth, cut = draw.lognormal(x / 2, 0.7), draw.exponential(2, ROWS)
    length = draw.uniform(10, 60, ROWS)
    watched = np.where(draw.random(ROWS) < 0.3, length + 1, length * draw.random(ROWS) ** 3)
    columns = {"x": x, "years": years, "claims": draw.poisson(3 * years * np.exp(x / 2))}
    columns |= {"value": np.minimum(truth, cut), "open": truth >= cut, "truth": truth}
    return pl.DataFrame(columns | {"length": length, "watched": watched})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(line, frame):
        frame.write_csv("t.csv")
        monkeypatch.setattr(sys, "argv", ["lossfit", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    fit = Regressor.fit
    monkeypatch.setattr(task, "ENOUGH_SCORED", 1)
    monkeypatch.setattr(
        Regressor, "fit", lambda m, *a, **k: fit(m.set_params(engine_params=BRIEF), *a, **k)
    )


def rows(result):
    return {row["head"]: row for row in result.to_dict()["leaderboard"]}


def test_compare_ranks_heads_that_honour_censoring_above_baselines_that_ignore_it(table):
    X = table.select("x", "open")
    result = compare(X, table["value"], censored="open", heads=["lognormal", "tweedie"])
    board = rows(result)
    assert (result.best_name, set(board)) == ("lognormal", {"lognormal", "mse", "log_mse"})
    assert not board["log_mse"]["tied"]
    assert board["mse"]["total_ratio"] < 0.8 < 0.92 < board["lognormal"]["total_ratio"] < 1.08
    assert not result.warnings
    assert result.checks[0].verdict == "holds"
    assert "Left out, as unable to take censored labels: tweedie." in result.notes
    assert f"capped at {result.horizon:.3g}" in result.to_html()
    assert list(result.importances) == ["x"]
    assert "censored='open'" in result.code
    assert result.best_model.predict(X).mean() == pytest.approx(table["truth"].mean(), rel=0.1)
    assert result.best_model.target_name_ == "value"


def test_compare_warns_where_a_feature_tells_the_cut(table):
    X, cut = table.select("x", "years"), 4 * table["years"].to_numpy()
    y, censored = np.minimum(table["truth"].to_numpy(), cut), table["truth"].to_numpy() >= cut
    [warning] = compare(X, y, censored=censored, heads=["lognormal"]).warnings
    assert "censored depends on 'years'." in warning


def test_compare_ranks_by_rate_and_sets_the_constant_rate_beside_the_heads(table):
    X, y, years = table.select("x").to_numpy(), table["claims"], table["years"].to_numpy()
    result = compare(X, y, exposure=years, heads=["poisson", "ordinal"])
    board = rows(result)
    assert set(board) == {"poisson", "mse", "constant_rate"}
    assert board["constant_rate"]["gini"] == pytest.approx(0, abs=1e-9)
    assert board["constant_rate"]["total_ratio"] == pytest.approx(1)
    assert board["poisson"]["gini"] > 0.4
    assert "Against one rate for all rows" in " ".join(result.verdict)
    exec(result.code, {"X": X, "y": y, "exposure": years, "X_new": X, "exposure_new": years})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"censored": "open", "heads": ["mae"]}, "mae cannot take censored"),
        ({"exposure": "years", "heads": ["normal"]}, "normal cannot take an exposure"),
        ({"exposure": "x"}, "exposure must be positive"),
        ({"censored": "years"}, "true or false"),
        ({"censored": "shut"}, "censored must name a column"),
        ({"censored": np.ones(ROWS)}, "Too many labels are censored"),
        ({"censored": "open", "period": 24}, "Angles cannot be censored"),
        ({"heads": ["watch_time"]}, "--duration"),
    ],
)
def test_compare_names_what_it_cannot_do(table, given, message):
    with pytest.raises(ValueError, match=message):
        compare(table.select("x", "years", "open"), table["value"], **given)


def test_a_compared_model_remembers_its_exposure_column(run, table):
    policies = table.select("x", "years", "claims", twice=2 * pl.col("years"))
    line = "compare t.csv --target claims --exposure Years --ignore twice --heads poisson --save m"
    assert run(line, policies)[0] == 0
    once, twice = (
        pl.read_csv(io.StringIO(run(f"predict m t.csv {more}", policies)[1]))["prediction"]
        for more in ("", "--exposure twice --quantiles 0.5")
    )
    np.testing.assert_allclose(twice, 2 * once, rtol=1e-5)
    status, _, err = run("predict m t.csv", policies.drop("years"))
    assert status == 2
    assert "--exposure" in err


@pytest.mark.parametrize("words", [("Yes", "no"), ("1", "0.0"), ("TRUE", " false")])
def test_fit_reads_any_spelling_of_the_censoring_column(run, table, words):
    marks = pl.when("open").then(pl.lit(words[0])).otherwise(pl.lit(words[1]))
    line = "fit t.csv --target value --censored open --head lognormal --save m"
    assert run(line, table.select("x", "value", open=marks))[0] == 0
    assert load("m").predict(table).mean() == pytest.approx(table["truth"].mean(), rel=0.1)
    assert run("predict m t.csv", table.select("x"))[0] == 0
    assert "no exposure" in run("predict m t.csv --exposure years", table)[2]


def test_a_duration_brings_in_the_watch_time_head_and_its_columns(run, table):
    plays = table.select("x", "length", "watched")
    assert run("fit t.csv --target watched --duration Length --save m", plays)[0] == 0
    out = pl.read_csv(io.StringIO(run("predict m t.csv", plays.drop("watched"))[1]))
    assert out.columns == ["prediction", "prob_skip", "prob_complete", "rank_score"]
    line = "compare t.csv --target watched --duration length --heads gamma --json"
    assert json.loads(run(line, plays)[1])["best_head"] == "watch_time"


def test_evaluate_leaves_out_what_censoring_hides(run, table, tmp_path):
    frame = table.with_columns(median=(pl.col("x") / 2).exp())
    line = "evaluate t.csv --target value --prediction median --censored open --json --report r"
    found = json.loads(run(line, frame)[1])
    scores, horizon = found["scores"]["median"], found["horizon"]
    assert set(scores) == {"mae", "normalized_gini", "spearman", "xauc"}
    truth, median = (frame[name].clip(None, horizon) for name in ("truth", "median"))
    assert scores["mae"] == pytest.approx(lossfit.metrics.mae(truth, median), rel=0.06)
    page = (tmp_path / "r").read_text(encoding="utf-8")
    assert "capped at" in page
    assert "Deciles:" not in page


def test_evaluate_ranks_by_rate(run, table):
    line = "evaluate t.csv --target claims --prediction flat --exposure years --json"
    scores = json.loads(run(line, table.with_columns(flat=3.4 * pl.col("years")))[1])["scores"]
    assert scores["flat"]["normalized_gini"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--censored years", "line 2: column 'years' is '0."),
        ("--censored value", "--target and --censored both name 'value'"),
        ("--censored open --head huber", "huber cannot take censored"),
        ("--exposure x", "column 'x' is not a positive number"),
        ("--exposure years --head buckets", "buckets cannot take an exposure"),
        ("--duration length --head ziln", "ziln cannot take --duration"),
        ("--duration length --ignore length", "must stay among the features"),
        ("--duration length --exposure years", "watch_time cannot take an exposure"),
        ("--head watch_time", "needs --duration"),
    ],
)
def test_a_mistake_is_one_message(run, table, line, message):
    status, out, err = run(f"fit t.csv --target value --save m {line}", table)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_drift_takes_a_model_that_was_fitted_on_arrays(run, table):
    Regressor("lognormal").fit(table[["x"]].to_numpy(), table["truth"].to_numpy()).save("model")
    assert run("drift model t.csv --target truth", table[["truth", "x"]])[0] == 0
    assert run("drift model t.csv --target truth", table.select(pl.col("truth") * 2, "x"))[0] == 1


def test_the_quantile_head_gives_each_of_its_levels(run, table):
    model = Regressor("quantile").fit(table[["x"]], table["truth"])
    model.save("model")
    found = model.predict(table, "quantiles")
    below = (table[["truth"]].to_numpy() < found).mean(axis=0)
    np.testing.assert_allclose(below, [0.1, 0.5, 0.9], atol=0.03)
    written = pl.read_csv(io.StringIO(run("predict model t.csv --quantiles 0.9,0.1", table)[1]))
    np.testing.assert_allclose(written[["q0.1", "prediction", "q0.9"]], found, rtol=1e-6)
    status, _, message = run("predict model t.csv --quantiles 0.95", table)
    assert (status, "only the quantiles 0.1, 0.5, 0.9" in message) == (2, True)
