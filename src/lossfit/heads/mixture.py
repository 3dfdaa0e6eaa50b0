"""The mixture head, for labels with several peaks."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import special

from lossfit import backend, distributions
from lossfit.backend import Array, weighted
from lossfit.distributions import Distribution, Terms
from lossfit.heads import labels, registry
from lossfit.heads.base import Target, require_choice, require_range
from lossfit.heads.likelihood import summary
from lossfit.heads.linked import IDENTITY, Link, Output, Parametric

FAMILIES = ("normal", "laplace", "lognormal", "gamma", "von_mises")
TRIAL_STEPS, FINAL_STEPS = 6, 18  # of EM: for each start, and then for the better one
LOGIT_REACH = 30.0


@registry.register
class Mixture(Parametric):
    """`k` components of one `family`. Outputs: k logits, then each component's own outputs.

    `period` is for the von Mises family.
    """

    name = "mixture"
    k: int = 2
    family: str = "normal"
    period: float | None = None

    def __post_init__(self) -> None:
        require_range("k", self.k, 2, 32, whole=True)
        require_choice("family", self.family, FAMILIES)
        if self.period is not None and self.family != "von_mises":
            raise ValueError("period is for labels on a circle; set family='von_mises' too.")
        part = registry.get(self.family, **({} if self.period is None else {"period": self.period}))
        self.settle(_part=part, support=part.support, invariances=part.invariances)
        self.settle(period=part.period)

    @property
    def component(self) -> Parametric:
        """The unfitted head whose formulas each component borrows."""
        return self.__dict__["_part"]

    @property
    def output_links(self) -> Sequence[Link]:
        return [IDENTITY] * self.k + list(self.component.links) * self.k

    @property
    def shaping(self) -> tuple[bool, ...]:
        return (False,) * self.k + self.component.shaping * self.k

    @property
    def output_names(self) -> tuple[str, ...]:
        own = (f"{name}_{k}" for k in range(self.k) for name in self.component.output_names)
        return (*(f"logit_{k}" for k in range(self.k)), *own)

    @property
    def directions(self) -> tuple[int, ...]:
        # Any component may be the highest, so its weight has no direction.
        return self.component.directions and (0,) * self.k + self.component.directions * self.k

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        # On a line the units come from the bulk, so that a wild label only takes a component.
        if "shift" in self.invariances:
            return super().fit_units(y, weight)
        return self.component.fit_units(y, weight)

    def tamed(self, z: Array) -> Array:
        return self.component.tamed(z)

    def encode(self, y: Array, raw: Array) -> Target:
        return super().encode(y, raw) if self.period is None else self.component.encode(y, raw)

    def standard(self, *parameters: Array) -> Distribution:
        logits = backend.of(parameters[0]).stack(parameters[: self.k])
        parts = [self.component.standard(*own) for own in self._by_component(parameters)]
        return distributions.Mixture(parts, logits=logits, check=False)

    def chained(self, terms: Terms, *parameters: Array) -> Terms:
        def through(kind: str) -> list[Array]:
            whole = getattr(terms, kind)()
            found = list(whole[: self.k])
            for own, part in zip(*map(self._by_component, (parameters, whole)), strict=True):
                inner = Terms(terms.loss, part.copy, part.copy)
                found += getattr(self.component.chained(inner, *own), kind)()
            return found

        return Terms(terms.loss, lambda: through("gradient"), lambda: through("curvature"))

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        fit = _Start(self.component, self.k, z, weight)
        trials = [fit.improved(shares, TRIAL_STEPS) for shares in fit.first_guesses()]
        # Two starts often reach one optimum, and rounding must not choose between them.
        shares, _ = trials[int(trials[1][1] < trials[0][1] - 1e-3)]
        mass, outputs = fit.components(fit.improved(shares, FINAL_STEPS)[0])
        logits = [Output(math.log(m), 1, -LOGIT_REACH, LOGIT_REACH) for m in mass]
        return logits + [output for own in outputs for output in own]

    def placed_in(self, residuals: np.ndarray, weight: np.ndarray) -> tuple[Self, np.ndarray]:
        """This fitted head, in the same units and bounds, centred on what a trend leaves of its
        labels; and the step in its raw outputs that moves every component up by 1."""
        shift, scale, table = (self.constants[name] for name in ("shift", "scale", "outputs"))
        outputs = self.fit_outputs(self.tamed((residuals - shift) / scale), weight)
        table = np.vstack([np.transpose(outputs)[:2], table[2:]])
        placed = self.with_constants({**self.constants, "outputs": table})
        return placed, np.array(self.directions) / (scale * table[1])

    def _by_component(self, values: Sequence[Any]) -> list[list[Any]]:
        """What follows the logits, split evenly among the components."""
        size = len(values) // self.k - 1
        return [list(values[start : start + size]) for start in range(self.k, len(values), size)]


class _Start:
    """EM on a summary of the labels. `shares` has each component's share of each point."""

    def __init__(self, component: Parametric, k: int, z: np.ndarray, weight: np.ndarray) -> None:
        self.component, self.k, self.rows = component, k, len(z)
        self.logarithmic, period = component.support is labels.POSITIVE, component.period
        points, self.mass = summary(z if period is None else z % period, weight)
        if period is not None:  # cut the circle open at its widest gap
            first = int(np.diff(points, prepend=points[-1] - period).argmax())
            points = np.append(points[first:], points[:first] + period)
            self.mass = np.roll(self.mass, -first)
        self.points, self.place = points, np.log(points) if self.logarithmic else points
        centre, spread = weighted.centre_and_spread(self.place, self.mass)
        if len(points) == 1:
            spread = 0.01 * (period or 1)
        # A far label's component stays wide enough for single precision to place it.
        self.spread = np.maximum(spread, 1e-3 * np.abs(self.place - centre))

    def first_guesses(self) -> list[np.ndarray]:
        """The points split into runs of equal mass, and into runs of equal width."""
        rank = np.cumsum(self.mass) - self.mass / 2
        low, high = weighted.quantile(self.place, self.mass, np.array([0.005, 0.995]))
        across = (self.place - low) / (high - low) if high > low else rank
        runs = [np.clip(np.floor(self.k * x + 1e-6), 0, self.k - 1) for x in (rank, across)]
        return [np.equal.outer(np.arange(self.k), run).astype(float) for run in runs]

    def improved(self, shares: np.ndarray, steps: int) -> tuple[np.ndarray, float]:
        """The shares after these steps, and the mean loss."""
        for _ in range(steps):
            mass, outputs = self.components(shares)
            inputs = np.array([[output.centre for output in own] for own in outputs]).T
            pairs = zip(self.component.links, inputs, strict=True)
            parameters = [link.value(backend.of(x), x[:, None]) for link, x in pairs]
            loss = self.component.standard(*parameters).terms(self.points).loss()
            joint = np.log(mass)[:, None] - loss
            shares = special.softmax(joint, axis=0)
        return shares, -self.mass @ special.logsumexp(joint, axis=0)

    def components(self, shares: np.ndarray) -> tuple[np.ndarray, list[list[Output]]]:
        """Each component's weight and outputs."""
        held = np.maximum(shares, 1e-30) * self.mass
        mass = np.maximum(held.sum(axis=1), 0.1 / self.rows)
        outputs = []
        for index in range(self.k):
            # Blurring acts as a prior worth a row, so no component collapses onto one value.
            # Each blurs differently, so components on the same value do not coincide.
            blur = (0.2 + 0.2 * index / self.k) / (self.k * math.sqrt(1 + self.rows * mass[index]))
            place = np.append(self.place - blur * self.spread, self.place + blur * self.spread)
            points = np.exp(place) if self.logarithmic else place
            outputs.append(self.component.fit_outputs(points, np.tile(held[index], 2)))
        return mass / mass.sum(), outputs
