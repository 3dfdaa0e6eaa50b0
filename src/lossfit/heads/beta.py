"""The beta head, for shares that may be exactly 0 or 1."""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from lossfit import backend, distributions
from lossfit.backend import Array, weighted
from lossfit.distributions import Distribution, Hurdle
from lossfit.heads import labels
from lossfit.heads.hurdle import chance_output
from lossfit.heads.likelihood import recentred
from lossfit.heads.linked import (
    EXP,
    IDENTITY,
    LOWEST_LOG_MEAN,
    NARROWEST,
    SIGMOID,
    Output,
    Parametric,
)
from lossfit.heads.registry import register

LAST_BELOW_ONE = 1 - 2.0**-24  # in single precision


class _Between(Parametric):
    """Shares strictly between 0 and 1."""

    links: ClassVar = (SIGMOID, EXP)

    def standard(self, *parameters: Array) -> Distribution:
        return distributions.Beta(*parameters, check=False)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        mean, widest = weighted.mean(z, weight), SIGMOID.unfitted
        low = max(min(special.logit(z.min()), widest.low), LOWEST_LOG_MEAN)
        centre = float(np.clip(special.logit(mean), low, widest.high))
        # Around a small mean, a given relative spread takes a larger concentration.
        sharpest = min(-2 * math.log(NARROWEST) - min(centre, 0), 25)
        moments = mean * (1 - mean) / max(weighted.std(z, weight) ** 2, 1e-100)
        start = [
            Output(centre, 1, low, widest.high),
            Output(min(math.log(moments), sharpest), 1, -3, sharpest),
        ]
        return recentred(self, start, z, weight)


@register
class Beta(Parametric):
    """Outputs: the logit of y > 0; the logit of y < 1 given that; then, for the labels between,
    the logit of their mean and the log of their concentration."""

    name = "beta"
    output_names = ("logit_above_zero", "logit_below_one", "logit_mean", "log_concentration")
    directions = (1, -1, 1, 0)
    support = labels.SHARE
    links: ClassVar = (IDENTITY, IDENTITY, *_Between.links)
    n_placing = 3
    between: ClassVar[Parametric] = _Between()

    def standard(self, *parameters: Array) -> Distribution:
        above_zero, below_one, *shape = parameters
        positive = Hurdle(self.between.standard(*shape), logit=below_one, at=1.0, check=False)
        return Hurdle(positive, logit=above_zero, check=False)

    def tamed(self, z: Array) -> Array:
        xp = backend.of(z)  # rounding must not turn a share into an atom
        return xp.where((z > 0) & (z < 1), xp.clip(z, 1e-30, LAST_BELOW_ONE), z)

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        if not z.any():
            return [chance_output(z > 0, weight), *self.fit_outputs(z + 0.5, weight)[1:]]
        positive, inside = z > 0, (z > 0) & (z < 1)
        shares = (z[inside], weight[inside]) if inside.any() else (np.full(1, 0.5), np.ones(1))
        return [
            chance_output(positive, weight),
            chance_output(inside[positive], weight[positive]),
            *self.between.fit_outputs(*shares),
        ]
