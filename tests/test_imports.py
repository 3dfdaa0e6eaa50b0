"""Heavy libraries load only when they are needed."""

import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import lossfit

HEAVY = {"lightgbm", "sklearn", "matplotlib", "torch", "polars", "pandas"}


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import lossfit, lossfit.cli", {*HEAVY, "scipy"}),
        ("import lossfit.heads, lossfit.distributions, lossfit.metrics, lossfit.lightgbm", HEAVY),
        ("import lossfit; lossfit.Regressor().fit([[0], [1]], [0, 1])", {"torch"}),
    ],
)
def test_an_import_leaves_out_what_it_does_not_need(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "lossfit" in loaded
    assert not unwanted.intersection(loaded)


def test_every_public_name_is_found_on_first_use():
    assert set(lossfit.__all__) <= set(dir(lossfit))
    assert all(hasattr(lossfit, name) for name in dir(lossfit))
    assert not hasattr(lossfit, "Classifier")


@pytest.mark.parametrize(
    "owner", [lossfit, lossfit.metrics, lossfit.Regressor], ids=lambda owner: owner.__name__
)
def test_public_signatures_can_be_inspected(owner):
    for name, function in inspect.getmembers(owner, inspect.isfunction):
        assert name.startswith("_") or inspect.signature(function).parameters


@pytest.mark.parametrize(
    ("module", "missing", "extra"),
    [
        ("torch", "torch", "torch"),
        ("keras", "keras", "keras"),
        ("export", "onnx", "onnx"),
        ("engines.xgboost", "xgboost", "xgboost"),
        ("cli.parts", "distributed", "dask"),
    ],
)
def test_a_missing_extra_gives_its_install_command(module, missing, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, f"lossfit.{module}", raising=False)
    with pytest.raises(ImportError, match=rf"needs {missing}: pip install 'lossfit\[{extra}\]'"):
        import_module(f"lossfit.{module}")


def test_so_does_a_model_file_that_needs_one(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    monkeypatch.delitem(sys.modules, "lossfit.engines.xgboost", raising=False)
    with pytest.raises(ValueError, match=r"Cannot load .* pip install 'lossfit\[xgboost\]'"):
        lossfit.load(Path(__file__).parent / "models" / "v2" / "xgboost.lossfit")
