"""A distribution's quantiles: by its own formula, or else by a search of its own cdf."""

import numpy as np

from lossfit.backend import Array, onnx_ops
from lossfit.backend.symbols import ROWS, Symbol, constant
from lossfit.backend.tracing import UntraceableError
from lossfit.distributions import Distribution, roots
from lossfit.distributions.circular import Circular
from lossfit.export import arrays, graph

# The search runs over places p, which stand for the outcomes ±exp(|p| − REACH / 2), and for 0.
REACH = 512.0
WAYS, TURNS = 8, 17  # these leave a relative error under 1e-12


def of(distribution: Distribution, levels: np.ndarray, column: Symbol) -> Array:
    """(levels, rows). Any `column` of the input tells how many rows there are."""
    try:
        return distribution._reported(levels[:, None])
    except UntraceableError:  # as where Python's own search stops once the values are close
        found = _searched(distribution, levels[:, None], column)
    return distribution._wrapped(found) if isinstance(distribution, Circular) else found


def _searched(distribution: Distribution, level: np.ndarray, column: Symbol) -> Array:
    strides = 2 * REACH / WAYS ** np.arange(1.0, TURNS + 1)

    def narrowed(turn: Symbol, low: Symbol) -> Symbol:
        stride = onnx_ops.take(strides, turn)
        tried = low + stride * np.arange(1, WAYS)[:, None, None]
        chances = distribution._cdf(_outcome(tried.reshape(-1, ROWS))).reshape(tried.shape)
        return low + stride * (chances < level * (1 - roots.ROUNDING)).astype(float).sum(axis=0)

    start = arrays.spread(constant(-REACH, (len(level), ROWS)), column)
    place = graph.loop(TURNS, narrowed, start)
    low, high = _outcome(place), _outcome(place + strides[-1])
    # An atom between the two is the quantile itself.
    atoms = distribution._fixed_atoms()
    atom = onnx_ops.take(np.append(-np.inf, atoms), onnx_ops.count_below(atoms, high, True))
    atom = np.maximum(atom, np.floor(high)) if distribution._whole else atom
    return np.where(atom > low, atom, high)


def _outcome(place: Array) -> Array:
    return np.sign(place) * np.exp(abs(place) - REACH / 2)
