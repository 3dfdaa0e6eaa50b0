"""The additive model that trees start from."""

import numpy as np
import polars as pl
import pytest

from lossfit import Regressor

NO_TREES = {"num_iterations": 0}


def test_curves_follow_a_smooth_signal_better_than_trees_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6))
    truth = X[:, 0] + np.tanh(X[:, 1]) + 0.5 * np.abs(X[:, 2])
    y = truth + rng.normal(size=4000)

    def error(params):
        model = Regressor("mse", engine_params=params).fit(X[:2000], y[:2000])
        return np.mean((model.predict(X[2000:]) - truth[2000:]) ** 2)

    assert error(None) < 0.7 * error({"smooth_start": False})


def test_curves_find_the_column_that_matters_in_a_wide_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 300))
    model = Regressor("mse", engine_params=NO_TREES).fit(X, X[:, 217] + rng.normal(size=1500))
    assert model.feature_importances_[217] > 0.8


def test_curves_are_flat_beyond_the_data_and_take_gaps_and_infinities():
    rng = np.random.default_rng(0)
    x = rng.random(1500)
    y = x + rng.normal(0, 0.1, 1500)
    x[:30] = [np.nan, np.inf, -np.inf] * 10
    model = Regressor("mse", engine_params=NO_TREES).fit(x[:, None], y)
    low, gap, edge, far, infinite = model.predict([[0], [np.nan], [1], [1e30], [np.inf]])
    assert [far, infinite] == pytest.approx([edge, edge])
    assert edge - low > 0.6
    assert gap == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("head", ["auto", "mse", "ordinal"])
@pytest.mark.parametrize(("levels", "rows"), [(6, 90), (30, 300), (400, 4000)])
def test_levels_with_few_rows_each_are_learned(head, levels, rows):
    rng = np.random.default_rng(0)
    level = rng.integers(0, levels, rows)
    truth = rng.normal(size=levels)[level]
    X = pl.DataFrame({"shop": level.astype(str), "other": rng.integers(0, 20, rows).astype(str)})
    model = Regressor(head).fit(X, truth + rng.normal(0, 0.3, rows))
    assert np.mean((model.predict(X) - truth) ** 2) < 0.15 * truth.var()
    assert model.feature_importances_[0] > 0.8
