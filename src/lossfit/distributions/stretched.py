"""A distribution moved and stretched by a different amount in each row."""

from collections.abc import Callable
from typing import Self

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions.base import Distribution


class Stretched(Distribution):
    """`shift` + `scale` × a draw from `inner`. Both have the rows' shape; `scale` is positive."""

    def __init__(self, inner: Distribution, shift: Array, scale: Array) -> None:
        self.inner, self.shift, self.scale = inner, shift, scale
        self._width, self._ripple = inner._width, inner._ripple
        self._coarseness = inner._coarseness

    def _to_inner(self, y: Array) -> Array:
        return (y - self.shift) / self.scale

    def _from_inner(self, x: Array) -> Array:
        return self.shift + self.scale * x

    def _mean(self) -> Array:
        return self._from_inner(self.inner._mean())

    def _variance(self) -> np.ndarray:
        return self.scale**2 * self.inner._variance()

    def _is_atom(self, y: Array) -> Array:
        return self.inner._is_atom(self._to_inner(y))

    def _log_prob(self, y: Array) -> Array:
        xp = backend.of(y)
        thinning = xp.where(self._is_atom(y), 0.0, xp.log(self.scale))
        return self.inner._log_prob(self._to_inner(y)) - thinning

    def _log_at_least(self, y: Array) -> Array:
        return self.inner._log_at_least(self._to_inner(y))

    def _mass(self, y: np.ndarray) -> np.ndarray:
        return self.inner._mass(self._to_inner(y))

    def _height(self, y: np.ndarray) -> np.ndarray:
        return self.inner._height(self._to_inner(y)) / self.scale

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return self.inner._cdf(self._to_inner(y))

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return self.inner._sf(self._to_inner(y))

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        return self._from_inner(self.inner._quantile(level))

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        return self.inner._expect(lambda x: function(self._from_inner(x)), nodes)

    def _distance(self, y: np.ndarray) -> np.ndarray:
        return self.scale * self.inner._distance(self._to_inner(y))

    def _spread(self) -> np.ndarray:
        return self.scale * self.inner._spread()

    def _distance_to(self, other: Distribution) -> np.ndarray:
        seen_from_inner = Stretched(other, -self.shift / self.scale, 1 / self.scale)
        return self.scale * self.inner._distance_to(seen_from_inner)

    def _atoms(self) -> np.ndarray:
        return self._from_inner(self.inner._atoms())

    def _grid(self) -> np.ndarray | None:
        grid = self.inner._grid()
        return None if grid is None else self._from_inner(grid)

    def _template(self) -> Array:
        return self.shift

    def _map(self, function: Callable[[Array], Array]) -> Self:
        mapped = self._copy()
        mapped.inner = self.inner._map(function)
        mapped.shift, mapped.scale = function(self.shift), function(self.scale)
        return mapped
