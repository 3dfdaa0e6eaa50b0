"""Heads whose every raw output passes through a link to become one parameter."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import optimize

from lossfit import backend
from lossfit.backend import Array, weighted
from lossfit.distributions import Distribution, Terms
from lossfit.heads import labels
from lossfit.heads.base import Constants, Head, Target
from lossfit.heads.context import CENSORED, EXPOSURE, taken


class Output(NamedTuple):
    """A raw output r enters its link as centre + unit × r, which levels off smoothly within 1
    of `low` and `high`. Between them it is untouched."""

    centre: float
    unit: float
    low: float
    high: float


class Link(NamedTuple):
    value: Callable[[Any, Array], Array]  # (xp, x)
    slope: Callable[[Any, Array, Array], Array] | None  # (xp, x, value); None is 1
    unfitted: Output  # bounded only so that nothing overflows


IDENTITY = Link(lambda xp, x: x, None, Output(0, 1, -math.inf, math.inf))
EXP = Link(lambda xp, x: xp.exp(x), lambda xp, x, value: value, Output(0, 1, -16, 16))
SOFTPLUS = Link(
    lambda xp, x: xp.softplus(x), lambda xp, x, value: xp.sigmoid(x), Output(0, 1, -8, math.inf)
)
SIGMOID = Link(
    lambda xp, x: xp.sigmoid(x), lambda xp, x, value: value * (1 - value), Output(0, 1, -14, 14)
)

NARROWEST = 1e-4  # how far a scale may shrink, beside the labels' spread
LOWEST_LOG_MEAN = -28.0  # curvatures divide by the square of a mean, in single precision
CENTRING_ROWS = {True: 20_000, False: 500_000}  # by whether any are censored, which costs more

# Takes derivatives in the links' inputs after exposure, and their order, to those before it.
Pullback = Callable[[list[Array], int], list[Array]]


def levelled(x: Array, low: Array, high: Array) -> tuple[Array, Array | None]:
    """`x` held within 1 of its bounds, and the slope of that map (None where it is all 1)."""
    xp = backend.of(x)
    if xp.surely_within(x, low, high):
        return x, None
    core = xp.clip(x, low, high)
    excess = xp.clip(x - core, -1e9, 1e9)
    damping = 1 / xp.sqrt(1 + excess * excess)
    return core + excess * damping, damping * damping * damping


def location(centre: float, unit: float, z: np.ndarray) -> Output:
    """An output for a place among the labels: it may go as far again beyond their range."""
    room = max(np.ptp(z), unit)
    return Output(centre, unit, z.min() - room, z.max() + room)


def log_scale(scale: float, z: np.ndarray) -> Output:
    """An output for a width: from a sliver of the labels' spread to their whole range."""
    centre = math.log(max(scale, NARROWEST))
    return Output(centre, 1, math.log(NARROWEST), max(centre, math.log(max(np.ptp(z), 1))) + 1)


def log_mean(mean: float, z: np.ndarray, unit: float = 1) -> Output:
    """An output for the mean of non-negative labels: it stays within reach of the largest."""
    centre, high = (math.log(max(x, math.exp(LOWEST_LOG_MEAN))) for x in (mean, z.max()))
    smallest = math.log(z[z > 0].min()) if mean else centre
    return Output(centre, unit, max(min(centre - 9, smallest), LOWEST_LOG_MEAN), high)


