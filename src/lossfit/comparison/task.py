"""What the user passed to `compare`, checked, and the rows that train and score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from lossfit import heads
from lossfit.features import Table
from lossfit.heads import context as contexts
from lossfit.heads import labels
from lossfit.heads.context import CENSORED, EXPOSURE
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
    name: str | None  # of the labels
    is_weighted: bool
    context: dict[str, np.ndarray] = field(default_factory=dict)  # censored and exposure, if given
    context_columns: dict[str, str] = field(default_factory=dict)  # those that X held, by entry
    duration: str | None = None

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
        context: Mapping[str, Any] | None = None,
        duration: str | None = None,
    ) -> Self:
        order = labels.declared_order(y) if order is None else order
        if order is not None and period is not None:
            raise ValueError("A target is ordered categories or an angle, not both.")
        reader = heads.Ordinal(order=order) if period is None else heads.VonMises(period=period)
        given = {entry: x for entry, x in (context or {}).items() if x is not None}
        named = {entry: x for entry, x in given.items() if isinstance(x, str)}
        table = Table(X)
        given |= {entry: _column(table, entry, name) for entry, name in named.items()}
        if named:
            table = Table(table._data.drop([table._keys[name] for name in set(named.values())]))
        if duration is not None:
            _column(table, "duration", duration)
        problem = Problem.of([reader], table._data, y, sample_weight, None, time, groups)
        numbers = problem.sample.y if period is None else problem.sample.y % period
        if len(numbers) < FEWEST_ROWS:
            raise ValueError(f"Comparing needs at least {FEWEST_ROWS} rows; got {len(numbers)}.")
        if numbers.min() == numbers.max():
            raise ValueError("The target is the same on every row, so there is nothing to compare.")
        kept, name = labels.as_weights(sample_weight, table.rows) > 0, getattr(y, "name", None)
        task = cls(
            table=table if kept.all() else table.filter(kept),
            y=numbers,
            weight=problem.sample.weight,
            time=problem.time,
            groups=problem.groups,
            period=period,
            order=None if order is None else list(order),
            name=None if name in (None, "") else str(name),
            is_weighted=sample_weight is not None,
            context={entry: contexts.as_column(entry, x, kept)[kept] for entry, x in given.items()},
            context_columns=named,
            duration=duration,
        )
        if CENSORED in given and period is not None:
            raise ValueError("Angles cannot be censored: a circle has no lower bounds.")
        if not task.is_amount and (EXPOSURE in given or duration is not None):
            raise ValueError(
                f"{'An exposure' if EXPOSURE in given else 'A duration'} needs a target that is an "
                "amount: never negative, and neither an angle nor categories."
            )
        return task

    @property
    def target(self) -> str:
        return self.name or "y"

    @property
    def exposure(self) -> np.ndarray | None:
        return self.context.get(EXPOSURE)

    @property
    def censored(self) -> np.ndarray | None:
        return self.context.get(CENSORED)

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

    def as_given(self) -> tuple[Any, dict[str, Any]]:
        """X and the keywords for `Regressor.fit`, such that the model remembers named columns."""
        rows = np.arange(len(self.y))
        X = self.features(rows)
        for entry, name in self.context_columns.items():
            X = X.with_columns(nw.new_series(name, self.context[entry], backend=X.implementation))
        return X, {**self.keywords(rows), **self.context, **self.context_columns}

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


def _column(table: Table, role: str, name: Any) -> np.ndarray:
    if not (isinstance(name, str) and table.named and name in table.names):
        shown = repr(name) if isinstance(name, str) else type(name).__name__
        raise ValueError(f"{role} must name a column of the data frame X; got {shown}.")
    return labels.as_numbers(np.asarray(table.column(name)), f"Column {name!r}")


def _at_most(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
