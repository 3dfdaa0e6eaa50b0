"""Fits on a real cluster of two workers. test_cluster.py runs these in a private network."""

import os
import signal
import sys
import threading

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait

from lossfit import Regressor, cli, load
from lossfit.cluster import partitions

ROWS, SAMPLE_ROWS = 12_000, 4000


def table(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("abcd"))
    frame["city"] = rng.choice(["Oslo", "Lima", "Pune"], ROWS)
    score = 0.7 * frame.a + 0.6 * frame.b * (frame.c > 0) + 0.5 * (frame.city == "Lima")
    frame["spend"] = (rng.logistic(size=ROWS) < score) * rng.lognormal(2 + score, 0.6)
    frame["d"] = frame.d.mask(frame.d > 1)
    return frame.sort_values("a", ignore_index=True)  # so that no worker's rows are typical


TRAIN, TEST = table(0), table(1)


def crps(model):
    return model.predict_distribution(TEST).crps(TEST.spend.to_numpy()).mean()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def frame(client, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(partitions, "SAMPLE_ROWS", SAMPLE_ROWS)
    folder = tmp_path_factory.mktemp("parts")
    dd.from_pandas(TRAIN, npartitions=5).to_parquet(folder)
    return dd.read_parquet(folder)


@pytest.mark.parametrize(("head", "engine"), [("ziln", "lightgbm"), ("ordinal", "xgboost")])
def test_a_fit_is_as_good_as_a_local_one(frame, head, engine, monkeypatch):
    gathered, sample = [], partitions.sample
    monkeypatch.setattr(
        partitions, "sample", lambda *given: gathered.append(sample(*given)) or gathered[0]
    )
    model = Regressor(head, engine).fit(frame.drop(columns="spend"), frame.spend)
    local = Regressor(head, engine).fit(TRAIN.drop(columns="spend"), TRAIN.spend)
    assert crps(model) < 1.01 * crps(local)
    assert len(gathered[0][0].y) < 1.1 * SAMPLE_ROWS
    lazy = model.predict(frame)
    assert np.allclose(lazy.compute(), model.predict(TRAIN))
    assert lazy.sum().compute() == pytest.approx(TRAIN.spend.sum(), rel=0.02)


def test_the_command_line_fits_parquet_parts(client, frame, tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    columns = {"w": rng.integers(0, 3, ROWS), "user": rng.integers(0, 900, ROWS)}
    rows = TRAIN.assign(**columns, spend=TRAIN.spend.mask(TRAIN.index < 7))
    dd.from_pandas(rows, npartitions=3).to_parquet(tmp_path, write_index=False)
    line = f"lossfit fit {tmp_path}/*.parquet --target Spend --head ordinal --weight w --group user"
    line += f" --save {tmp_path}/m.lossfit --scheduler {client.scheduler.address}"
    monkeypatch.setattr(sys, "argv", line.split())
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    assert "Dropped 7 rows" in capsys.readouterr().err
    model, kept = load(tmp_path / "m.lossfit"), rows.dropna(subset="spend")
    assert list(model.feature_names_in_) == ["a", "b", "c", "d", "city"]
    local = Regressor("ordinal").fit(kept[model.feature_names_in_], kept.spend, kept.w)
    assert crps(model) < 1.01 * crps(local)


def test_arrays_are_taken_too(client):
    rows = TRAIN[["a", "b", "spend"]].to_numpy()[::20]
    lazy = da.from_array(rows, chunks=(200, 1))
    model = Regressor("mse").fit(lazy[:, :2], lazy[:, 2])
    expected = Regressor("mse").fit(rows[:, :2], rows[:, 2]).predict(rows[:, :2])
    np.testing.assert_allclose(model.predict(lazy[:, :2]).compute(), expected)


def test_mistakes_are_named(frame):
    X, y = frame.drop(columns="spend"), frame.spend
    with pytest.raises(TypeError, match="y must be one with its partitions"):
        Regressor().fit(X, TRAIN.spend)
    with pytest.raises(ValueError, match="X has 5 partitions, but y has 2"):
        Regressor().fit(X, y.repartition(npartitions=2))
    with pytest.raises(ValueError, match="'mlp' cannot train on Dask"):
        Regressor(engine="mlp").fit(X, y)
    with pytest.raises(ValueError, match="not eval_set"):
        Regressor().fit(X, y, eval_set=(X, y))


@pytest.mark.parametrize("moment", ["within a round", "before its answer is fetched"])
def test_killing_a_worker_gives_a_clear_error(client, frame, moment, monkeypatch):
    client.wait_for_workers(2)
    victim, gather = min(client.run(os.getpid).values()), client.gather
    killer = threading.Timer(0.01, os.kill, (victim, signal.SIGKILL))

    def gather_too_late(calls):
        wait(calls)
        killer.start()
        killer.join()
        return gather(calls)

    def after_a_round(*_):
        if moment != "within a round":
            monkeypatch.setattr(client, "gather", gather_too_late)
        elif not killer.ident:
            killer.start()

    model = Regressor("ziln", engine_params={"early_stopping_round": 0})
    with pytest.raises(ConnectionError, match=r"during the fit.*No model was made"):
        model.fit(frame.drop(columns="spend"), frame.spend, progress=after_a_round)
    monkeypatch.undo()
    assert not hasattr(model, "model_")
    assert client.submit(sum, [1, 2]).result(timeout=30) == 3  # the cluster still works
