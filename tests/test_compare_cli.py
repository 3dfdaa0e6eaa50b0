"""`lossfit compare`, run in this process through its entry point."""

import json
import os
import sys

import numpy as np
import polars as pl
import pytest

from lossfit import cli, load
from lossfit.cli.customers import customers
from lossfit.comparison import run as running
from lossfit.comparison import task
from lossfit.report import comparison
from lossfit.report.figures import Picture

ROWS = 400
SPEND = "shop.csv --target spend --heads ziln"


@pytest.fixture
def shop():
    row = pl.int_range(ROWS)
    tier = (pl.col("week_1_sessions") // 3).replace_strict({0: "low", 1: "mid"}, default="high")
    return customers(ROWS).with_columns(tier=tier, store=row % 20, share=1 + row % 3, hour=row % 5)


@pytest.fixture
def run(tmp_path, shop, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["lossfit", "compare", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(task, "ENOUGH_SCORED", 1)
    # Drawing is slow, and the report has tests of its own.
    pictures = dict.fromkeys(["assumptions", "ranking", "examples", "importance"], ())
    monkeypatch.setattr(
        comparison, "_pictures", lambda _: {"target": Picture("", "", ""), **pictures}
    )
    shop.write_csv("shop.csv")
    return run


def test_it_prints_the_verdict_and_writes_the_report_and_the_model(run, shop, tmp_path):
    status, out, err = run(f"{SPEND} --report out.html --save best.lossfit")
    assert (status, err) == (0, "Wrote out.html\nSaved best.lossfit\n")
    assert all(part in out for part in ("CRPS", "RMSE", "Total", "log_mse", "Use ziln."))
    assert "Use <code>ziln</code>" in (tmp_path / "out.html").read_text(encoding="utf-8")
    assert np.isfinite(load("best.lossfit").predict(shop)).all()


def test_json_is_all_that_goes_to_standard_output(run):
    roles = "--weight share --group store --time signup_date --ignore age,tier"
    status, out, _ = run(f"{SPEND} {roles} --metric gini --json")
    found = json.loads(out)
    assert (status, found["metric"], found["target"]) == (0, "gini", "spend")
    assert {row["head"] for row in found["leaderboard"]} == {"mse", "log_mse", "ziln"}
    assert not {"share", "store", "age", "tier"} & set(found["importances"])
    assert "sample_weight=sample_weight, time=time, groups=groups" in found["code"]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("--target tier --order low,mid,high --heads ordinal", "order=['low', 'mid', 'high']"),
        ("--target hour --angle-period 24 --heads von_mises", "period=24"),
    ],
)
def test_the_targets_kind_reaches_the_recommended_code(run, options, shown):
    status, out, _ = run(f"shop.csv {options} --ignore week_1_sessions")
    assert status == 0
    assert shown in out


def test_a_columns_name_stays_text_in_the_terminal(run, shop):
    shop.with_columns(pl.col("spend").alias("[red]=1+1\x1b[2J")).write_parquet("leak.parquet")
    status, out, _ = run("leak.parquet --target spend --heads mse")
    assert status == 0
    assert r"'[red]=1+1\x1b[2J' gives the target away" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--metric accuracy", "metric must be one of"),
        ("--report shop.csv", "would be overwritten"),
        ("--report nowhere/out.html", "does not exist"),
        ("--report same --save same", "both name"),
    ],
)
def test_a_mistake_is_one_message(run, options, message):
    status, out, err = run(f"{SPEND} {options}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(("module", "name"), [(running, "forecast"), (os, "fsync")])
def test_ctrl_c_leaves_the_old_report_whole(run, tmp_path, monkeypatch, module, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "out.html").write_text("old")
    monkeypatch.setattr(module, name, interrupt)
    status, _, _ = run(f"{SPEND} --report out.html --save best.lossfit")
    assert status == 130
    assert sorted(os.listdir()) == ["out.html", "shop.csv"]
    assert (tmp_path / "out.html").read_text() == "old"
