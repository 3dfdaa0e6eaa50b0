"""What the user passed to `compare`, checked, and the rows that train and score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lossfit import heads
from lossfit.features import Table
from lossfit.heads import labels
from lossfit.heads.labels import from_codes
from lossfit.selection import splits
from lossfit.selection.diagnosis import Shape
from lossfit.selection.problem import Problem

FEWEST_ROWS = 20
PARTS = 4
ENOUGH_SCORED = 4000  # parts take turns at being scored until they make this many rows
TOO_FEW_TO_SPARE = 200  # training rows; the fit's own folds then stop it
MOST_SCORED = 30_000
MOST_TRAINING = 100_000


class Round(NamedTuple):
    """Row numbers. `check` stops, calibrates and blends; without it, the fit finds its own."""

    train: np.ndarray
    check: np.ndarray | None
    scored: np.ndarray


@dataclass(frozen=True)
class Task:
    """The rows of positive weight. `y` holds ordered categories as their places in `order`."""

    table: Table
    y: np.ndarray
    weight: np.ndarray
    time: np.ndarray | None
    groups: np.ndarray | None
    period: float | None
    order: list[Any] | None
    target: str
    is_weighted: bool

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        time: Any,
        groups: Any,
        period: float | None,
        order: Sequence[Any] | None,
    ) -> Self:
        order = labels.declared_order(y) if order is None else order
        if order is not None and period is not None:
            raise ValueError("A target is ordered categories or an angle, not both.")
        reader = heads.Ordinal(order=order) if period is None else heads.VonMises(period=period)
        table = Table(X)
        problem = Problem.of([reader], table._data, y, sample_weight, None, time, groups)
        numbers = problem.sample.y if period is None else problem.sample.y % period
        if len(numbers) < FEWEST_ROWS:
            raise ValueError(f"Comparing needs at least {FEWEST_ROWS} rows; got {len(numbers)}.")
        if numbers.min() == numbers.max():
            raise ValueError("The target is the same on every row, so there is nothing to compare.")
        kept, name = labels.as_weights(sample_weight, table.rows) > 0, getattr(y, "name", None)
        return cls(
            table=table if kept.all() else table.filter(kept),
            y=numbers,
            weight=problem.sample.weight,
            time=problem.time,
            groups=problem.groups,
            period=period,
            order=None if order is None else list(order),
            target="y" if name in (None, "") else str(name),
            is_weighted=sample_weight is not None,
        )

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.y, self.weight)

    @property
    def is_amount(self) -> bool:
        """Whether the labels add up to a total that means something."""
        return self.shape.is_non_negative and self.period is None and self.order is None

    @property
    def labels(self) -> np.ndarray:
        """The labels as they were given."""
        return from_codes(self.y, self.order)

    def without(self, names: Sequence[str]) -> Self:
        """An array's columns are blanked instead of dropped, since its models go by position."""
        if not names:
            return self
        if self.table.named:
            rest = self.table._data.drop([self.table._keys[name] for name in names])
        else:
            rest = self.table._data.astype(object if self.table.matrix is None else float)
            rest[:, [self.table._keys[name] for name in names]] = 0
        return replace(self, table=Table(rest))

    def features(self, rows: np.ndarray) -> Any:
        return self.table._data[rows]

    def keywords(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For `Regressor.fit`."""
        given = {"sample_weight": self.weight, "time": self.time, "groups": self.groups}
        return {name: values[rows] for name, values in given.items() if values is not None}

    def rounds(self, rng: np.random.Generator) -> list[Round]:
        folds = splits.split(self.y, PARTS, rng, self.time, self.groups)
        turns = np.searchsorted(np.cumsum(folds.held_out.sum(axis=1)), ENOUGH_SCORED) + 1
        rounds = []
        for train, scored in zip(folds.train[:turns], folds.held_out[:turns], strict=True):
            rows = _at_most(np.flatnonzero(train), MOST_TRAINING, rng)
            for name, values in [("times", self.time), ("groups", self.groups)]:
                if not scored.any() or (values is not None and len(np.unique(values[rows])) < 2):
                    raise ValueError(
                        f"There are too few different {name} to train on some, stop on others and "
                        "score on the rest."
                    )
            scored_rows = _at_most(np.flatnonzero(scored), MOST_SCORED, rng)
            rounds.append(Round(*self._with_check(rows, rng), scored_rows))
        return rounds

    def _with_check(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        # Left alone, a blend would go on to learn from its validation rows and a single head would
        # not. On a tiny table, and by time, all heads end up learning from every row.
        if self.time is not None or len(rows) <= TOO_FEW_TO_SPARE:
            return rows, None
        groups = self.groups
        if groups is not None:
            groups = np.unique(groups[rows], return_inverse=True)[1]
        inner = splits.split(self.y[rows], 1, rng, None, groups)
        return rows[inner.train[0]], rows[inner.held_out[0]]


def _at_most(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
