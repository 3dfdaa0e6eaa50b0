"""From the matrix of features to a member's raw outputs, for each engine."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lossfit.backend import Array, onnx_ops
from lossfit.backend.symbols import Symbol, call
from lossfit.engines import mlp_network
from lossfit.engines.trees import Trees
from lossfit.export import boosters, ensemble
from lossfit.export.columns import FIRST_CODE, Matrix
from lossfit.export.ensemble import Split, Tree

_FUNCTIONS = mlp_network.NUMPY._replace(
    embed=lambda table, codes: call(np.take, table, codes[0], axis=1)  # the folds share their codes
)


def _lightgbm(fitted: Trees, X: Matrix, offset: np.ndarray) -> Array:
    trees, shares = _boosted(fitted, X, boosters.lightgbm_trees)
    outputs, weights = shares.argmax(axis=1), shares.max(axis=1, initial=0)
    trees = [Tree(splits, weights[k] * leaves, int(outputs[k])) for splits, leaves, k in trees]
    return _with_start(fitted, X, offset, trees)


def _xgboost(fitted: Trees, X: Matrix, offset: np.ndarray) -> Array:
    """XGBoost adds up each of its columns in float32, so the graph does too."""
    trees, shares = _boosted(fitted, X, boosters.xgboost_trees)
    scores = ensemble.total(trees, X.values, len(shares)) @ shares if trees else 0.0
    return _with_start(fitted, X, offset, []) + scores


def _boosted(
    fitted: Trees, X: Matrix, read: Callable[[str], Iterator[Tree]]
) -> tuple[list[Tree], np.ndarray]:
    """The trees of all the boosters' columns, and each column's share in each raw output."""

    def moved(split: Split) -> Split:
        value = split.value + FIRST_CODE if split.test == ensemble.MEMBER else split.value
        return split._replace(column=int(X.places[split.column]), value=value)

    unit = np.eye(len(fitted.start.curves.level))
    trees, shares = [], unit[:0]
    for outputs, forest in fitted.boosters:
        for splits, leaves, column in read(forest.to_text()):
            trees.append(Tree(list(map(moved, splits)), leaves, len(shares) + column))
        folds = forest.n_columns // len(outputs)
        shares = np.vstack([shares, unit[outputs].repeat(folds, axis=0) / folds])
    return trees, shares


def _with_start(fitted: Trees, X: Matrix, offset: np.ndarray, trees: list[Tree]) -> Array:
    """The sum of the trees and the additive start. As more trees, its tables cost no nodes."""
    curves, effects = fitted.start
    trees = trees + [Tree([], level[None], k) for k, level in enumerate(curves.level + offset)]
    for column, table in effects.tables.items():
        last_of_each = FIRST_CODE + np.arange(table.shape[1] - 1)
        splits = ensemble.search(last_of_each, inclusive=False, column=int(X.places[column]))
        trees += [Tree(splits, row, output) for output, row in enumerate(table) if row.any()]
    raw = ensemble.total(trees, X.values.astype(float), len(offset))
    ramps = curves.ramps
    if not len(ramps.column):
        return raw
    values = X.columns(ramps.column)
    values = np.where(np.isnan(values), ramps.middle, values)
    heights = ((values - ramps.low) * (1 / (ramps.high - ramps.low))).clip(0, 1)
    return Symbol(
        "Gemm", [heights.astype(float), curves.rise.T.astype(float), raw], raw.shape, float
    )


def _network(network: mlp_network.Network, matrix: Matrix, offset: np.ndarray) -> Array:
    weights, encoding, X = network.weights, network.encoding, matrix.columns()
    folds = mlp_network.Size.of(weights).folds
    parts = encoding.numbers(X).astype(float), encoding.codes(X)
    numbers, codes = (onnx_ops.broadcast_to(x, (folds, *x.shape)) for x in parts)
    given = mlp_network.inputs(weights, encoding, numbers, codes, _FUNCTIONS)
    raw = mlp_network.outputs(weights, given, _FUNCTIONS).mean(axis=(0, 1))
    return raw.clip(*network.bounds) + offset


RAW: dict[str, Callable[[Any, Matrix, np.ndarray], Array]] = {
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "mlp": _network,
}
