"""The peers, run as a careful user would: target scaled, early stopping on 15% of the rows.

Each takes (train, X, threads) and returns quantiles at LEVELS, or None where it does not apply.
"""

from collections.abc import Callable
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from scipy import special

from benchmarks.tables import LEVELS, Table

PATIENCE = 30
MAX_ROUNDS = 3000


def held_out(train: Table) -> tuple[Table, Table, float]:
    """Rows to fit and rows to stop on, with labels divided by the scale that is returned."""
    rows, scale = len(train.y), float(train.y.std())
    order = np.arange(rows) if train.by_time else np.random.default_rng(0).permutation(rows)
    fit, stop = (train.rows(part) for part in np.split(order, [int(0.85 * rows)]))
    fit.y, stop.y = fit.y / scale, stop.y / scale
    return fit, stop, scale


def _datasets(fit: Table, stop: Table) -> tuple[lightgbm.Dataset, lightgbm.Dataset]:
    data = lightgbm.Dataset(fit.X, fit.y, weight=fit.weight, free_raw_data=False)
    return data, data.create_valid(stop.X, stop.y, weight=stop.weight)


def _boost(data: tuple[lightgbm.Dataset, ...], threads: int, **params: object) -> lightgbm.Booster:
    return lightgbm.train(
        {"verbose": -1, "num_threads": threads, **params},
        data[0],
        MAX_ROUNDS,
        valid_sets=data[1:],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )


def plain(train: Table, X: pd.DataFrame, threads: int, rate: float = 0.1) -> np.ndarray:
    """One squared-error model, with its held-out residuals as the distribution."""
    fit, stop, scale = held_out(train)
    model = _boost(_datasets(fit, stop), threads, learning_rate=rate)
    residuals = np.quantile(stop.y - model.predict(stop.X, num_threads=threads), LEVELS)
    return scale * (model.predict(X, num_threads=threads)[:, None] + residuals)


def quantile_models(train: Table, X: pd.DataFrame, threads: int, rate: float = 0.1) -> np.ndarray:
    fit, stop, scale = held_out(train)
    data = _datasets(fit, stop)  # binned once for all twenty
    found = [
        _boost(data, threads, objective="quantile", alpha=level, learning_rate=rate).predict(
            X, num_threads=threads
        )
        for level in LEVELS
    ]
    return scale * np.sort(np.transpose(found))


def point_model(train: Table, X: pd.DataFrame, threads: int, **params: object) -> np.ndarray:
    """The predictions of one of LightGBM's own objectives."""
    fit, stop, scale = held_out(train)
    return scale * _boost(_datasets(fit, stop), threads, **params).predict(X, num_threads=threads)


def lightgbmlss(train: Table, X: pd.DataFrame, threads: int, rate: float = 0.1) -> np.ndarray:
    """The zero-adjusted log-normal where it suits the labels, and otherwise the Gaussian."""
    import torch
    from lightgbmlss.distributions.Gaussian import Gaussian
    from lightgbmlss.distributions.ZALN import ZALN
    from lightgbmlss.model import LightGBMLSS

    torch.set_num_threads(threads)
    fit, stop, scale = held_out(train)
    zaln = train.y.min() == 0
    centre = 0 if zaln else fit.y.mean()
    fit.y, stop.y = fit.y - centre, stop.y - centre
    model = LightGBMLSS((ZALN if zaln else Gaussian)(response_fn="exp", initialize=True))
    data, valid = _datasets(fit, stop)
    model.train(
        {"verbose": -1, "num_threads": threads, "learning_rate": rate},
        data,
        MAX_ROUNDS,
        valid_sets=[valid],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    fitted = model.predict(X, pred_type="parameters", n_samples=1).astype(float)
    loc, spread = fitted[["loc"]].to_numpy(), fitted[["scale"]].to_numpy()
    if not zaln:
        return scale * (centre + loc + spread * special.ndtri(LEVELS))
    gate = fitted[["gate"]].to_numpy()
    return scale * np.exp(loc + spread * special.ndtri(np.clip((LEVELS - gate) / (1 - gate), 0, 1)))


def catboost(train: Table, X: pd.DataFrame, threads: int, normal: bool = False) -> np.ndarray:
    from catboost import CatBoostRegressor

    fit, stop, scale = held_out(train)
    categories = list(X.select_dtypes("category"))

    def coded(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: frame[name].cat.codes for name in categories})

    quantiles = "MultiQuantile:alpha=" + ",".join(f"{level:.3f}" for level in LEVELS)
    model = CatBoostRegressor(
        loss_function="RMSEWithUncertainty" if normal else quantiles,
        learning_rate=0.05 if normal else 0.1,
        iterations=MAX_ROUNDS,
        early_stopping_rounds=PATIENCE,
        cat_features=categories,
        thread_count=threads,
        allow_writing_files=False,
        verbose=False,
    )
    found = model.fit(coded(fit.X), fit.y, eval_set=(coded(stop.X), stop.y)).predict(coded(X))
    if normal:
        return scale * (found[:, :1] + np.sqrt(found[:, 1:]) * special.ndtri(LEVELS))
    return scale * np.sort(found)


def ngboost(train: Table, X: pd.DataFrame, threads: int) -> np.ndarray | None:
    from ngboost import NGBRegressor

    if len(train.y) > 20_000:  # it takes many minutes, and trails the others on smaller tables
        return None
    fit, stop, scale = held_out(train)

    def dense(frame: pd.DataFrame) -> np.ndarray:
        return pd.get_dummies(frame).astype(float).fillna(-999).to_numpy()

    model = NGBRegressor(n_estimators=MAX_ROUNDS, learning_rate=0.04, verbose=False, random_state=0)
    model.fit(dense(fit.X), fit.y, dense(stop.X), stop.y, early_stopping_rounds=PATIENCE)
    fitted = model.pred_dist(dense(X), max_iter=model.best_val_loss_itr + 1).params
    return scale * (fitted["loc"][:, None] + fitted["scale"][:, None] * special.ndtri(LEVELS))


PEERS: dict[str, Callable[..., np.ndarray | None]] = {
    "plain": plain,
    "quantile models": quantile_models,
    "LightGBMLSS": lightgbmlss,
    "plain at 0.05": partial(plain, rate=0.05),
    "quantile models at 0.05": partial(quantile_models, rate=0.05),
    "LightGBMLSS at 0.05": partial(lightgbmlss, rate=0.05),
    "CatBoost MultiQuantile": catboost,
    "CatBoost RMSEWithUncertainty": partial(catboost, normal=True),
    "NGBoost": ngboost,
}
