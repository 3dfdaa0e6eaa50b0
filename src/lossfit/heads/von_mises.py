"""The von Mises head, for labels on a circle."""

import math
from typing import ClassVar

import numpy as np
from scipy import optimize, special

from lossfit import backend, distributions
from lossfit.backend import Array, weighted
from lossfit.distributions import Distribution, Terms
from lossfit.heads.base import Target, require_range
from lossfit.heads.linked import EXP, IDENTITY, NARROWEST, Output, Parametric
from lossfit.heads.registry import register

COORDINATE = Output(0, 1, -30, 30)
LOG_GAIN = Output(0, 1, -1, -2 * math.log(NARROWEST))
SHORTEST = 1e-6  # a vector of no length has no direction


@register
class VonMises(Parametric):
    """Outputs: a vector's two coordinates, and the log of a gain.

    The vector points at the mean direction, and its length times the gain is the concentration.
    The loss is convex in the vector, so the circle has no seam, and the zero vector is the uniform
    distribution. The gain lets the concentration grow large while the vector stays near length 1.
    """

    name = "von_mises"
    output_names = ("cos", "sin", "log_gain")
    links: ClassVar = (*[IDENTITY._replace(unfitted=COORDINATE)] * 2, EXP)
    n_placing = 2
    period: float = 360.0

    def __post_init__(self) -> None:
        require_range("period", self.period, 1e-9, 1e15)
        self.settle(period=float(self.period))

    def encode(self, y: Array, raw: Array) -> Target:
        return super().encode(y % self.period, raw)  # before any rounding to single precision

    def standard(self, *parameters: Array) -> Distribution:
        xp, (along, across, length) = backend.of(parameters[0]), _vector(*parameters[:2])
        direction = xp.atan2(across, along) * (self.period / math.tau) % self.period
        concentration = length * parameters[2]
        return distributions.VonMises(direction, concentration, period=self.period, check=False)

    def chained(self, terms: Terms, *parameters: Array) -> Terms:
        (along, across, length), gain = _vector(*parameters[:2]), parameters[2]
        turn = (self.period / math.tau) / length  # the direction's change for a step sideways

        def gradient() -> list[Array]:
            in_direction, in_concentration = terms.gradient()
            sideways, outwards = in_direction * turn / length, in_concentration * gain / length
            return [
                outwards * along - sideways * across,
                outwards * across + sideways * along,
                in_concentration * length,
            ]

        def curvature() -> list[Array]:
            # The sideways curvature bounds the outward one, and serves both coordinates so that no
            # direction is special. The gain's is kept near ½ even where it has no effect.
            in_direction, in_concentration = terms.curvature()
            sideways = in_direction * turn * turn
            return [sideways, sideways, in_concentration * (length * length + 1 / (gain * gain))]

        return Terms(terms.loss, gradient, curvature)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        angle = z % self.period * (math.tau / self.period)
        mean = complex(weighted.mean(np.cos(angle), weight), weighted.mean(np.sin(angle), weight))
        concentration = _concentration(min(abs(mean), 1 - NARROWEST**2 / 2))
        gain = max(concentration, 1)
        vector = mean * concentration / (gain * (abs(mean) or 1))
        return [
            COORDINATE._replace(centre=vector.real),
            COORDINATE._replace(centre=vector.imag),
            LOG_GAIN._replace(centre=min(math.log(gain), LOG_GAIN.high)),
        ]


def _vector(along: Array, across: Array) -> tuple[Array, Array, Array]:
    """The coordinates, moved off the origin, and the length."""
    xp = backend.of(along)
    along = along + 2 * SHORTEST * xp.like(xp.abs(along) + xp.abs(across) < SHORTEST, along)
    return along, across, xp.sqrt(along * along + across * across)


def _concentration(resultant: float) -> float:
    """The concentration whose mean resultant length, I₁(κ) / I₀(κ), is this."""
    highest = 2 / (1 - resultant)
    return optimize.brentq(lambda k: special.i1e(k) / special.i0e(k) - resultant, 0, highest)
