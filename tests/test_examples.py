"""The examples run and show what they claim. keras_checks.py runs the Keras one."""

import runpy
from pathlib import Path

import pytest
from table_cases import PLAIN_NAMES

ROOT = Path(__file__).parent.parent


def run(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]()


def test_ziln_is_nearer_the_true_lifetime_value_than_squared_error():
    errors = run("lifetime_value")
    assert errors["ziln"] < 0.8 * errors["mse"]


def test_ranking_by_watch_time_beats_ranking_by_clicks():
    earned = run("multitask_ranker")
    for name in ("weighted_logistic", "buckets"):
        assert earned[name] > max(0.9 * earned["the truth"], 1.3 * earned["clicks alone"])


def test_the_mixture_keeps_drivers_out_of_the_junction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocked = run("yellow_light")
    assert blocked["the mixture's mode"] == 0
    assert blocked["squared error"] > 0.1
    assert (tmp_path / "yellow_light.png").read_bytes().startswith(b"\x89PNG")


def test_the_benchmark_of_losses_lists_registered_heads(monkeypatch):
    pytest.importorskip("coral_pytorch")
    pytest.importorskip("hl_gauss_pytorch")
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.usual_losses import PAIRS

    assert {pair.head.name for pair in PAIRS} <= set(PLAIN_NAMES)
