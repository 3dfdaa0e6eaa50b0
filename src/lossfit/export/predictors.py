"""From the matrix of features to a member's raw outputs, for each engine."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lossfit.backend import Array
from lossfit.backend.symbols import call
from lossfit.engines import mlp_network
from lossfit.engines.curves import Curves
from lossfit.engines.effects import Effects
from lossfit.engines.trees import Trees
from lossfit.export import boosters, ensemble
from lossfit.export.ensemble import Tree

_FUNCTIONS = mlp_network.NUMPY._replace(
    embed=lambda table, codes: call(np.take, table, codes[0], axis=1)  # the folds share their codes
)


def _trees(read: Callable[[str], Iterator[Tree]], fitted: Trees, X: Array, offset: Array) -> Array:
    level, trees = fitted.start.curves.level + offset, []
    for outputs, forest in fitted.boosters:
        folds = forest.n_columns // len(outputs)
        for splits, leaves, column in read(forest.to_text()):
            if splits:
                trees.append(Tree(splits, leaves / folds, outputs[column // folds]))
            else:
                level[outputs[column // folds]] += leaves[0] / folds
    raw = _curves(fitted.start.curves, X) + level + _effects(fitted.start.effects, X)
    return raw + ensemble.total(trees, X.astype(float), len(level)) if trees else raw


def _curves(curves: Curves, X: Array) -> Array:
    """Without their level. The heights round in float32, as those of `Ramps` do."""
    column, low, high, middle = curves.ramps
    values = X[:, column]
    heights = (np.where(np.isnan(values), middle, values) - low) * (1 / (high - low))
    return heights.clip(0, 1) @ curves.rise.T


def _effects(effects: Effects, X: Array) -> Array:
    if not effects.tables:
        return 0.0
    sizes = np.array([table.shape[1] for table in effects.tables.values()])
    values = X.astype(float)[:, list(effects.tables)]
    codes = np.where(np.isnan(values), sizes - 1, values) + (np.cumsum(sizes) - sizes)
    table = np.hstack(list(effects.tables.values())).T
    return call(np.take, table, codes.astype(np.int64), axis=0).sum(axis=1)


def _network(network: mlp_network.Network, X: Array, offset: Array) -> Array:
    weights, encoding = network.weights, network.encoding
    folds = mlp_network.Size.of(weights).folds
    parts = encoding.numbers(X).astype(float), encoding.codes(X)
    numbers, codes = (np.broadcast_to(x, (folds, *x.shape)) for x in parts)
    given = mlp_network.inputs(weights, encoding, numbers, codes, _FUNCTIONS)
    raw = mlp_network.outputs(weights, given, _FUNCTIONS).mean(axis=(0, 1))
    return raw.clip(*network.bounds) + offset


RAW: dict[str, Callable[[Any, Array, Array], Array]] = {
    "lightgbm": partial(_trees, boosters.lightgbm_trees),
    "xgboost": partial(_trees, boosters.xgboost_trees),
    "mlp": _network,
}
