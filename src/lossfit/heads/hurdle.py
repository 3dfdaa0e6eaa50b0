"""Heads for amounts that are often zero: whether there is one, and how much it is."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Hurdle
from lossfit.heads import labels
from lossfit.heads.context import EXPOSURE
from lossfit.heads.gamma import Gamma
from lossfit.heads.linked import IDENTITY, Link, Output, Parametric, Pullback
from lossfit.heads.lognormal import LogNormal
from lossfit.heads.registry import register

CERTAIN = 30.0  # the logit of an event that every label, or none, shows


def chance_output(happened: np.ndarray, weight: np.ndarray) -> Output:
    with np.errstate(divide="ignore"):
        logit = np.log(weight[happened].sum()) - np.log(weight[~happened].sum())
    return Output(np.clip(logit, -CERTAIN, CERTAIN), 1, -1e6, 1e6)


class ZeroInflated(Parametric):
    """Outputs: the logit of y > 0, then those of the `amount` head, which sees positive rows."""

    support = labels.NON_NEGATIVE
    invariances: ClassVar = ("scale",)
    reads = EXPOSURE
    n_placing, exposed_output = 2, 1
    amount: ClassVar[Parametric]

    @property
    def output_links(self) -> Sequence[Link]:
        return (IDENTITY, *self.amount.links)

    @property
    def output_names(self) -> tuple[str, ...]:
        return ("logit", *self.amount.output_names)

    @property
    def directions(self) -> tuple[int, ...]:
        return self.amount.directions and (1, *self.amount.directions)

    def standard(self, *parameters: Array) -> Hurdle:
        return Hurdle(self.amount.standard(*parameters[1:]), logit=parameters[0], check=False)

    def exposed(self, inputs: list[Array], exposure: Array) -> tuple[list[Array], Pullback]:
        """Events arrive at a steady rate, so the chance of none is a power of the exposure. The
        amount takes up the rest of the mean's growth."""
        xp, (logit, amount, *shape) = backend.of(exposure), inputs
        events = exposure * xp.softplus(xp.clip(logit, -2 * CERTAIN))
        usual, chance = xp.sigmoid(xp.clip(logit, -2 * CERTAIN)), xp.one_minus_exp(events)
        growth = exposure * usual / chance  # of the amount; also the new logit's slope in the old

        def unexposed(derivatives: list[Array], order: int) -> list[Array]:
            across = 1 - usual - (1 - chance) * growth
            first = growth**order * derivatives[0] + across**order * derivatives[1]
            return [first, *derivatives[1:]]

        return [events + xp.log(chance), amount + xp.log(growth), *shape], unexposed

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        return self.amount.fit_units(y, weight)

    def tamed(self, z: Array) -> Array:
        return backend.of(z).sign(z) * self.amount.tamed(z)  # zero stays zero

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        positive = z > 0
        amounts = (z[positive], weight[positive]) if positive.any() else (np.ones(1), np.ones(1))
        return [chance_output(positive, weight), *self.amount.fit_outputs(*amounts)]


@register
class ZILN(ZeroInflated):
    """Zero-inflated log-normal (Wang, Liu and Miao, 2019). Outputs: logit, μ, raw σ."""

    name = "ziln"
    amount = LogNormal()


@register
class ZIGamma(ZeroInflated):
    """Zero-inflated gamma. Outputs: logit, log mean, log shape."""

    name = "zi_gamma"
    amount = Gamma()
