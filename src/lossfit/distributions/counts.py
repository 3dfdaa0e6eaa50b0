"""What the families on 0, 1, 2, … share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import peaks, roots
from lossfit.distributions.base import POSITIVE, Unimodal


@dataclass(eq=False, repr=False)
class Counts(Unimodal):
    """A family whose mean is `mu` and whose variance is mu + mu² × `_dispersion`."""

    mu: Array
    parameters: ClassVar = {"mu": POSITIVE}

    _whole = True
    _interior = 1.0
    _coarseness = 0.1

    def _dispersion(self) -> Array:
        raise NotImplementedError

    def _up_to(self, count: np.ndarray) -> np.ndarray:
        """The chance of `count` or less, for a finite count of zero or more."""
        raise NotImplementedError

    def _beyond(self, count: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _log_reaching(self, count: Array) -> Array:
        """The log-chance of `count` or more, for a count of 1 or more in any array library."""
        raise NotImplementedError

    def _contains(self, y: Array) -> Array:
        return (y >= 0) & (y < math.inf) & (y == backend.of(y).floor(y))

    def _is_atom(self, y: Array) -> Array:
        return self._contains(y)

    def _mean(self) -> Array:
        return self.mu

    def _variance(self) -> np.ndarray:
        return self.mu * (1 + self.mu * self._dispersion())

    def _mode(self) -> np.ndarray:
        return np.maximum(np.floor(self.mu * (1 - self._dispersion())), 0)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return np.where((y < 0) | (y == np.inf), y > 0, self._up_to(_count(y)))

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return np.where((y < 0) | (y == np.inf), y < 0, self._beyond(_count(y)))

    def _log_at_least(self, y: Array) -> Array:
        xp = backend.of(y)
        return xp.where(y <= 0, 0.0, self._log_reaching(xp.clip(-xp.floor(-y), 1.0)))

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        # Wilson and Hilferty's cube, with this distribution's mean, variance and skewness.
        std, score = np.sqrt(self._variance()), special.ndtri(np.clip(level, 1e-300, 1 - 1e-16))
        sixth = (1 + 2 * self.mu * self._dispersion()) / (6 * std)
        root = 1 + sixth * (score - sixth)
        return np.maximum(self.mu + std * (root * root * root - 1) / (3 * sixth), 0)

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        guess = self._rough_quantile(level)
        found = roots.solve_whole(lambda y, rows: self[rows]._cdf(y), level, guess)
        return np.where(level == 1, np.inf, np.where(level == 0, 0.0, found))

    def _distance(self, y: np.ndarray) -> np.ndarray:
        count = _count(y)
        edge = self.mu * (1 + count * self._dispersion()) * np.exp(-self.terms(count).loss())
        return (y - self.mu) * (2 * self._cdf(y) - 1) + 2 * edge * (y >= 0)

    def _range(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """The lowest count worth summing, and how many more follow it."""
        first, last = self._quantile(np.array([[tail], [1 - tail]]))
        return first, last - first

    def _expect(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        first, span = self._range(1e-14)
        counts = first + _steps(span, int(np.clip(span.max(initial=0), 1, max(nodes, 400))))
        stands_for = np.gradient(counts, axis=0)  # all ones, unless counts are skipped
        weight = stands_for * self._mass(counts)
        return (weight * function(counts)).sum(axis=0) / weight.sum(axis=0)

    # For peaks, a row that spans more counts than there are cells is treated as a density.

    @cached_property
    def _bulk(self) -> tuple[np.ndarray, np.ndarray]:
        return self._range(peaks.TAIL)

    def _atoms(self) -> np.ndarray:
        first, span = self._bulk
        few = span < peaks.CELLS
        return np.where(few, first + np.arange(span[few].max(initial=0) + 1)[:, None], -1.0)

    def _grid(self) -> np.ndarray | None:
        first, span = self._bulk
        return None if (span < peaks.CELLS).all() else first - 0.5 + _steps(span + 1, peaks.CELLS)

    def _height(self, y: np.ndarray) -> np.ndarray:
        return self._mass(np.round(y)) * (self._bulk[1] >= peaks.CELLS)


def _count(y: np.ndarray) -> np.ndarray:
    return np.floor(np.clip(y, 0, 1e150))


def _steps(span: np.ndarray, count: int) -> np.ndarray:
    """Whole numbers from 0 that reach `span` in `count` steps: of 1 at first, then as needed."""
    step = np.arange(count + 1.0)[:, None]
    return step + np.round(np.maximum(span - count, 0) * (step / count) ** 4)
