"""What distributions on a circle share.

The private methods see the circle cut open into a line, one period long, with the mean in its
middle. Results are wrapped into [0, period) on their way out.
"""

import copy
import math
from typing import Self

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import chunks, peaks, roots
from lossfit.distributions.base import Distribution


class Circular(Distribution):
    period: float
    _cut: np.ndarray | None = None  # where the line starts, if not opposite the mean

    def cdf(self, y: Array) -> Array:
        """The chance of the arc that rises from opposite the mean to `y`."""
        return chunks.by_rows(self, lambda part, y: part._cdf(part._unwrapped(y)), y)

    def sf(self, y: Array) -> Array:
        """The chance of the arc that rises from `y` to opposite the mean."""
        return chunks.by_rows(self, lambda part, y: part._sf(part._unwrapped(y)), y)

    def _winding(self) -> roots.Curve:
        """A cdf that gains 1 with every turn, and its density."""
        raise NotImplementedError

    def _shortening(self) -> np.ndarray:
        """1 − the length of the mean resultant vector."""
        raise NotImplementedError

    def _variance(self) -> np.ndarray:
        return -2 * np.log1p(-np.minimum(self._shortening(), 1)) * (self.period / math.tau) ** 2

    def _start(self) -> np.ndarray:
        return self._mean() - self.period / 2 if self._cut is None else self._cut

    def _wrapped(self, y: Array) -> Array:
        wrapped = y % self.period  # rounds up to the period for a tiny negative number
        return backend.of(y).where(wrapped >= self.period, wrapped - self.period, wrapped)

    def _unwrapped(self, y: np.ndarray) -> np.ndarray:
        return y - self.period * np.floor((y - self._start()) / self.period)

    def _curve(self) -> roots.Curve:
        winding = self._winding()
        before = winding(self._start(), np.arange(len(self)))[0]

        def curve(y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            turns, density = winding(y, rows)
            return np.clip(turns - before[rows], 0, 1), density

        return curve

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return self._curve()(y, np.arange(len(self)))[0]

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        start, guess = self._start(), self._unwrapped(self._rough_quantile(level))
        end = np.broadcast_to(start + self.period, guess.shape)
        return np.where(level == 0, start, roots.solve(self._curve(), level, start, end, guess))

    def _reported(self, level: np.ndarray) -> np.ndarray:
        return self._wrapped(self._quantile(level))

    def _opened_at_trough(self) -> Self:
        """A copy cut where the density is lowest, so that the cut parts no peak."""
        around = self._start() + self.period * np.arange(64)[:, None] / 64
        opened = copy.copy(self)
        opened._cut = around[self._log_prob(around).argmin(axis=0), np.arange(len(self))]
        return opened

    def _modes(self, min_mass: float) -> np.ndarray:
        return self._wrapped(peaks.modes(self._opened_at_trough(), min_mass))

    def _densest(self, coverage: float) -> np.ndarray:
        return self._wrapped(peaks.highest_density(self._opened_at_trough(), coverage))
