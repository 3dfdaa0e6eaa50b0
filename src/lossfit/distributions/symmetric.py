"""What the symmetric location-scale families share."""

import copy
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import tails
from lossfit.distributions.base import POSITIVE, REAL, Unimodal


@dataclass(eq=False, repr=False)
class Symmetric(Unimodal):
    loc: Array
    scale: Array
    parameters: ClassVar = {"loc": REAL, "scale": POSITIVE}

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _standard_quantile(self, level: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _log_standard_tail(self, z: Array) -> Array:
        """The log-chance of more than a `z` of 0 or more, for any array library."""
        raise NotImplementedError

    def rescaled(self, scale: Array, shift: Array) -> Self:
        moved = copy.copy(self)
        moved.loc, moved.scale = shift + scale * self.loc, scale * self.scale
        return moved

    def _mean(self) -> Array:
        return self.loc

    def _mode(self) -> np.ndarray:
        return self.loc

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return self._standard_cdf((y - self.loc) / self.scale)

    def _sf(self, y: np.ndarray) -> np.ndarray:
        return self._standard_cdf((self.loc - y) / self.scale)

    def _log_at_least(self, y: Array) -> Array:
        xp, z = backend.of(y), (y - self.loc) / self.scale
        tail = self._log_standard_tail(xp.where(z > 0, z, -z))  # abs has no slope at 0
        return xp.where(z > 0, tail, tails.log_complement(tail))

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        return self.loc + self.scale * self._standard_quantile(level)

    def _at_score(self, score: np.ndarray) -> np.ndarray:
        # The lower tail's levels keep their precision where the upper tail's round to 1.
        lower = super()._at_score(-np.abs(score))
        return np.where(score > 0, 2 * self.loc - lower, lower)

    def _densest(self, coverage: float) -> np.ndarray:
        return self._quantile(np.array([[1 - coverage], [1 + coverage]]) / 2)[None]
