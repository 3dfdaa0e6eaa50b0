"""A weighted mixture of distributions of any kinds."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import peaks, roots
from lossfit.distributions.base import Distribution, Domain, Terms, require, require_shares
from lossfit.distributions.binned import Binned, merge_alike
from lossfit.distributions.circular import Circular
from lossfit.distributions.hurdle import distance_between
from lossfit.distributions.profile import SMOOTH

_LOG_WEIGHT = Domain("finite or −inf", lambda x: x < math.inf)
_LEAST_SHARE = 1e-6  # keeps a step size for a component that explains none of a label


class Mixture(Distribution):
    """A draw from one of `components`, chosen with chances `weights`: (k,) or (rows, k).

    Instead of `weights`, give their `logits`. With neither, the components count equally.
    """

    _is_composite = True

    def __new__(cls, components: Sequence[Distribution] = (), *_: Any, **__: Any) -> Mixture:
        on_circle = isinstance(components, Sequence) and any(
            isinstance(part, Circular) for part in components
        )
        return object.__new__(CircularMixture if on_circle else cls)

    def __init__(
        self,
        components: Sequence[Distribution],
        weights: Array = None,
        *,
        logits: Array = None,
        check: bool = True,
    ) -> None:
        if check or logits is None:
            components, logits = _checked(components, weights, logits)
        self.components, self.logits = tuple(components), logits
        self._width = sum(part._width for part in components)
        self._crps_width, self._mode_width = 64, peaks.CELLS
        self._whole = any(part._whole for part in components)
        self._ripple = max(part._ripple for part in components)

    @property
    def weights(self) -> Array:
        """(rows, k)."""
        return backend.of(self.logits).softmax(backend.of(self.logits).by_column(self.logits))

    @property
    def params(self) -> dict[str, Any]:
        return {"weights": self.weights, "components": [part.params for part in self.components]}

    def terms(self, y: Array) -> Terms:
        """For components that share a support and atoms. The k logits' derivatives come first."""
        xp = backend.of(y)
        parts = [part.terms(y) for part in self.components]
        log_weights = xp.log_softmax(xp.by_column(self.logits))
        joint = log_weights - xp.stack([part.loss() for part in parts])

        def shares() -> tuple[list[Array], list[Array]]:
            """Each component's chance before the label is seen, and after."""
            return xp.columns(xp.exp(log_weights)), xp.columns(xp.softmax(joint))

        def gradient() -> list[Array]:
            before, after = shares()
            of_parts = (r * g for r, p in zip(after, parts, strict=True) for g in p.gradient())
            return [*(w - r for w, r in zip(before, after, strict=True)), *of_parts]

        def curvature() -> list[Array]:
            # The information if each label's component were known, which gives EM's safe steps.
            before, after = shares()
            after = [r + _LEAST_SHARE for r in after]
            of_parts = (r * c for r, p in zip(after, parts, strict=True) for c in p.curvature())
            return [*(w * (1 - w) + _LEAST_SHARE for w in before), *of_parts]

        return Terms(lambda: -xp.logsumexp(joint), gradient, curvature)

    def rescaled(self, scale: Array, shift: Array) -> Mixture:
        components = [part.rescaled(scale, shift) for part in self.components]
        return Mixture(components, logits=self.logits, check=False)

    def _weighted(self) -> list[tuple[Array, Distribution]]:
        weights = backend.of(self.logits).columns(self.weights)
        return list(zip(weights, self.components, strict=True))

    @functools.cached_property
    def _parts(self) -> list[tuple[np.ndarray, Distribution]]:
        """The weighted components that the statistics need: none unused, and no binning twice."""
        weighted = self._weighted()
        if not backend.is_numpy(self.logits):  # a graph must serve rows that it has not seen
            return weighted
        return merge_alike([pair for pair in weighted if pair[0].any()] or weighted)

    def _average(self, statistic: Callable[[Distribution], np.ndarray]) -> np.ndarray:
        return _total([_times(weight, statistic(part)) for weight, part in self._parts])

    def _mean(self) -> Array:
        return _total([_times(weight, part._mean()) for weight, part in self._weighted()])

    def _variance(self) -> np.ndarray:
        mean = self._mean()
        return self._average(lambda part: part._variance() + (part._mean() - mean) ** 2)

    def _is_atom(self, y: Array) -> Array:
        used = backend.of(y).columns(self.logits > -math.inf)
        marks = [on & part._is_atom(y) for on, part in zip(used, self.components, strict=True)]
        return functools.reduce(operator.or_, marks)

    def _log_prob(self, y: Array) -> Array:
        xp, at_atom = backend.of(y), self._is_atom(y)
        # Beside a mass, a density counts for nothing.
        parts = [
            xp.where(at_atom & ~part._is_atom(y), -math.inf, part._log_prob(y))
            for part in self.components
        ]
        return xp.logsumexp(xp.log_softmax(self.logits) + xp.stack(parts))

    def _mass(self, y: np.ndarray) -> np.ndarray:
        return self._average(lambda part: part._mass(y))

    def _height(self, y: np.ndarray) -> np.ndarray:
        return self._average(lambda part: part._height(y))

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return np.minimum(self._average(lambda part: part._cdf(y)), 1)

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return np.minimum(self._average(lambda part: part._sf(y)), 1)

    def _log_at_least(self, y: Array) -> Array:
        xp = backend.of(y)
        parts = xp.stack([part._log_at_least(y) for part in self.components])
        found = xp.logsumexp(xp.log_softmax(xp.by_column(self.logits)) + parts)
        return xp.where(xp.sum(parts) == 0, 0.0, found)

    def _curve(self) -> roots.Curve:
        return _blended([(weight, part._curve()) for weight, part in self._parts])

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        return self._average(lambda part: part._rough_quantile(level))

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        if len(self._parts) == 1:
            return self._parts[0][1]._quantile(level)
        curve = self._curve()
        low, high, guess = roots.bracket(level, *self._knots(level, curve))
        if self._whole:
            # Counts have too many atoms to list, so find the two around each quantile.
            unknown = np.where(low < high, level, 0.0)
            above = roots.solve_whole(lambda y, rows: curve(y, rows)[0], unknown, guess)
            jumps = self._cdf(above) - self._mass(above) < level * (1 - roots.ROUNDING)
            low = np.where(low < high, np.maximum(low, np.where(jumps, above, above - 1)), low)
            high = np.where(unknown > 0, np.minimum(high, above), high)
            guess = (low + high) / 2
        found = roots.solve(curve, level, low, high, guess)
        for end, extreme in [(0.0, np.fmin), (1.0, np.fmax)]:
            if (level == end).any():
                ends = [
                    np.where(w > 0, p._quantile(np.full(len(w), end)), np.nan)
                    for w, p in self._parts
                ]
                found = np.where(level == end, functools.reduce(extreme, ends), found)
        return found

    def _knots(self, level: np.ndarray, curve: roots.Curve) -> tuple[np.ndarray, np.ndarray]:
        """Values that span the quantiles, with both sides of each atom, and the cdf at them."""
        count, rows = len(self._parts), np.arange(len(self))
        tail = np.clip(np.minimum(level, 1 - level).min(initial=1) / 4, 1e-9, 0.05)
        each = np.clip(level.size // (count * level.shape[-1] or 1), 2, 16)
        # The components take turns along one ladder of levels: if alike, they fill it evenly.
        ladder = np.linspace(tail, 1 - tail, each * count)[:, None]
        knots = [part._rough_quantile(ladder[k::count]) for k, (_, part) in enumerate(self._parts)]
        atoms = self._fixed_atoms()[:, None] + np.zeros(len(self))
        values = np.concatenate([atoms, *knots])
        chances = curve(values, rows)[0]
        if not len(atoms):
            return values, chances
        before = chances[: len(atoms)] - self._mass(atoms[:, :1] if len(self) else atoms)
        return np.concatenate([atoms, values]), np.concatenate([before, chances])

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        return self._average(lambda part: part._expect(function, nodes))

    def _distance(self, y: np.ndarray) -> np.ndarray:
        return self._average(lambda part: part._distance(y))

    def _spread(self) -> np.ndarray:
        pairs = [_times(weight**2, part._spread()) for weight, part in self._parts]
        for k, (weight, part) in enumerate(self._parts):
            pairs += [_times(2 * weight * w, distance_between(part, p)) for w, p in self._parts[:k]]
        return _total(pairs)

    def _distance_to(self, other: Distribution) -> np.ndarray:
        return self._average(lambda part: distance_between(part, other))

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        left, drawn = rng.random((size, len(self))), np.zeros((size, len(self)))
        for weight, part in self._parts:
            drawn = np.where((left >= 0) & (weight > 0), part._sample(rng, size), drawn)
            left -= weight
        return drawn

    def _fixed_atoms(self) -> np.ndarray:
        return np.unique(np.concatenate([part._fixed_atoms() for part in self.components]))

    def _atoms(self) -> np.ndarray:
        if not self._whole:
            return super()._atoms()
        return self._in_order([part._atoms() for _, part in self._parts])

    def _grid(self) -> np.ndarray | None:
        # Smooth parts share the cells. Beside noisy buckets, fine ones would be averaged away.
        cells = peaks.CELLS // (8 if self._ripple > SMOOTH else min(len(self._parts), 4))
        grids = []
        for _, part in self._parts:
            if (grid := part._grid()) is not None:
                if part._ripple == SMOOTH and not isinstance(part, Binned) and len(grid) > cells:
                    grid = grid[np.linspace(0, len(grid) - 1, cells + 1).round().astype(int)]
                grids.append(grid)
        return self._in_order(grids) if grids else None

    def _in_order(self, lists: Sequence[np.ndarray]) -> np.ndarray:
        return np.sort(np.concatenate([part + np.zeros(len(self)) for part in lists]), axis=0)

    def _template(self) -> Array:
        return self.logits[..., 0]

    def _map(self, function: Callable[[Array], Array]) -> Self:
        mapped = self._copy()
        mapped.logits = function(self.logits)
        mapped.components = tuple(part._map(function) for part in self.components)
        return mapped


class CircularMixture(Circular, Mixture):
    """What `Mixture` makes of components on one circle."""

    components: tuple[Any, ...]

    @property
    def period(self) -> float:  # type: ignore[override]
        return self.components[0].period

    def _resultant(self) -> tuple[Array, Array]:
        xp, east, north = backend.of(self.logits), 0, 0
        for weight, part in zip(xp.columns(self.weights), self.components, strict=True):
            length, angle = weight * (1 - part._shortening()), part._mean() * math.tau / self.period
            east, north = east + length * xp.cos(angle), north + length * xp.sin(angle)
        return east, north

    def _mean(self) -> Array:
        east, north = self._resultant()
        return self._wrapped(backend.of(east).atan2(north, east) * (self.period / math.tau))

    def _shortening(self) -> np.ndarray:
        return np.maximum(1 - np.hypot(*self._resultant()), 0)

    def _winding(self) -> roots.Curve:
        windings = [part._winding() for part in self.components]
        return _blended(list(zip(self.weights.T, windings, strict=True)))

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return 1 - self._cdf(y)

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        return self._start() + self.period * level

    def _grid(self) -> np.ndarray:
        inner = [self._unwrapped(part._grid()) for part in self.components]
        return self._in_order([*inner, self._start() + np.array([[0], [self.period]])])


def _total(values: Sequence[Array]) -> Array:
    return functools.reduce(operator.add, values)


def _times(weight: Array, value: Array) -> Array:
    """An unused component adds nothing, even where its statistic is infinite."""
    return backend.of(weight).where(weight == 0, 0.0, weight * value)


def _blended(curves: Sequence[tuple[np.ndarray, roots.Curve]]) -> roots.Curve:
    def blend(y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cdf, density = np.zeros(y.shape), np.zeros(y.shape)
        for weight, curve in curves:
            share, (own_cdf, own_density) = weight[rows], curve(y, rows)
            cdf += share * own_cdf
            density += share * own_density
        return cdf, density

    return blend


def _checked(
    components: Sequence[Distribution], weights: Array, logits: Array
) -> tuple[list[Distribution], Array]:
    """The components and logits, in one array library and with one shape of rows."""
    if not isinstance(components, Sequence) or not all(
        isinstance(part, Distribution) for part in components
    ):
        raise TypeError("components must be a list of distributions.")
    if not components:
        raise ValueError("A mixture needs at least one component.")
    if len({getattr(part, "period", None) for part in components}) > 1:
        raise ValueError("Components must all lie on a line, or all on circles of one period.")
    if weights is not None and logits is not None:
        raise TypeError("Give Mixture either weights or logits, not both.")
    name, given = ("logits", logits) if weights is None else ("weights", weights)
    given = np.zeros(len(components)) if given is None else given
    arrays = [given, *(part._template() for part in components)]
    native = next((array for array in arrays if not backend.is_numpy(array)), np.empty(()))
    xp = backend.of(native)
    given = backend.like(given, xp.floating(native))
    if given.shape[-1:] != (len(components),):
        raise ValueError(f"Expected {len(components)} {name} in each row; got shape {given.shape}.")
    if weights is not None:
        require_shares(name, given)
        with np.errstate(divide="ignore"):
            given = xp.log(given)
    require(name, given, _LOG_WEIGHT)
    require(
        "Each row's total weight", xp.sum(given > -math.inf), Domain("positive", lambda x: x > 0)
    )
    shapes = {tuple(given.shape[:-1]), *(part.shape for part in components)} - {()}
    if len(shapes) > 1:
        raise ValueError(f"Components and {name} must have the same rows; got {sorted(shapes)}.")
    shape = shapes.pop() if shapes else ()
    if xp is not backend.numpy_ops:
        components = [part._map(lambda x: backend.like(x, given)) for part in components]
    spread_out = [part._broadcast(shape) for part in components]
    return spread_out, xp.broadcast_to(given, (*shape, len(components)))
