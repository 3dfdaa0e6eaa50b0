"""Heads for a location and a scale, with light, medium and heavy tails."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from lossfit import backend, distributions
from lossfit.backend import Array, weighted
from lossfit.distributions import Distribution
from lossfit.heads.likelihood import recentred
from lossfit.heads.linked import (
    EXP,
    IDENTITY,
    NARROWEST,
    Link,
    Output,
    Parametric,
    location,
    log_scale,
    mean_and_std,
)
from lossfit.heads.registry import register

FARTHEST = 1e7  # in spreads; the square of more, over a narrow scale, overflows single precision

# More than 2 degrees of freedom keep the mean and the variance finite.
DEGREES = Link(lambda xp, x: 2 + xp.exp(x), lambda xp, x, value: xp.exp(x), Output(0, 1, -3, 6))


class Symmetric(Parametric):
    invariances: ClassVar = ("scale", "shift")
    links: ClassVar[Sequence[Link]] = (IDENTITY, EXP)

    def tamed(self, z: Array) -> Array:
        return backend.of(z).clip(z, -FARTHEST, FARTHEST)


def _location_and_scale(centre: float, scale: float, z: np.ndarray) -> list[Output]:
    return [location(centre, max(scale, NARROWEST), z), log_scale(scale, z)]


@register
class Normal(Symmetric):
    """Outputs: the mean, and the log of the standard deviation."""

    name = "normal"
    output_names = ("mean", "log_std")
    directions = (1, 0)

    def standard(self, *parameters: Array) -> Distribution:
        return distributions.Normal(*parameters, check=False)

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        return mean_and_std(y, weight)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        return _location_and_scale(weighted.mean(z, weight), weighted.std(z, weight), z)


@register
class Laplace(Symmetric):
    """Outputs: the median, and the log of the mean distance from it."""

    name = "laplace"
    output_names = ("median", "log_scale")
    directions = (1, 0)

    def standard(self, *parameters: Array) -> Distribution:
        return distributions.Laplace(*parameters, check=False)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        median = weighted.median(z, weight)
        return _location_and_scale(median, weighted.mean(np.abs(z - median), weight), z)


@register
class StudentT(Symmetric):
    """Outputs: the location, the log of the scale, and log(degrees of freedom − 2)."""

    name = "student_t"
    output_names = ("location", "log_scale", "log_degrees")
    directions = (1, 0, 0)
    links: ClassVar = (IDENTITY, EXP, DEGREES)

    def standard(self, *parameters: Array) -> Distribution:
        return distributions.StudentT(*parameters, check=False)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        degrees = DEGREES.unfitted._replace(centre=math.log(4))
        return recentred(self, [*_location_and_scale(0, 1, z), degrees], z, weight)
