"""The loss of any distribution's head on labels of which some are only lower bounds."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Distribution, Terms, chunks
from lossfit.heads.context import CENSORED, taken

if TYPE_CHECKING:
    from lossfit.heads.base import Head

STEP = 1e-4


def censored_terms(head: Head, raw: Array, y: Array, exact: Terms) -> Terms:
    """`exact` on the finished rows, and −log P(Y ≥ y) on those that the head's context marks."""
    xp, censored = backend.of(raw), head.context[CENSORED] != 0

    @cache
    def bounds() -> _Bounds:
        return _Bounds(head, raw, y)

    def merged(values: Array, of_bounds: np.ndarray) -> Array:
        found = np.array(backend.of(values).to_numpy(values))
        found[bounds().rows] = of_bounds
        return backend.like(found, raw)

    def loss() -> Array:
        if backend.is_numpy(raw):
            return merged(exact.loss(), bounds().loss)
        return xp.where(censored, -head.log_at_least(raw, y), exact.loss())

    @cache
    def differences() -> tuple[np.ndarray, np.ndarray]:
        return bounds().differences()

    def curvature() -> Array:
        whole = exact.curvature()
        # A bound tells part of what a label would, and more the less likely it was.
        known = -np.expm1(-bounds().loss)[:, None] * backend.to_numpy(whole)[bounds().rows]
        return merged(whole, np.maximum(differences()[1], known / 2) + 1e-9)

    return Terms(loss, lambda: merged(exact.gradient(), differences()[0]), curvature)


class _Bounds:
    """The censored rows alone, in double precision."""

    def __init__(self, head: Head, raw: Array, y: Array) -> None:
        context = {name: backend.to_numpy(x) for name, x in head.context.items()}
        self.rows = context[CENSORED] != 0
        self.head = head.carrying(taken(context, self.rows))
        self.raw, self.y = (backend.to_numpy(x)[self.rows] for x in (raw, y))
        self.loss = self._at(self.raw)

    def _at(self, raw: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return -self.head.log_at_least(np.asfortranarray(raw), self.y)

    def differences(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives in each output."""
        steps = STEP * np.eye(self.raw.shape[-1])
        up, down = (np.stack([self._at(self.raw + s * x) for x in steps], -1) for s in (1, -1))
        return (up - down) / (2 * STEP), (up + down - 2 * self.loss[:, None]) / STEP**2


def imputed(distribution: Distribution, y: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """The labels, with each lower bound replaced by a draw from what lies beyond it."""
    rows = np.flatnonzero(censored)
    # Steps of the golden ratio cover the levels more evenly than random draws, and need no seed.
    levels = (0.5 + np.arange(len(rows)) * (5**0.5 - 1) / 2) % 1

    def draw(part: Distribution, bound: np.ndarray, level: np.ndarray) -> np.ndarray:
        beyond = np.maximum(level * np.exp(part._log_at_least(bound)), 1e-12)
        return np.maximum(part._quantile(1 - beyond[None])[0], bound)

    filled = np.array(y, dtype=float)
    filled[rows] = chunks.by_rows(distribution[rows], draw, filled[rows], levels)
    return filled
