"""Heavy libraries load only when they are needed."""

import subprocess
import sys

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
