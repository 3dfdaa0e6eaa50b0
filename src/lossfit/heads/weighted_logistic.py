"""Weighted logistic regression, whose odds estimate watch time."""

import math
import warnings
from typing import ClassVar

import numpy as np

from lossfit import backend
from lossfit.backend import Array, weighted
from lossfit.distributions import Terms
from lossfit.heads import labels
from lossfit.heads.base import require_choice
from lossfit.heads.linked import IDENTITY, Linked, Output, log_mean
from lossfit.heads.registry import register

NOTABLE_BIAS = 1.05


@register
class WeightedLogistic(Linked):
    """A label T counts as T positives and one negative; the prediction exp(logit) is unbiased.

    With `variant="youtube"` only zero labels are negatives (Covington et al., 2016), and the
    prediction estimates E[T] / P(T = 0).
    """

    name = "weighted_logistic"
    output_names = ("logit",)
    directions = (1,)
    support = labels.NON_NEGATIVE
    invariances: ClassVar = ("scale",)
    links: ClassVar = (IDENTITY._replace(unfitted=Output(0, 1, -math.inf, 80)),)
    variant: str = "unbiased"

    def __post_init__(self) -> None:
        require_choice("variant", self.variant, ("unbiased", "youtube"))

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        return 0.0, weighted.mean(y, weight) or 1.0

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        negatives = weighted.mean(z == 0, weight) if self.variant == "youtube" else 1.0
        if negatives == 0:
            raise ValueError(
                "variant='youtube' needs zero labels as its negatives, and there are none. "
                "Use the default variant, which is unbiased."
            )
        if 1 / negatives > NOTABLE_BIAS:
            warnings.warn(
                f"variant='youtube' estimates E[y] / P(y = 0). Only {negatives:.1%} of these "
                f"labels are zero, so predictions will be {1 / negatives:.3g} times too high "
                "overall, and more where zeros are rarer. The default variant is unbiased.",
                stacklevel=4,
            )
        return [log_mean(weighted.mean(z, weight) / negatives, z / negatives)]

    def parameter_terms(self, z: Array, *parameters: Array) -> Terms:
        xp, logit = backend.of(z), parameters[0]
        negatives = xp.like(z == 0, z) if self.variant == "youtube" else 1
        positive, negative = xp.sigmoid(logit), xp.sigmoid(-logit)
        return Terms(
            loss=lambda: z * xp.softplus(-logit) + negatives * xp.softplus(logit),
            gradient=lambda: [negatives * positive - z * negative],
            curvature=lambda: [(z + negatives) * positive * negative],
        )

    def estimate(self, raw: Array) -> Array:
        return self.in_label_units(backend.of(raw).exp(self.parameters(raw)[0]))
