"""A fitted model: a weighted blend of members, each a head with its predictor."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lossfit.distributions import Distribution, Mixture
from lossfit.engines.base import Predictor
from lossfit.heads import Head
from lossfit.heads.labels import from_codes

STATISTICS = ("mean", "median", "mode")
ROWS_PER_TASK = 8192


class Member(NamedTuple):
    head: Head
    predictor: Predictor
    offset: np.ndarray  # the calibration of each raw output
    weight: float = 1.0

    def raw(self, X: np.ndarray, threads: int) -> np.ndarray:
        return self.predictor.raw(X, threads) + self.offset


@dataclass(frozen=True)
class Model:
    engine: str
    members: tuple[Member, ...]

    def distribution(self, X: np.ndarray, threads: int) -> Distribution:
        parts = [member.head.distribution(member.raw(X, threads)) for member in self.members]
        if len(parts) == 1:
            return parts[0]
        return Mixture(parts, [member.weight for member in self.members])

    def predict(self, X: np.ndarray, statistic: str | None, threads: int) -> np.ndarray:
        first = self.members[0]
        if statistic is None and len(self.members) == 1:
            rows: Any = first.raw(X, threads)
            finish: Callable[[Any], np.ndarray] = first.head.predict
        else:
            rows, finish = self.distribution(X, threads), partial(self.summary, statistic=statistic)
        if threads == 1 or len(X) <= 2 * ROWS_PER_TASK:
            return finish(rows)
        starts = range(0, len(X), ROWS_PER_TASK)
        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(lambda start: finish(rows[start : start + ROWS_PER_TASK]), starts)
            return np.concatenate(list(parts))

    def summary(self, distribution: Distribution, statistic: str | None) -> np.ndarray:
        if statistic not in (None, *STATISTICS):
            raise ValueError(f"statistic must be 'mean', 'median' or 'mode'; got {statistic!r}.")
        if self.members[0].head.order is None:
            return getattr(distribution, statistic or "mean")()
        if statistic == "mean":
            raise ValueError("Ordered categories have no mean; ask for the median or the mode.")
        return self.labels(getattr(distribution, statistic or "median")())

    def labels(self, values: np.ndarray) -> np.ndarray:
        """A distribution's outcomes as labels: ordered categories are numbered within it."""
        return from_codes(values, self.members[0].head.order)

    def importances(self) -> np.ndarray:
        """Each matrix column's share of the gain in fit."""
        gains = np.array([member.predictor.importances() for member in self.members])
        shares = gains / np.maximum(gains.sum(axis=1, keepdims=True), 1e-300)
        total = np.array([member.weight for member in self.members]) @ shares
        return total / (total.sum() or 1)
