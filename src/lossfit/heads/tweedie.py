"""The Tweedie head."""

from typing import ClassVar

import numpy as np

from lossfit import backend
from lossfit.backend import Array, weighted
from lossfit.distributions import Terms
from lossfit.heads import labels
from lossfit.heads.base import require_range
from lossfit.heads.context import EXPOSURE
from lossfit.heads.linked import EXP, IDENTITY, Linked, Output, log_mean
from lossfit.heads.registry import register


@register
class Tweedie(Linked):
    """Half the Tweedie deviance, for a variance proportional to the mean to this `power`.

    A point head. Output: the log of the mean.
    """

    name = "tweedie"
    output_names = ("log_mean",)
    directions = (1,)
    support = labels.NON_NEGATIVE
    reads = EXPOSURE
    invariances: ClassVar = ("scale",)
    links: ClassVar = (IDENTITY._replace(unfitted=EXP.unfitted),)
    power: float = 1.5

    def __post_init__(self) -> None:
        require_range("power", self.power, 1.01, 1.99)
        self.settle(power=float(self.power))

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        return 0.0, weighted.mean(y, weight) or 1.0

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        return [log_mean(weighted.mean(z, weight), z)]

    def parameter_terms(self, z: Array, *parameters: Array) -> Terms:
        xp, fall, rise = backend.of(z), self.power - 1, 2 - self.power
        up, down = z * xp.exp(-fall * parameters[0]), xp.exp(rise * parameters[0])
        least = z**rise
        if (exposure := self.exposure(z)) is not None:
            # A sum over a longer time has more claims, not larger ones, and so is more precise.
            up, down, least = (exposure**fall * part for part in (up, down, least))
        return Terms(
            loss=lambda: up / fall + down / rise - least / (fall * rise),
            gradient=lambda: [down - up],
            # Unlike Fisher's, the exact curvature bounds the step that one large label can cause.
            curvature=lambda: [fall * up + rise * down],
        )

    def estimate(self, raw: Array) -> Array:
        return self.in_label_units(backend.of(raw).exp(self.parameters(raw)[0]))
