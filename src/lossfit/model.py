"""A fitted model: a weighted blend of members, each a head with its predictor."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from lossfit.backend.replay import Replay
from lossfit.distributions import Distribution, Mixture
from lossfit.engines.base import Predictor
from lossfit.heads import Head, Quantile
from lossfit.heads.context import Context, taken
from lossfit.heads.labels import from_codes

STATISTICS = ("mean", "median", "mode")
ROWS_PER_TASK = 8192

# For each check of drift, on the held-out rows: its mean, its spread, and their effective number.
Baseline = dict[str, tuple[float, float, float]]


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
    baseline: Baseline = field(default_factory=dict)
    _one_row: Replay = field(default_factory=Replay, init=False, repr=False, compare=False)

    def raws(self, X: np.ndarray, threads: int) -> list[np.ndarray]:
        return [member.raw(X, threads) for member in self.members]

    def distribution(self, raws: list[np.ndarray], context: Context) -> Distribution:
        parts = self._parts(raws, context)
        if len(parts) == 1:
            return parts[0]
        return Mixture(parts, [member.weight for member in self.members])

    def predict(
        self, raws: list[np.ndarray], context: Context, statistic: str | None, threads: int
    ) -> np.ndarray:
        is_number = self.members[0].head.order is None
        if len(raws[0]) == 1 and statistic is None and is_number and not context:
            return self._one_row(self._estimate, raws)

        def finish(rows: slice) -> np.ndarray:
            return self._predict([raw[rows] for raw in raws], taken(context, rows), statistic)

        if threads == 1 or len(raws[0]) <= 2 * ROWS_PER_TASK:
            return self._predict(raws, context, statistic)
        starts = range(0, len(raws[0]), ROWS_PER_TASK)
        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(finish, (slice(start, start + ROWS_PER_TASK) for start in starts))
            return np.concatenate(list(parts))

    def _parts(self, raws: list[np.ndarray], context: Context) -> list[Distribution]:
        heads = (member.head for member in self.members)
        return [
            head.distribution(raw, context=head.own(context) or None)
            for head, raw in zip(heads, raws, strict=True)
        ]

    def _estimate(self, raws: list[np.ndarray]) -> np.ndarray:
        return self._predict(raws, {}, None)

    def _predict(
        self, raws: list[np.ndarray], context: Context, statistic: str | None
    ) -> np.ndarray:
        head = self.members[0].head
        if statistic is None and len(raws) == 1:
            return head.predict(raws[0], context=context or None)
        if statistic is None and head.period is None and head.order is None:
            parts = zip(self.members, self._parts(raws, context), strict=True)
            return reduce(np.add, (member.weight * part.mean() for member, part in parts))
        if statistic == "quantiles" and isinstance(head, Quantile):
            return head.quantiles(raws[0])
        return self.summary(self.distribution(raws, context), statistic)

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
