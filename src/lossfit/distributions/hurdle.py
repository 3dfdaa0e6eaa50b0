"""An atom beside another distribution."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import chunks, peaks, roots
from lossfit.distributions.base import LOGIT, Distribution, Domain, Terms, Unimodal, require
from lossfit.distributions.normal import Normal

_CHANCE = Domain("between 0 and 1", lambda x: (x >= 0) & (x <= 1))


class Hurdle(Distribution):
    """Exactly `at` (zero) with chance `prob_zero`, and otherwise a draw from `amount`.

    Instead of `prob_zero`, give `logit`: the log-odds of a draw from `amount`.
    """

    _is_composite = True

    def __init__(
        self,
        amount: Distribution,
        prob_zero: Array = None,
        *,
        logit: Array = None,
        at: float = 0.0,
        check: bool = True,
    ) -> None:
        if check:
            if (prob_zero is None) == (logit is None):
                raise TypeError("Give Hurdle either prob_zero or logit.")
            given, _ = chunks.aligned(prob_zero if logit is None else logit, amount._template())
            if logit is None:
                require("prob_zero", given, _CHANCE)
                with np.errstate(divide="ignore"):
                    given = backend.of(given).log(1 - given) - backend.of(given).log(given)
            require("logit", given, LOGIT)
            if amount._whole or hasattr(amount, "period"):
                raise ValueError("Hurdle takes a continuous amount, not counts or angles.")
            if at in amount._fixed_atoms():
                raise ValueError(f"The amount already has an atom at {at}; use a Mixture.")
            logit = given
            amount = amount._broadcast(tuple(logit.shape))._map(lambda x: backend.like(x, logit))
        self.amount, self.logit, self.at = amount, logit, float(at)
        self._width, self._ripple = amount._width, amount._ripple
        self._mode_width = 1 if isinstance(amount, Unimodal) else peaks.CELLS

    @property
    def params(self) -> dict[str, Any]:
        name = {0.0: "prob_zero", 1.0: "prob_one"}.get(self.at, "prob_atom")
        return {name: self._stays(), **self.amount.params}

    def terms(self, y: Array) -> Terms:
        xp = backend.of(y)
        crossed = xp.like(y != self.at, y)
        # A safe label keeps NaN out of the unused branch, and out of its gradient.
        amount = self.amount.terms(y + (1 - crossed) * (self._interior - self.at))

        def curvature() -> list[Array]:
            small = xp.sigmoid(-xp.abs(self.logit))
            return [small * (1 - small), *(crossed * part for part in amount.curvature())]

        return Terms(
            loss=lambda: xp.softplus((1 - 2 * crossed) * self.logit) + crossed * amount.loss(),
            gradient=lambda: [
                self._crosses() - crossed,
                *(crossed * part for part in amount.gradient()),
            ],
            curvature=curvature,
        )

    def rescaled(self, scale: Array, shift: Array) -> Hurdle:
        amount = self.amount.rescaled(scale, shift)
        return Hurdle(amount, logit=self.logit, at=self.at, check=False)

    def _crosses(self) -> Array:
        return backend.of(self.logit).sigmoid(self.logit)

    def _stays(self) -> Array:
        return backend.of(self.logit).sigmoid(-self.logit)

    def _blend(self, at_atom: Array, of_amount: Array) -> Array:
        return self._stays() * at_atom + self._crosses() * of_amount

    def _is_atom(self, y: Array) -> Array:
        return (y == self.at) | self.amount._is_atom(y)

    def _fixed_atoms(self) -> np.ndarray:
        return np.union1d(self.amount._fixed_atoms(), [self.at])

    def _mass(self, y: np.ndarray) -> np.ndarray:
        return self._blend(y == self.at, self.amount._mass(y))

    def _height(self, y: np.ndarray) -> np.ndarray:
        return self._crosses() * self.amount._height(y)

    def _log_prob(self, y: Array) -> Array:
        xp = backend.of(y)
        beyond = self.amount._log_prob(y) - xp.softplus(-self.logit)
        return xp.where(y == self.at, -xp.softplus(self.logit), beyond)

    def _mean(self) -> Array:
        return self._blend(self.at, self.amount._mean())

    def _variance(self) -> np.ndarray:
        between = self._stays() * (self.amount._mean() - self.at) ** 2
        return self._crosses() * (self.amount._variance() + between)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return np.minimum(self._blend(y >= self.at, self.amount._cdf(y)), 1)

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return np.minimum(self._blend(y < self.at, self.amount._sf(y)), 1)

    def _log_at_least(self, y: Array) -> Array:
        xp, amount = backend.of(y), self.amount._log_at_least(y)
        drawn = amount - xp.softplus(-self.logit)
        either = xp.logsumexp(xp.stack([drawn, -xp.softplus(self.logit)]))
        return xp.where(y <= self.at, xp.where(amount == 0, 0.0, either), drawn)

    def _curve(self) -> roots.Curve:
        crosses, stays, amount = self._crosses(), self._stays(), self.amount._curve()

        def curve(y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            share, (cdf, density) = crosses[rows], amount(y, rows)
            return share * cdf + stays[rows] * (y >= self.at), share * density

        return curve

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        return self._invert(level, lambda amount, inner: amount._quantile(inner))

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        return self._invert(level, lambda amount, inner: amount._rough_quantile(inner))

    def _invert(
        self, level: np.ndarray, quantile: Callable[[Distribution, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        crosses, stays = self._crosses(), self._stays()
        below = crosses * self.amount._cdf(np.full(len(self), self.at))
        inner = np.where(level < below, level, level - stays) / crosses
        inner = np.where(level == 1, 1.0, inner)
        drawn = (level < below) | (level * (1 - roots.ROUNDING) > below + stays)
        drawn |= ((level == 1) & (below < crosses)) | (stays == 0)
        if not backend.is_numpy(drawn):  # a graph cannot leave rows out
            return np.where(drawn, quantile(self.amount, np.clip(inner, 0, 1)), self.at)
        # The amount's quantile can be costly, so it is taken only where it is the answer.
        found = np.full(drawn.shape, self.at, dtype=float)
        rows = np.nonzero(drawn)[-1]
        found[drawn] = quantile(self.amount[rows], np.clip(inner[drawn], 0, 1))
        return found

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        atom = np.full((1, len(self)), self.at)
        at_atom = np.broadcast_to(function(atom), atom.shape)[0]
        return self._blend(at_atom, self.amount._expect(function, nodes))

    def _distance(self, y: np.ndarray) -> np.ndarray:
        return self._blend(np.abs(y - self.at), self.amount._distance(y))

    def _spread(self) -> np.ndarray:
        across = self.amount._distance(np.full(len(self), self.at))
        return self._crosses() * self._blend(2 * across, self.amount._spread())

    def _distance_to(self, other: Distribution) -> np.ndarray:
        atom = np.full(len(self), self.at)
        return self._blend(other._distance(atom), distance_between(self.amount, other))

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        crossed = rng.random((size, len(self))) < self._crosses()
        return np.where(crossed, self.amount._sample(rng, size), self.at)

    def _modes(self, min_mass: float) -> np.ndarray:
        if not isinstance(self.amount, Unimodal):
            return super()._modes(min_mass)
        top, (first, third) = self.amount._mode(), self.amount._quantile(np.array([[0.25], [0.75]]))
        reach = peaks.WINDOW * (third - first)
        near_top = self._crosses() * (self.amount._cdf(top + reach) - self.amount._cdf(top - reach))
        atom_leads = self._stays() >= near_top
        found = np.where([atom_leads, ~atom_leads], self.at, top)
        second: Array = np.where(atom_leads, self._crosses(), self._stays())
        has_two = (second >= min_mass) & (second > 0) & (top != self.at)
        found[1, ~has_two] = np.nan
        return found if has_two.any() else found[:1]

    def _grid(self) -> np.ndarray | None:
        return self.amount._grid()

    def _template(self) -> Array:
        return self.logit

    def _map(self, function: Callable[[Array], Array]) -> Self:
        mapped = self._copy()
        mapped.logit, mapped.amount = function(self.logit), self.amount._map(function)
        return mapped


def distance_between(first: Distribution, second: Distribution) -> np.ndarray:
    """E|X − Y|, with the quadrature run over whichever of the two is narrower in each row."""
    if second._is_composite:
        return second._distance_to(first)
    if first._is_composite or (isinstance(first, Normal) and isinstance(second, Normal)):
        return first._distance_to(second)
    narrower = first._coarseness * first._spread() <= second._coarseness * second._spread()
    distance = np.full(len(first), math.nan)
    for rows, inner, outer in [(narrower, first, second), (~narrower, second, first)]:
        if rows.all():
            return inner._distance_to(outer)
        if rows.any():
            distance[rows] = inner[rows]._distance_to(outer[rows])
    return distance
