"""What the user passed to `compare`, checked, and the rows that train and score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from lossfit import heads, sources
from lossfit.features import Table
from lossfit.heads import labels
from lossfit.heads.context import CENSORED, EXPOSURE
from lossfit.selection import splits
from lossfit.selection.diagnosis import Shape
from lossfit.selection.problem import weighted_rows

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
    context: dict[str, np.ndarray]  # censored and exposure, if given
    context_columns: dict[str, str]  # those that X held, by entry
    duration: str | None

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        time: Any = None,
        groups: Any = None,
        period: float | None = None,
        order: Sequence[Any] | None = None,
        duration: str | None = None,
        **context: Any,
    ) -> Self:
        order = labels.declared_order(y) if order is None else order
        if order is not None and period is not None:
            raise ValueError("A target is ordered categories or an angle, not both.")
        reader = heads.Ordinal(order=order) if period is None else heads.VonMises(period=period)
        given, table = sources.given(**context), Table(X)
        named = {entry: x for entry, x in given.items() if isinstance(x, str)}
        for role, name in sources.given(**named, duration=duration).items():
            if not (isinstance(name, str) and table.named and name in table.names):
                shown = repr(name) if isinstance(name, str) else type(name).__name__
                raise ValueError(f"{role} must name a column of the data frame X; got {shown}.")
        if duration is not None:
            table.numbers(duration)  # or else only watch_time would fail
        table, observed, kept = weighted_rows([reader], table._data, y, sample_weight, given)
        numbers = observed.y if period is None else observed.y % period
        if len(numbers) < FEWEST_ROWS:
            raise ValueError(f"Comparing needs at least {FEWEST_ROWS} rows; got {len(numbers)}.")
        if numbers.min() == numbers.max():
            raise ValueError("The target is the same on every row, so there is nothing to compare.")
        name = getattr(y, "name", None)
        task = cls(
            table=sources.features_of(table, dict(named)),
            y=numbers,
            weight=observed.weight,
            time=splits.ranks(time, "time", kept, ordered=True),
            groups=splits.ranks(groups, "groups", kept, ordered=False),
            period=period,
            order=None if order is None else list(order),
            name=None if name in (None, "") else str(name),
            is_weighted=sample_weight is not None,
            context=dict(observed.context),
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
        return labels.from_codes(self.y, self.order)

    def without(self, names: Sequence[str]) -> Self:
        """An array's columns are blanked instead of dropped, since its models go by position."""
        if not names:
            return self
        if self.table.named:
            return replace(self, table=self.table.without(set(names)))
        rest = self.table._data.astype(object if self.table.matrix is None else float)
        rest[:, np.isin(self.table.names, names)] = 0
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


def _at_most(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