def mean_and_std(y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Units for heads that square their errors. The scale is positive."""
    if y.min() == y.max():
        return weighted.centre_and_spread(y, weight)
    return weighted.mean(y, weight), weighted.std(y, weight)


class Linked(Head):
    """Standardises labels as its invariances allow, and centres and bounds each raw output."""

    links: ClassVar[Sequence[Link]] = (IDENTITY,)
    # In a head that reads the exposure, the output that is the log of a factor on the mean.
    exposed_output: ClassVar[int] = 0

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        """Each output, centred on the best constant for the standardised labels `z`."""
        raise NotImplementedError

    def parameter_terms(self, z: Array, *parameters: Array) -> Terms:
        """The loss, with a list of gradients and of curvatures: one for each parameter."""
        raise NotImplementedError

    def fit_units(self, y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
        """The shift and scale that standardise the labels."""
        if "shift" in self.invariances:
            return weighted.centre_and_spread(y, weight)
        if "scale" in self.invariances and y.any():
            return 0.0, weighted.median(y[y > 0], weight[y > 0])
        return 0.0, 1.0

    def tamed(self, z: Array) -> Array:
        """Standardised labels, less any extremes that single precision could not bear."""
        return z

    def exposed(self, inputs: list[Array], exposure: Array) -> tuple[list[Array], Pullback | None]:
        """The links' inputs at this multiple of the usual exposure. The mean is in proportion."""
        moved = list(inputs)
        moved[self.exposed_output] = inputs[self.exposed_output] + backend.of(exposure).log(
            exposure
        )
        return moved, None

    @property
    def needs_context(self) -> bool:
        return EXPOSURE in self.constants

    @property
    def output_links(self) -> Sequence[Link]:
        return self.links

    @property
    def n_outputs(self) -> int:
        return len(self.output_links)

    def fit_constants(self, y: np.ndarray, weight: np.ndarray) -> Constants:
        shift, scale = self.fit_units(y, weight)
        z = self.tamed((y - shift) / scale)
        outputs = np.array(self.fit_outputs(z, weight), dtype=float)
        constants = {"shift": shift, "scale": scale, "outputs": outputs.T}
        if EXPOSURE in self.context:
            constants[EXPOSURE] = usual = weighted.mean(self.context[EXPOSURE], weight)
            exposure = self.context[EXPOSURE] / usual
            # The bounds were those of the labels, and must now hold their rates.
            reach = (z / exposure).max() / z.max() if z.any() else 1
            outputs[self.exposed_output, 2:] += np.log([1 / exposure.max(), max(reach, 1)])
        return constants

    def recentred(self, y: np.ndarray, weight: np.ndarray) -> Self:
        few = slice(None, None, -(-len(y) // CENTRING_ROWS[CENSORED in self.context]))
        share = weight[few] / weight[few].sum()
        table = self.constants["outputs"].copy()
        table[0] = self.carrying(taken(self.context, few)).best_centres(y[few], share, 1e-11)
        return self.with_constants({**self.constants, "outputs": table})

    def best_centres(self, y: np.ndarray, share: np.ndarray, tolerance: float) -> np.ndarray:
        """Each output's centre, moved within its bounds to where the loss is least."""
        centre, unit, low, high = self.constants["outputs"]

        def loss_and_gradient(constant: np.ndarray) -> tuple[float, np.ndarray]:
            terms = self.observed(np.tile(constant, (len(y), 1)), y)
            return share @ terms.loss(), share @ terms.gradient()

        best = optimize.minimize(
            loss_and_gradient,
            np.zeros(len(centre)),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds((low - centre) / unit, (high - centre) / unit),
            options={"maxfun": 100, "ftol": tolerance, "gtol": 1e-8},
        )
        return centre + unit * best.x

    def encode(self, y: Array, raw: Array) -> Target:
        if self.is_fitted:  # in the labels' own precision, which may exceed that of `raw`
            bytes_each = backend.of(raw).bytes_each
            y = y if bytes_each(y) >= bytes_each(raw) else backend.like(y, raw)
            y = self.tamed((y - self.constant("shift", y)) / self.constant("scale", y))
        return (backend.like(y, raw),)

    def in_label_units(self, z: Array) -> Array:
        return self.constant("shift", z) + self.constant("scale", z) * z if self.is_fitted else z

    def estimate(self, raw: Array) -> Array:
        if self.has_distribution:
            return super().estimate(raw)
        return self.in_label_units(self.parameters(raw)[0])

    def parameters(self, raw: Array) -> list[Array]:
        return self._linked(raw)[0]

    def terms(self, raw: Array, target: Target) -> Terms:
        xp = backend.of(raw)
        parameters, in_raw = self._linked(raw)
        inner = self.parameter_terms(target[0], *parameters)
        return Terms(
            loss=inner.loss,
            gradient=lambda: xp.stack(in_raw(inner.gradient(), 1)),
            curvature=lambda: xp.stack(in_raw(inner.curvature(), 2)),
        )

    def exposure(self, raw: Array) -> Array | None:
        """The rows' exposure, as a multiple of the usual one."""
        if EXPOSURE not in self.context:
            return None
        if self.is_fitted and EXPOSURE not in self.constants:
            raise ValueError(
                f"This {self.name} head was fitted with no exposure. Give it to `fitted` too, as "
                "context={'exposure': ...}."
            )
        exposure = backend.like(self.context[EXPOSURE], raw)
        return exposure / self.constant(EXPOSURE, raw) if self.is_fitted else exposure

    def _linked(self, raw: Array) -> tuple[list[Array], Pullback]:
        """The parameters, and a function that takes derivatives in them to those in `raw`."""
        xp, links = backend.of(raw), self.output_links
        if self.is_fitted:
            table = self.constant("outputs", raw)
        else:
            table = xp.like([[link.unfitted[row] for link in links] for row in range(4)], raw)
        centre, unit, low, high = table[0], table[1], table[2], table[3]
        bounded, damping = levelled(centre + unit * xp.by_column(raw), low, high)
        inputs, unexposed = xp.columns(bounded), None
        if (exposure := self.exposure(raw)) is not None:
            inputs, unexposed = self.exposed(inputs, exposure)
        values = [link.value(xp, x) for link, x in zip(links, inputs, strict=True)]
        slopes: list[list[Array]] = []

        def in_raw(derivatives: list[Array], order: int) -> list[Array]:
            if not slopes:
                each = zip(links, inputs, values, strict=True)
                slopes.append([link.slope and link.slope(xp, x, value) for link, x, value in each])
                slopes.append(xp.columns(unit if damping is None else unit * damping))
                if unexposed is None:  # one product serves both orders
                    slopes[:] = [[None] * len(links), _chained(slopes[1], slopes[0], 1)]
            found = _chained(derivatives, slopes[0], order)
            return _chained(unexposed(found, order) if unexposed else found, slopes[1], order)

        return values, in_raw


def _chained(derivatives: list[Array], slopes: list[Array | None], order: int) -> list[Array]:
    pairs = zip(derivatives, slopes, strict=True)
    return [d if s is None else d * s if order == 1 else d * s * s for d, s in pairs]


class Parametric(Linked):
    """Maximum likelihood for a family of distributions, whose formulas it borrows."""

    n_placing: ClassVar[int] = 1  # the leading outputs that place it; the others shape it

    @property
    def shaping(self) -> tuple[bool, ...]:
        return tuple(output >= self.n_placing for output in range(self.n_outputs))

    def standard(self, *parameters: Array) -> Distribution:
        """The distribution of standardised labels."""
        raise NotImplementedError

    def chained(self, terms: Terms, *parameters: Array) -> Terms:
        """The distribution's derivatives as derivatives in `parameters`, where the two differ."""
        return terms

    def parameter_terms(self, z: Array, *parameters: Array) -> Terms:
        return self.chained(self.standard(*parameters).terms(z), *parameters)

    def log_at_least(self, raw: Array, y: Array) -> Array:
        return self.standard(*self.parameters(raw))._log_at_least(self.encode(y, raw)[0])

    def make_distribution(self, raw: Array) -> Distribution:
        standard = self.standard(*self.parameters(raw))
        if not (self.is_fitted and self.invariances):
            return standard
        return standard.rescaled(self.constant("scale", raw), self.constant("shift", raw))


class Positive(Parametric):
    """A family of positive amounts."""

    support = labels.POSITIVE
    reads = EXPOSURE
    invariances: ClassVar = ("scale",)

    def tamed(self, z: Array) -> Array:
        return backend.of(z).clip(z, 1e-30, 1e30)
