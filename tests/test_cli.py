"""The command line, run in this process through its entry point."""

import io
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import lossfit
from lossfit import Regressor, cli, heads, load
from lossfit.cli.customers import customers

ROWS = 200
FIT = "fit shop.csv --target spend --save new.lossfit"
QUICK_FIT = f"{FIT} --head mse"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pl.read_csv(io.StringIO(self.out))


@pytest.fixture(scope="module")
def shop():
    row = pl.int_range(ROWS)
    tier = (pl.col("week_1_sessions") // 3).replace_strict({0: "low", 1: "mid"}, default="high")
    return customers(ROWS).with_columns(tier=tier, store=row % 10, hour=(22 + row % 4) % 24)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, shop):
    folder = tmp_path_factory.mktemp("cli")
    shop.write_csv(folder / "shop.csv")
    shop.write_parquet(folder / "shop.parquet")
    X, y = shop.drop("spend", "tier"), shop["spend"]
    for name, head, features, labels in [
        ("ziln", "ziln", X, y),
        ("mse", "mse", X, y),
        ("tier", heads.Ordinal(order=["low", "mid", "high"]), X, shop["tier"]),
        ("nameless", "mse", shop["store"].to_numpy()[:, None], shop["store"]),
    ]:
        model = Regressor(head, engine_params={"n_estimators": 9}).fit(features, labels)
        model.save(folder / f"{name}.lossfit")
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["lossfit", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return Outcome(stop.value.code, *capsys.readouterr())

    monkeypatch.chdir(folder)
    (folder / "new.lossfit").unlink(missing_ok=True)
    return run


def test_version_and_help(run):
    assert run("--version") == (0, f"lossfit {lossfit.__version__}\n", "")
    assert all(command in run("--help").out for command in ("demo", "fit", "predict"))


@pytest.mark.parametrize(("file", "other"), [("csv", "parquet"), ("parquet", "csv")])
def test_fit_and_predict_agree_with_python_in_either_format(run, shop, file, other):
    status, out, err = run(f"fit shop.{file} --target SPEND --head ziln --save new.lossfit")
    assert (status, out) == (0, "")
    assert "Fitted 200 rows by 10 columns" in err
    assert "Heads: ziln 100%" in err
    expected = Regressor("ziln").fit(shop.drop("spend"), shop["spend"]).predict(shop)
    found = run(f"predict new.lossfit shop.{other}").table
    assert found.columns == ["prediction"]
    np.testing.assert_allclose(found["prediction"], expected)


@pytest.fixture
def fit_call(run, monkeypatch):
    """Runs a command, and gives the estimator and the arguments that it was fitted with."""
    real, calls = Regressor.fit, []

    def spy(model, X, y, **keywords):
        calls.append((model, X, y, keywords))
        return real(model.set_params(engine_params={"n_estimators": 3}), X, y, **keywords)

    def fit_call(line):
        outcome = run(line)
        assert outcome.status == 0, outcome.err
        return calls.pop()

    monkeypatch.setattr(Regressor, "fit", spy)
    return fit_call


def test_columns_take_the_roles_they_are_given(fit_call, shop):
    roles = "--weight hour --time signup_date --group store --ignore tier,age --ignore country"
    model, X, _, keywords = fit_call(f"{FIT} {roles} --metric gini")
    assert (model.head, model.metric) == ("auto", "gini")
    assert X.columns == ["signup_date", "channel", "business", "week_1_sessions", "week_1_spend"]
    assert keywords["sample_weight"].to_list() == shop["hour"].to_list()
    assert keywords["time"].dt.date().equals(shop["signup_date"])
    assert keywords["groups"].n_unique() == 10


@pytest.mark.parametrize(
    ("options", "head"),
    [
        ("--head huber --option delta=2.5", heads.Huber(delta=2.5)),
        (
            "--head ordinal --option link=probit --option row_scale=False",
            heads.Ordinal(link="probit", row_scale=False),
        ),
        ("--head quantile --option levels=0.1,0.5,0.9", heads.Quantile(levels=(0.1, 0.5, 0.9))),
        ("--head buckets --option atoms=[0]", heads.Buckets(atoms=(0,)).compact()),
        ("--head mixture --angle-period 24", heads.Mixture(family="von_mises", period=24)),
    ],
)
def test_options_reach_the_head(fit_call, options, head):
    assert fit_call(f"{FIT} {options}")[0].head == head


def test_an_angle_is_predicted_across_midnight(run, fit_call):
    fit_call("fit shop.csv --target hour --ignore store --angle-period 24 --save new.lossfit")
    hours = run("predict new.lossfit shop.csv").table["prediction"]
    assert ((hours > 22) | (hours < 1)).all()


@pytest.mark.parametrize("file", ["shop.csv", "shop.parquet"])
def test_ordered_categories_go_in_and_come_out_by_name(run, shop, file):
    run(f"fit {file} --target tier --order low,mid,high --save new.lossfit")
    found = run(f"predict new.lossfit {file} --quantiles 0.5 --prob-above mid").table
    assert (found["prediction"] == shop["tier"]).mean() > 0.95
    assert found["q0.5"].equals(found["prediction"])
    assert (found["prob_above_mid"] > 0.5).equals(found["prediction"] == "high")


def test_rows_with_no_target_are_dropped_with_a_note(run, shop):
    outcome = run("fit shop.csv --target age --weight store --head mse --save new.lossfit")
    assert outcome.status == 0
    assert f"Dropped {shop['age'].null_count()} of 200 rows" in outcome.err


def test_predict_adds_the_columns_asked_for_in_any_batch_size(run, shop, monkeypatch):
    monkeypatch.setattr(cli.predict, "BATCH", 64)
    options = "--statistic median --quantiles 0.05,0.95 --prob-above 0,50 --keep tier,store"
    found = run(f"predict ziln.lossfit shop.csv {options}").table
    spend = load("ziln.lossfit").predict_distribution(shop)
    expected = {
        "prediction": spend.median(),
        "q0.05": spend.quantile(0.05),
        "q0.95": spend.quantile(0.95),
        "prob_above_0": 1 - spend.prob_zero(),
        "prob_above_50": spend.sf(50),
    }
    assert found.columns == ["tier", "store", *expected]
    assert found[:, :2].equals(shop["tier", "store"])
    np.testing.assert_allclose(found[:, 2:].to_numpy().T, list(expected.values()))


def test_predict_streams_and_a_late_fault_spares_the_old_output(run, shop, folder, monkeypatch):
    whole = run("predict ziln.lossfit shop.csv --keep store").table
    shop.write_parquet(folder / "part-1.parquet")
    shop.with_columns(age=None).write_parquet(folder / "part-2.parquet")
    parts = run("predict ziln.lossfit part-*.parquet --keep store").table
    assert (parts.height, parts[:ROWS].equals(whole)) == (2 * ROWS, True)
    assert "also an input" in run("predict mse.lossfit part-* --out part-2.parquet").err

    monkeypatch.setattr("lossfit.tables.text.PIECE", 1)
    (folder / "long.csv").write_text(pl.concat([shop, shop]).write_csv())
    assert run("predict ziln.lossfit long.csv --keep store --out long.parquet").status == 0
    with open(folder / "long.csv", "a") as file:
        file.write("1,2\n")
    assert "line 402" in run("predict mse.lossfit long.csv --out long.parquet").err
    written = pl.read_parquet(folder / "long.parquet").cast(pl.Float64)
    np.testing.assert_allclose(written, pl.concat([whole, whole]))


@pytest.mark.parametrize(("out", "read"), [("a.csv", pl.read_csv), ("a.parquet", pl.read_parquet)])
def test_predict_writes_to_a_file(run, out, read):
    assert run(f"predict mse.lossfit shop.csv --out {out}") == (0, "", "")
    assert read(out).equals(run("predict mse.lossfit shop.csv").table)


@pytest.mark.parametrize("empty", [[0], [2, 3], [5], range(6)], ids=str)
@pytest.mark.parametrize(("model", "columns"), [("mse", pl.all()), ("nameless", "store")])
def test_predict_keeps_rows_that_are_all_gaps_in_their_place(run, shop, model, columns, empty):
    rows = shop.head(6).select(columns)
    rows = rows.select(pl.when(~pl.int_range(6).is_in(list(empty))).then(pl.all()))
    rows.write_csv("gaps.csv")
    outcome = run(f"predict {model}.lossfit gaps.csv --keep store")
    assert outcome.table["store"].to_list() == rows["store"].to_list()
    np.testing.assert_allclose(outcome.table["prediction"], load(f"{model}.lossfit").predict(rows))
    assert f"missing: {len(empty)} in all, from line {empty[0] + 2}." in outcome.err


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_excel", "write_parquet"])
def test_every_format_is_read_from_standard_input(run, shop, monkeypatch, write):
    getattr(shop, write)(content := io.BytesIO())

    def piped(line):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.getvalue())))
        return run(line)

    assert piped("fit - --target spend --head mse --save new.lossfit").status == 0
    expected = Regressor("mse").fit(shop.drop("spend"), shop["spend"]).predict(shop)
    np.testing.assert_allclose(piped("predict new.lossfit - --out -").table["prediction"], expected)


