"""What every predictive distribution can do, and what a family must supply."""

import copy
import math
from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import chunks, peaks, profile, quadrature, roots


class Terms(NamedTuple):
    """A loss and its derivatives. They share their first steps; callers pay for what they call."""

    loss: Callable[[], Array]
    gradient: Callable[[], Any]
    curvature: Callable[[], Any]
    shared_gradient: Callable[[Array], Array] | None = None  # row weights -> summed gradient


class Domain(NamedTuple):
    description: str
    contains: Callable[[np.ndarray], np.ndarray]


REAL = Domain("finite", np.isfinite)
POSITIVE = Domain("positive and finite", lambda x: (x > 0) & np.isfinite(x))
LOGIT = Domain("a number", lambda x: ~np.isnan(x))


@dataclass(eq=False, repr=False)
class Distribution:
    """One distribution for each row.

    A family lists its `parameters` and writes `terms` and `_mean` for any array library. Its
    other private methods see float64 NumPy parameters of shape (rows,), a chunk at a time, and
    arguments of shape (rows,) or (many, rows).
    """

    parameters: ClassVar[dict[str, Domain]] = {}
    check: InitVar[bool] = field(default=True, kw_only=True)

    def __post_init__(self, check: bool) -> None:
        if not check:
            return
        given = {name: getattr(self, name) for name in self.parameters}
        for name, value in zip(given, chunks.aligned(*given.values()), strict=True):
            setattr(self, name, value)
            require(name, value, self.parameters[name])

    @property
    def params(self) -> dict[str, Any]:
        """The parameters by name, in the labels' units."""
        return {name: getattr(self, name) for name in self.parameters}

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the rows; () for a single one."""
        return tuple(self._template().shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("The distribution of a single row has no length.")
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Self:
        if hasattr(rows, "to_numpy"):
            rows = rows.to_numpy()
        return self._map(lambda values: values[rows])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def mean(self) -> Array:
        """The expected outcome; on a circle, the mean direction."""
        template = self._template()
        if not backend.is_numpy(template):
            return self._mean()
        if np.shape(template) == (1,) and template.dtype == np.float64:  # it is a chunk as it is
            with np.errstate(all="ignore"):
                return np.array(self._mean())
        return chunks.by_rows(self, lambda part: part._mean())

    def median(self) -> Array:
        """The quantile at a half."""
        return self.quantile(0.5)

    def std(self) -> Array:
        """The standard deviation."""
        return chunks.by_rows(self, lambda part: np.sqrt(part._variance()))

    def prob_zero(self) -> Array:
        """The chance of exactly zero."""
        return chunks.by_rows(self, lambda part, zero: part._mass(zero), 0.0)

    def cdf(self, y: Array) -> Array:
        """The chance of `y` or less."""
        return chunks.by_rows(self, lambda part, y: part._cdf(y), y)

    def sf(self, y: Array) -> Array:
        """The chance of more than `y`, accurate far in the tail."""
        return chunks.by_rows(self, lambda part, y: part._sf(y), y)

    def log_prob(self, y: Array) -> Array:
        """The log-mass at atoms and the log-density elsewhere."""
        template = self._template()
        if backend.is_numpy(template):
            return chunks.by_rows(self, lambda part, y: part._log_prob(y), y)
        y = backend.of(template).beside(y, template)
        shape = chunks.joint_shape(self.shape, tuple(y.shape))
        spread_out = self._broadcast(shape)
        return spread_out._log_prob(backend.of(y).broadcast_to(backend.like(y, template), shape))

    def crps(self, y: Array) -> Array:
        """The continuous ranked probability score, E|X − y| − E|X − X′|/2. Lower is better."""

        def score(part: Distribution, y: np.ndarray) -> np.ndarray:
            found, infinite = part._crps(y), np.isinf(y)
            return np.where(infinite, np.inf, found) if infinite.any() else found

        return chunks.by_rows(self, score, y, width=self._crps_width)

    def quantile(self, level: Array) -> Array:
        """Shape (rows,) for one level, (rows, levels) for a list of them."""
        levels = _probabilities("Quantile levels", level)
        column = levels.reshape(-1, 1)
        found = chunks.by_rows(self, lambda part: part._reported(column), width=levels.size)
        return found if levels.ndim else found[..., 0]

    def interval(self, coverage: float = 0.9) -> tuple[Array, Array]:
        """The lower and upper ends of the interval that leaves equal chances on both sides."""
        tail = (1 - float(_probabilities("Coverage", coverage))) / 2
        ends = self.quantile([tail, 1 - tail])
        return ends[..., 0], ends[..., 1]

    def mode(self) -> Array:
        """The likeliest outcome: the first of `modes`."""
        return chunks.by_rows(self, lambda part: part._mode(), width=self._mode_width)

    def modes(self, min_mass: float = peaks.MIN_MASS) -> Array:
        """Every peak with at least `min_mass` of probability: (rows, peaks), padded with NaN."""
        _probabilities("min_mass", min_mass)
        return chunks.by_rows(self, lambda part: part._modes(min_mass), width=peaks.CELLS)

    def highest_density(self, coverage: float = 0.9) -> Array:
        """The smallest set with this coverage: (rows, intervals, 2), padded with NaN."""
        level = float(_probabilities("Coverage", coverage))
        return chunks.by_rows(self, lambda part: part._densest(level), width=peaks.CELLS)

    def expect(self, function: Callable[[np.ndarray], np.ndarray]) -> Array:
        """The mean of an elementwise NumPy `function` of the outcome, by quadrature."""
        return chunks.by_rows(self, lambda part: part._expect(function, 801), width=801)

    def sample(self, size: int = 1, random_state: Any = None) -> Array:
        """Random outcomes: (rows, size)."""
        if not isinstance(size, int | np.integer) or size < 0:
            raise ValueError(f"size must be a whole number of draws for each row; got {size!r}.")
        rng = np.random.default_rng(random_state)
        return chunks.by_rows(self, lambda part: part._sample(rng, size), width=size)

    def plot(self, ax: Any = None) -> Any:
        """Draw one row's distribution with Matplotlib, and return the axes."""
        from lossfit.report.distribution import plot_distribution

        return plot_distribution(self, ax)

    # What a family writes.

    def terms(self, y: Array) -> Terms:
        """−log-probability of a `y` in the support; per parameter, its gradient and curvature."""
        raise NotImplementedError

    def rescaled(self, scale: Array, shift: Array) -> Self:
        """The distribution of shift + scale × outcome."""
        raise NotImplementedError

    def _mean(self) -> Array:
        raise NotImplementedError

    def _variance(self) -> np.ndarray:
        mean = self._mean()
        return self._expect(lambda x: (x - mean) ** 2, 801)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    # What a family may write where it has a support, atoms or a closed form.

    _width = 1  # floats of working memory for each row
    _crps_width = 1
    _mode_width = 1
    _whole = False  # has an atom at every whole number
    _ripple = profile.SMOOTH  # a dip smaller than this share of the density parts no peaks
    _is_composite = False  # finds `_distance_to` from those of its parts
    _coarseness = 1.0  # the spacing of `_expect`'s nodes beside `_spread`, relative to a normal's
    _interior = 0.5  # a label in the support, to stand in for those outside it

    def _contains(self, y: Array) -> Array:
        return backend.of(y).abs(y) < math.inf

    def _is_atom(self, y: Array) -> Array:
        return y < -math.inf

    def _log_prob(self, y: Array) -> Array:
        xp = backend.of(y)
        inside = self._contains(y)
        loss = self.terms(xp.where(inside, y, self._interior)).loss()
        return xp.where(inside, -loss, xp.where(y == y, -math.inf, y))

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return 1 - self._cdf(y)

    def _log_at_least(self, y: Array) -> Array:
        """log P(outcome ≥ y), for a `y` of the rows' shape: the likelihood of a censored label.

        A family that writes it for any array library can train networks on censored labels.
        """
        if not backend.is_numpy(self._template()):
            raise ValueError(
                f"{type(self).__name__} takes censored labels only as NumPy arrays: it has no "
                "_log_at_least for other libraries."
            )
        chance = chunks.by_rows(self, lambda part, y: part._sf(y) + part._mass(y), y)
        return np.log(np.clip(chance, np.finfo(float).tiny, 1))

    def _mass(self, y: np.ndarray) -> np.ndarray:
        return np.where(self._is_atom(y), np.exp(self._log_prob(y)), 0.0)

    def _height(self, y: np.ndarray) -> np.ndarray:
        """The density apart from atoms, without detail that is only sampling noise."""
        return np.where(self._is_atom(y), 0.0, np.exp(self._log_prob(y)))

    def _fixed_atoms(self) -> np.ndarray:
        """The atoms that all rows share, in order. A family of counts lists none."""
        return np.empty(0)

    def _atoms(self) -> np.ndarray:
        """The atoms that matter to each row, in order: (atoms, 1) or (atoms, rows)."""
        return self._fixed_atoms()[:, None]

    def _curve(self) -> roots.Curve:
        """The cdf and density as one function, for a search that calls it many times."""

        def curve(y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            part = self[rows]
            return part._cdf(y), np.zeros(y.shape) if self._whole else part._height(y)

        return curve

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        """A cheap, finite start for a search."""
        return self._quantile(level)

    def _reported(self, level: np.ndarray) -> np.ndarray:
        return self._quantile(level)

    def _at_score(self, score: np.ndarray) -> np.ndarray:
        """The quantile at the level of a standard normal score."""
        return self._quantile(special.ndtr(np.clip(score, -8, 8)))

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        # The trapezoid rule on normal scores converges geometrically for smooth functions.
        reach = quadrature.reach(nodes)
        score = np.linspace(-reach, reach, nodes)
        weight = np.exp(-0.5 * score**2)
        outcomes = self._at_score(score[:, None])
        return weight / weight.sum() @ np.broadcast_to(function(outcomes), outcomes.shape)

    def _distance(self, y: np.ndarray) -> np.ndarray:
        """E|X − y|."""
        return self._expect(lambda x: np.abs(x - y), 801)

    def _spread(self) -> np.ndarray:
        """E|X − X′| for two independent draws."""
        return self._expect(lambda x: 2 * x * (2 * self._cdf(x) - 1), 97)

    def _distance_to(self, other: Distribution) -> np.ndarray:
        """E|X − Y|. Accurate where `other` is no narrower than this distribution."""
        # Taking out the linear part leaves a bounded function, so heavy tails do no harm.
        bounded = self._expect(lambda x: other._distance(x) - x, 49)
        return bounded + self._mean()

    def _crps(self, y: np.ndarray) -> np.ndarray:
        score = self._distance(y)
        score -= 0.5 * self._spread()
        score[score < 0] = 0  # by rounding
        return score

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self._reported(rng.random((size, len(self))))

    def _grid(self) -> np.ndarray | None:
        """Edges of cells that cover the density, (cells + 1, rows); None if all is in atoms."""
        first, last = self._at_score(np.array([[-6.0], [6.0]]))
        inner = self._rough_quantile(special.ndtr(np.linspace(-6, 6, peaks.CELLS + 1)[1:-1, None]))
        return np.concatenate([[first], np.clip(inner, first, last), [last]])

    def _mode(self) -> np.ndarray:
        return self._modes(peaks.MIN_MASS)[0]

    def _modes(self, min_mass: float) -> np.ndarray:
        return peaks.modes(self, min_mass)

    def _densest(self, coverage: float) -> np.ndarray:
        return peaks.highest_density(self, coverage)

    # Rows.

    def _template(self) -> Array:
        """An array with one entry for each row."""
        return getattr(self, next(iter(self.parameters)))

    def _copy(self) -> Self:
        """A shallow copy, without what was cached for these rows."""
        copied = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(copied, name)
        return copied

    def _map(self, function: Callable[[Array], Array]) -> Self:
        """A copy with `function` applied to each array whose leading axes are the rows."""
        mapped = self._copy()
        for name in self.parameters:
            setattr(mapped, name, function(getattr(self, name)))
        return mapped

    def _broadcast(self, shape: tuple[int, ...]) -> Self:
        if shape == self.shape:
            return self
        axes = len(self.shape)
        return self._map(lambda x: backend.of(x).broadcast_to(x, (*shape, *x.shape[axes:])))


class Unimodal(Distribution):
    """A family whose one peak, `_mode`, has a closed form."""

    def _modes(self, min_mass: float) -> np.ndarray:
        return self._mode()[None]


def require(name: str, values: Array, domain: Domain) -> None:
    if not backend.is_numpy(values):
        return  # looking at a tensor's values would stall its device
    values = np.asarray(values)
    outside = ~domain.contains(values)
    if outside.any():
        raise ValueError(f"{name} must be {domain.description}, but holds {values[outside][0]}.")


def require_shares(name: str, values: Array) -> None:
    require(name, values, Domain("at least 0", lambda x: x >= 0))
    near_one = Domain("1", lambda x: np.abs(x - 1) < 1e-4)
    require(f"Each row's total of {name}", backend.of(values).sum(values), near_one)


def _probabilities(name: str, level: Array) -> np.ndarray:
    levels = backend.to_numpy(level)
    if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"{name} must lie between 0 and 1, as in 0.9; got {level}.")
    return levels
