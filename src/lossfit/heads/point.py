"""Point heads for the mean, the median, and between."""

from typing import ClassVar

import numpy as np
from scipy import optimize

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Terms
from lossfit.heads.base import Constants, require_range
from lossfit.heads.linked import Linked, Output, location, mean_and_std
from lossfit.heads.registry import register


def kink_curvature(distance: Array) -> Array:
    """A step scale for |residual|, which has no curvature of its own.

    A row counts for more the nearer it is, so a leaf's step heads for its median. The floor
    follows the batch's typical distance, so steps shrink as the fit closes in.
    """
    xp = backend.of(distance)
    return 1 / (distance + 0.5 * xp.mean(xp.clip(distance, None, 1.0)) + 1e-6)


@register
class MSE(Linked):
    """Squared error; predicts the mean."""

    name = "mse"
    output_names = ("mean",)
    directions = (1,)
    invariances: ClassVar = ("scale", "shift")

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        return mean_and_std(y, weight)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        return [location(0, 1, z)]

    def parameter_terms(self, z: Array, *parameters: Array) -> Terms:
        error = parameters[0] - z
        return Terms(
            loss=lambda: error * error,
            gradient=lambda: [2 * error],
            curvature=lambda: [backend.of(z).zeros_like(z) + 2],
        )


@register
class MAE(Linked):
    """Absolute error; predicts the median."""

    name = "mae"
    output_names = ("median",)
    directions = (1,)
    invariances: ClassVar = ("scale", "shift")

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        return [location(0, 1, z)]

    def parameter_terms(self, z: Array, *parameters: Array) -> Terms:
        xp, error = backend.of(z), parameters[0] - z
        distance = xp.abs(error)
        return Terms(lambda: distance, lambda: [xp.sign(error)], lambda: [kink_curvature(distance)])


@register
class Huber(Linked):
    """Squared error for residuals up to `delta`, in the labels' units, and absolute error beyond.

    By default `delta` is twice the labels' median absolute deviation, or 1 in an unfitted head.
    """

    name = "huber"
    output_names = ("centre",)
    directions = (1,)
    invariances: ClassVar = ("scale", "shift")
    delta: float | None = None

    def __post_init__(self) -> None:
        if self.delta is not None:
            require_range("delta", self.delta, 1e-100, 1e100)
            self.settle(invariances=("shift",))

    def fit_constants(self, y: np.ndarray, weight: np.ndarray) -> Constants:
        shift, scale = self.fit_units(y, weight)
        z = (y - shift) / scale
        delta = 2.0 if self.delta is None else min(max(self.delta / scale, 1e-20), 1e30)

        def pull(centre: float) -> float:
            return weight @ np.clip(z - centre, -delta, delta)

        # The best constant lies within delta of a median.
        low, high = max(-2 * delta, z.min()), min(2 * delta, z.max())
        centre = optimize.brentq(pull, low, high) if pull(low) > 0 > pull(high) else 0.0
        outputs = np.array([location(centre, 1, z)]).T
        return {"shift": shift, "scale": scale, "outputs": outputs, "delta": delta}

    def parameter_terms(self, z: Array, *parameters: Array) -> Terms:
        xp, error = backend.of(z), parameters[0] - z
        delta = self.constant("delta", z) if self.is_fitted else self.delta or 1.0
        pull = xp.clip(error, -delta, delta)
        return Terms(
            loss=lambda: pull * (error - 0.5 * pull),
            gradient=lambda: [pull],
            curvature=lambda: [delta / xp.clip(xp.abs(error), delta)],
        )
