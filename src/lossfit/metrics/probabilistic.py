"""How well whole predictive distributions match their labels."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lossfit import backend
from lossfit.metrics import censoring, columns
from lossfit.metrics.columns import Weight

if TYPE_CHECKING:
    from lossfit.distributions import Distribution


class Coverage(NamedTuple):
    """The shares of the labels inside, below and above their intervals. They add up to 1."""

    covered: float
    below: float
    above: float


def crps(
    y: ArrayLike,
    distribution: "Distribution",
    sample_weight: ArrayLike | None = None,
    *,
    horizon: float = math.inf,
) -> float:
    """The mean continuous ranked probability score, in the labels' units. Lower is better.

    Labels and distributions are capped at `horizon`: see `capped` for censored labels.
    """
    y, distribution, weight = _checked(y, distribution, sample_weight)
    if horizon != math.inf:
        scores = censoring.capped_mean_and_crps(distribution, y, horizon)[1]
        return float(np.average(scores, weights=weight))
    return float(np.average(backend.to_numpy(distribution.crps(y)), weights=weight))


def coverage(
    y: ArrayLike,
    distribution: "Distribution",
    level: float = 0.9,
    sample_weight: ArrayLike | None = None,
    *,
    horizon: float = math.inf,
) -> Coverage:
    """How often labels fall in the central interval, and how often in each tail.

    A label on an atom at an interval's end is shared out in proportion to the atom's mass on
    either side. So the true distribution scores `level`, even if most labels are 0.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.9; got {level}.")
    y, distribution, weight = _checked(y, distribution, sample_weight)
    step = cdf_step(y, distribution, horizon)
    below, not_above = (
        float(np.average(share_under(chance, *step), weights=weight))
        for chance in ((1 - level) / 2, (1 + level) / 2)
    )
    return Coverage(not_above - below, below, 1 - not_above)


def pit(
    y: ArrayLike, distribution: "Distribution", random_state: Any = 0, *, horizon: float = math.inf
) -> np.ndarray:
    """Each label's place in its own distribution: uniform on [0, 1] if that is the true one.

    A label on an atom gets a random place within the atom's mass.
    """
    y, distribution, _ = _checked(y, distribution, None)
    before, through = cdf_step(y, distribution, horizon)
    return before + np.random.default_rng(random_state).random(len(y)) * (through - before)


def share_under(chance: float, before: np.ndarray, through: np.ndarray) -> np.ndarray:
    """How much of each `cdf_step` lies under `chance`: an atom across it is shared out."""
    return np.clip((chance - before) / np.maximum(through - before, 1e-300), 0, 1)


def cdf_step(
    y: np.ndarray, distribution: "Distribution", horizon: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    """The chances of less than `y`, and of `y` or less. All beyond the horizon is an atom on it."""
    y = np.minimum(y, horizon)
    # Not `nextafter` alone: next to 0 lies a subnormal number, which some processors flush to 0.
    just_under = np.nextafter(y, -np.inf) - 1e-300 * (y == 0)
    through = np.where(y == horizon, 1.0, backend.to_numpy(distribution.cdf(y)))
    return np.minimum(backend.to_numpy(distribution.cdf(just_under)), through), through


def _checked(y: Any, distribution: Any, sample_weight: Any) -> tuple[np.ndarray, Any, Weight]:
    if not (hasattr(distribution, "cdf") and hasattr(distribution, "crps")):
        raise TypeError(
            "distribution must be a lossfit distribution, as from model.predict_distribution(X); "
            f"got {type(distribution).__name__}."
        )
    y = columns.column("y", y)
    if distribution.shape not in ((), y.shape):
        raise ValueError(f"distribution has the shape {distribution.shape}, but y has {y.shape}.")
    weight, used = columns.weights(sample_weight, len(y))
    if distribution.shape and not isinstance(used, slice):
        distribution = distribution[used]
    return columns.finite("y", y, used), distribution, weight