def test_serial_dates_give_the_predictions_of_the_dates(run, shop):
    shop.with_columns(pl.col("signup_date").cast(pl.Int32) + 25569).write_csv("serial.csv")
    outcome = run("predict ziln.lossfit serial.csv")
    assert outcome.out == run("predict ziln.lossfit shop.csv").out
    assert "serial dates" in outcome.err


def test_empty_rows_above_the_header_are_not_data(run, folder):
    text = (folder / "shop.csv").read_text()
    (folder / "titled.csv").write_text("Shop,,,\n,,,\n" + text)
    assert run("predict mse.lossfit titled.csv").out == run("predict mse.lossfit shop.csv").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit none.csv --target spend --save new.lossfit", "none.csv does not exist"),
        ("fit shop.csv --target spent --save new.lossfit", "Did you mean 'spend'?"),
        ("fit shop.csv --target spend --save shop.csv", "would be overwritten"),
        ("fit shop.csv --target spend --save .", "is a folder"),
        ("fit shop.csv --target spend --save none/new.lossfit", "does not exist"),
        ("fit shop.csv --target tier --save new.lossfit", "--order"),
        ("fit shop.parquet --target tier --save new.lossfit", "--order"),
        ("fit shop.csv --target tier --order low,mid --save new.lossfit", "'high'"),
        ("fit shop.csv --target signup_date --save new.lossfit", "'signup_date'"),
        ("fit shop.parquet --target signup_date --save new.lossfit", "'signup_date'"),
        (f"{FIT} --head zlin", "Did you mean 'ziln'?"),
        (f"{FIT} --head gamma", "Heads that fit:"),
        (f"{FIT} --metric accuracy", "accuracy"),
        (f"{FIT} --option delta=1", "--head"),
        (f"{FIT} --head huber --option delta", "NAME=VALUE"),
        (f"{FIT} --head huber --option width=1", "Its options: delta"),
        (f"{FIT} --head huber --option delta=wide", "delta must be a number"),
        (f"{FIT} --angle-period 0", "period"),
        (f"{FIT} --angle-period 24 --order a,b", "not both"),
        (f"{QUICK_FIT} --angle-period 24", "cannot take --angle-period"),
        (f"{QUICK_FIT} --order a,b", "cannot take --order"),
        (f"{QUICK_FIT} --weight spend", "is the target"),
        (f"{QUICK_FIT} --weight age", "column 'age' is empty"),
        (f"{QUICK_FIT} --weight channel", "column 'channel'"),
        (f"{QUICK_FIT} --time channel", "'channel'"),
        (f"{QUICK_FIT} --ignore colour", "no column 'colour'"),
        ("predict none.lossfit shop.csv", "none.lossfit"),
        ("predict shop.csv ziln.lossfit", "not a lossfit model file"),
        ("predict nameless.lossfit shop.csv", "no names"),
        ("predict mse.lossfit shop.csv --quantiles 0.5", "point head"),
        ("predict ziln.lossfit shop.csv --statistic average", "'average'"),
        ("predict ziln.lossfit shop.csv --quantiles 5,95", "between 0 and 1"),
        ("predict ziln.lossfit shop.csv --quantiles half", "'half'"),
        ("predict ziln.lossfit shop.csv --prob-above 1,000", "thousands separator"),
        ("predict ziln.lossfit shop.csv --keep colour", "no column 'colour'"),
        ("predict ziln.lossfit shop.csv --out ziln.lossfit", "would be overwritten"),
        ("predict tier.lossfit shop.csv --prob-above 1", "one of low, mid, high"),
        ("predict tier.lossfit shop.csv --statistic mean", "no mean"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(run, folder, line, message):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert err.startswith("Error: ")
    assert err.count("\n") == 1
    assert message in err
    assert not (folder / "new.lossfit").exists()


def test_a_missing_option_or_column_is_named(run, shop):
    shop.drop("country").with_columns(prediction=1).write_csv("fewer.csv")
    for line, message in [
        ("fit shop.csv --target spend", "--save"),
        ("predict mse.lossfit fewer.csv", "no column 'country'"),
        ("predict mse.lossfit fewer.csv --keep prediction", "Cannot keep 'prediction'"),
    ]:
        status, _, err = run(line)
        assert status == 2
        assert message in err


def test_an_interrupted_fit_saves_nothing(run, folder, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Regressor, "fit", interrupt)
    assert run(FIT).status == 130
    assert not (folder / "new.lossfit").exists()


def test_a_reader_that_stops_early_causes_no_traceback(folder):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "lossfit", "predict", "mse.lossfit", "shop.csv"]
    done = subprocess.run(command, cwd=folder, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert done.stderr == b""


def test_the_demo_shows_every_better_head_gaining_and_writes_its_table(run, monkeypatch):
    monkeypatch.setattr(cli.demo, "ROWS", 3000)
    monkeypatch.setattr(cli.demo, "TRAINING_ROWS", 2000)
    status, out, err = run("demo --out demo.csv")
    assert (status, err) == (0, "")
    lines = [line.split() for line in out.splitlines()]
    crps = {cells[0]: float(cells[1]) for cells in lines if cells and cells[0] in cli.demo.HEADS}
    assert list(crps) == list(cli.demo.HEADS)
    assert crps.pop("mse") > 1.1 * max(crps.values())
    assert pl.read_csv("demo.csv").height == 3000
