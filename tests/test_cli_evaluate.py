"""`lossfit evaluate`, run in this process through its entry point."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lossfit import cli, metrics

COMMAND = "evaluate scored.csv --target spend"


@pytest.fixture
def scored():
    rng = np.random.default_rng(0)
    good = rng.lognormal(2, 1, 80)
    spend = (good * rng.lognormal(size=80) * (rng.random(80) < 0.6)).round(2)
    columns = {"spend": spend, "good": good, "signed": rng.normal(5, 9, 80)}
    return pl.DataFrame(columns).with_columns(
        user=pl.int_range(80) % 5, weight=pl.int_range(80) % 3, stars=1 + pl.int_range(80) % 5
    )


@pytest.fixture
def run(scored, tmp_path, monkeypatch, capsys):
    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["lossfit", *line.split(), *more])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    scored.write_csv("scored.csv")
    return run


def test_json_holds_the_librarys_scores_for_each_model(run, scored):
    options = "--prediction GOOD,signed --weight weight --group user --json"
    status, out, err = run(f"{COMMAND} {options}")
    result = json.loads(out)
    assert (status, result["target"], result["rows"]) == (0, "spend", (scored["weight"] > 0).sum())
    assert list(result["scores"]) == ["good", "signed"]
    assert result["scores"]["signed"].pop("tweedie_deviance") is None
    assert "'signed' lacks a score" in err
    y, weight = scored["spend"], scored["weight"]
    for model, scores in result["scores"].items():
        within = metrics.xauc(y, scored[model], scored["user"], weight)
        assert scores.pop("group_xauc") == pytest.approx(within)
        assert {"rmse", "normalized_gini", "xauc", "nonzero_auc"} <= set(scores)
        for name, value in scores.items():
            expected = getattr(metrics, name)(y, scored[model], sample_weight=weight)
            assert value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ("spend", "decile_mape", "weighted_kappa"),
        ("stars", "weighted_kappa", "nonzero_auc"),
        ("signed", "spearman", "total_ratio"),
        ("spend --angle-period 24", "angular_error", "rmse"),
    ],
)
def test_the_scores_suit_the_labels(run, options, present, absent):
    out = run(f"evaluate scored.csv --prediction good --json --target {options}")[1]
    scores = json.loads(out)["scores"]["good"]
    assert present in scores
    assert absent not in scores


def test_rows_with_no_target_or_weight_need_no_prediction(run, monkeypatch):
    text = b"y;p;w\n1,5;2,5;1\n;;\nNA;;1\n7;;0\n3;2;1\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    status, out, err = run("evaluate - --target y --prediction p --weight w")
    assert status == 0
    assert ["MAE", "1.000"] in [line.split() for line in out.splitlines()]
    assert "Dropped 1 of 4 rows" in err


def test_names_stay_text_in_the_terminal_and_the_report(run, scored):
    names = {"spend": "<script>a", "good": "[red]$\\x$[/b]", "signed": "=1+1\x1b[2J"}
    scored.rename(names).write_csv("odd.csv")
    target, first, second = names.values()
    options = ["--target", target, "--prediction", first, "--prediction", second]
    status, out, err = run("evaluate odd.csv --report scores.html", *options)
    assert status == 0, err
    assert all(text in out for text in (target, first, "=1+1\\x1b[2J"))
    assert "\x1b" not in out + err
    page = Path("scores.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;a" in page
    assert "<script" not in page


def test_an_ascii_terminal_gets_a_table(run, scored, monkeypatch):
    scored.rename({"signed": "modèle"}).write_csv("scored.csv")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "ascii"))
        assert run(f"{COMMAND} --prediction modèle")[0] == 0
        assert b"mod?le" in shown.getvalue()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y,p\n1,2\n3,\n", "", "line 3: column 'p' is empty"),
        ("y,p\n1,2\n3,high\n", "", "line 3, column 'p': 'high' is not a number"),
        ("y,p\n,2\n", "", "Column 'y' of bad.csv is empty"),
        ("y,pp\n1,2\n", "", "Did you mean 'pp'"),
        ("y,p\n1,2\n", "--prediction y", "is the target"),
        ("y,p,w\n1,2,1\n1,2,-1\n", "--weight w", "line 3: column 'w' is negative"),
        ("y,p,w\n1,2,\n", "--weight w", "line 2: column 'w' is empty"),
        ("y,p,w\n1,2,0\n", "--weight w", "weight 0"),
        ("y,p,g\n1,2,\n", "--group g", "line 2: column 'g' is empty"),
        ("y,p,g\n1,2,a\n", "--group g --angle-period 24", "angles"),
        ("y,p\n1,2\n", "--angle-period 0", "period must be positive"),
        ("y,p\n1,2\n", "--report bad.csv", "would be overwritten"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(run, text, options, message):
    Path("bad.csv").write_text(text)
    status, out, err = run(f"evaluate bad.csv --target y --prediction p {options}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
