"""Whether a model still fits new labels."""

import json
import sys

import numpy as np
import polars as pl
import pytest
from test_model_file import STORED, rows

from lossfit import Regressor, cli, heads, load


def customers(count, rng, price=1.0, buying=0.0, spread=0.8, mix=0.0):
    X = rng.normal(size=(count, 2)) + mix
    buys = rng.logistic(X[:, 1] + buying) > 0
    return X, price * buys * rng.lognormal(0.6 * X[:, 0], spread)


@pytest.fixture(scope="module", params=["ziln", "ordinal", "mse"])
def model(request):
    return Regressor(request.param).fit(*customers(12_000, np.random.default_rng(0)))


def moved(drift):
    return [check.name for check in drift.checks if check.moved]


@pytest.mark.parametrize("change", [{"price": 1.5}, {"price": 0.6}, {"buying": 1}, {"spread": 1.4}])
def test_shifted_labels_are_flagged(model, change):
    drift = model.drift(*customers(4000, np.random.default_rng(1), **change))
    assert drift.refit_due
    assert str(drift).count("moved") == len(moved(drift))


def test_it_names_what_moved():
    rng = np.random.default_rng(0)
    model = Regressor("ordinal").fit(*customers(12_000, rng))
    assert "zeros" in moved(model.drift(*customers(4000, rng, buying=0.6)))
    assert "zeros" not in moved(model.drift(*customers(4000, rng, price=2)))
    assert "labels below the buckets' 50% point" in moved(model.drift(*customers(4000, rng, mix=1)))


@pytest.mark.parametrize("head", ["ziln", "ordinal", "mse"])
def test_false_alarms_stay_within_the_stated_rate(head):
    rng, alarms = np.random.default_rng(0), []
    for size in [1200, 3000] * 6:
        model = Regressor(head).fit(*customers(size, rng))
        alarms += [
            model.drift(*customers(n, rng), rate=0.05).refit_due for n in [40, 300, 2000] * 3
        ]
    assert np.mean(alarms) <= 0.05


def test_it_respects_censoring_and_exposure():
    rng = np.random.default_rng(0)

    def policies(count, longest, cap, rate=1.0):
        X, years = rng.normal(size=(count, 2)), rng.uniform(0.1, longest, count)
        claims = rng.poisson(rate * years * np.exp(0.4 * X[:, 0]))
        return {"X": X, "y": np.minimum(claims, cap), "exposure": years, "censored": claims >= cap}

    model = Regressor("poisson").fit(**policies(4000, 2, 4))
    assert not model.drift(**policies(2000, 6, 3)).refit_due
    assert model.drift(**policies(2000, 6, 3, rate=1.4)).refit_due


def test_angles_and_categories_are_checked_too():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(4000, 1)), rng.normal(size=4000)
    names = np.array(["low", "mid", "high"])
    for head, labels in [
        (heads.VonMises(period=24), lambda shift: (X[:, 0] + noise + shift) % 24),
        (heads.Ordinal(order=names), lambda shift: names[np.digitize(noise + shift, [-1, 1])]),
    ]:
        model = Regressor(head).fit(X[:3000], labels(0)[:3000])
        found = [model.drift(X[3000:], labels(shift)[3000:]).refit_due for shift in (0, 1)]
        assert found == [False, True]


def test_a_watch_time_model_finds_its_lengths():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"length": rng.uniform(10, 120, 3000)})
    watched = np.minimum(rng.lognormal(3, 1, 3000), X["length"].to_numpy())
    model = Regressor(heads.WatchTime(duration="length")).fit(X[:2000], watched[:2000])
    assert [model.drift(X[2000:], k * watched[2000:]).refit_due for k in (1, 0.5)] == [False, True]


def test_what_cannot_be_judged_is_refused(model):
    X, y = customers(100, np.random.default_rng(0))
    with pytest.raises(ValueError, match="30 labels or more; got 5"):
        model.drift(X[:5], y[:5])
    with pytest.raises(ValueError, match="rate must be"):
        model.drift(X, y, rate=5)
    old = rows(STORED / "v1").sample(40, with_replacement=True, seed=0)
    with pytest.raises(ValueError, match=r"format version 1. Fit it again"):
        load(STORED / "v1" / "ziln.lossfit").drift(old, np.ones(40))


def test_the_command_exits_with_1_when_a_refit_is_due(tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["lossfit", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, price in [("old", 1), ("same", 1), ("dearer", 2)]:
        X, y = customers(3000, rng, price)
        pl.DataFrame(X, ["a", "b"]).with_columns(spend=y).write_csv(f"{name}.csv")
    run("fit old.csv --target spend --head ziln --save model")
    status, printed = run("drift model same.csv")
    assert (status, printed.out.splitlines()[-1][:15]) == (0, "No refit is due")
    status, printed = run("drift model dearer.csv --json")
    assert (status, json.loads(printed.out)["refit_due"]) == (1, True)
    status, printed = run("drift model same.csv --target sales")
    assert (status, "'sales'" in printed.err) == (2, True)
