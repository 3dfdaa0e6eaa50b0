"""The trapezoid rule over a density, for families whose quantiles are slow to find."""

import math
from collections.abc import Callable

import numpy as np


def reach(nodes: int) -> float:
    """How many normal deviations this many nodes can cover on each side."""
    return min(12.0, 0.8 * math.sqrt(nodes))


def expectation(
    function: Callable[[np.ndarray], np.ndarray],
    at: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    below: np.ndarray,
    above: np.ndarray,
    nodes: int,
) -> np.ndarray:
    """`at(z)` gives outcomes, and the log-density of z up to a constant. Nodes run from −`below`
    to `above`: evenly while z is of order one, and ever further apart beyond."""
    share = np.linspace(0, 1, nodes)[:, None]
    z = np.sinh(share * np.arcsinh(above) - (1 - share) * np.arcsinh(below))
    outcomes, log_density = at(z)
    weight = np.exp(log_density - log_density.max(axis=0)) * np.hypot(1, z)
    return (weight * function(outcomes)).sum(axis=0) / weight.sum(axis=0)
