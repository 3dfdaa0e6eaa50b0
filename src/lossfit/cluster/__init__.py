"""Fitting and predicting on Dask. Nothing here imports Dask until it is given a Dask collection."""

from typing import Any, NamedTuple

import numpy as np

from lossfit.heads import Head
from lossfit.model import Model
from lossfit.selection.problem import Problem
from lossfit.selection.training import Settings


class Inputs(NamedTuple):
    """What was passed to `fit` for each row, or one partition of it."""

    X: Any
    y: Any
    sample_weight: Any
    time: Any
    groups: Any
    context: dict[str, Any]


def is_dask(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def train(
    heads: list[Head] | None, inputs: Inputs, eval_set: Any, settings: Settings, n_jobs: int | None
) -> tuple[Model, Problem]:
    """The model, and the problem of the sample that chose its heads."""
    if eval_set is not None:
        raise ValueError("With Dask, give time or groups to shape the split, not eval_set.")
    from lossfit.cluster import training

    return training.train(heads, inputs, settings, n_jobs)


def predict(model: Any, X: Any, statistic: str | None, exposure: Any) -> Any:
    """A lazy series for a frame, or array for an array, with the partitions of X."""
    import dask

    if statistic == "quantiles":
        raise TypeError("With Dask, ask for the quantiles within X.map_partitions.")
    shared = dask.delayed(model, traverse=False)  # sent to each worker once
    if hasattr(X, "chunks"):
        X, beside = X.rechunk({1: -1}), exposure[:, None] if is_dask(exposure) else exposure
        return X.map_blocks(_of_block, shared, statistic, beside, drop_axis=1, meta=np.empty(0))
    kind = model.predict(X._meta, statistic, exposure=None if exposure is None else 1).dtype
    meta = ("prediction", kind if kind.kind == "f" else object)
    return X.map_partitions(_of_partition, shared, statistic, exposure, meta=meta)


def _of_block(X: Any, model: Any, statistic: str | None, exposure: Any) -> Any:
    return model.predict(X, statistic, exposure=exposure)


def _of_partition(X: Any, model: Any, statistic: str | None, exposure: Any) -> Any:
    import pandas as pd

    return pd.Series(_of_block(X, model, statistic, exposure), X.index, name="prediction")
