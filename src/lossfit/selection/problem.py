"""What the user passed to `fit`, checked and turned into arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lossfit import heads
from lossfit.engines.base import Folds, Sample
from lossfit.features import Features, Table
from lossfit.heads import Head, labels
from lossfit.selection import splits


@dataclass(frozen=True)
class Problem:
    heads: list[Head] | None  # None leaves the choice open
    features: Features
    sample: Sample  # the rows to learn from, then those of any eval_set
    own_rows: int
    time: np.ndarray | None
    groups: np.ndarray | None

    @classmethod
    def of(
        cls,
        given: list[Head] | None,
        X: Any,
        y: Any,
        sample_weight: Any,
        eval_set: Any,
        time: Any,
        groups: Any,
    ) -> Self:
        if given is None and labels.declared_order(y) is not None:
            given = [heads.Ordinal()]
        readers = [head.for_labels(y) for head in given or [heads.Ordinal()]]
        table, numbers, weight, kept = _weighted_rows(readers, X, y, sample_weight)
        features = Features.fit(table)
        parts = [(features.transform(table), numbers, weight)]
        if eval_set is not None:
            if time is not None or groups is not None:
                raise ValueError(
                    "eval_set is the validation split: give no time or groups with it."
                )
            try:
                table, numbers, weight, _ = _weighted_rows(readers, *_unpacked(eval_set))
                parts.append((features.transform(table), numbers, weight))
            except ValueError as error:
                raise ValueError(f"In eval_set: {error}") from None
        matrix, numbers, weight = (
            map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]
        )
        return cls(
            None if given is None else readers,
            features,
            Sample(matrix, features.levels, numbers, weight),
            int(kept.sum()),
            splits.ranks(time, "time", kept, ordered=True),
            splits.ranks(groups, "groups", kept, ordered=False),
        )

    @property
    def own(self) -> np.ndarray:
        """A mask of the rows that the final model may learn from."""
        return np.arange(len(self.sample.y)) < self.own_rows

    @property
    def has_eval_set(self) -> bool:
        return self.own_rows < len(self.sample.y)

    def folds(self, count: int, seed: int) -> Folds:
        if self.has_eval_set:
            return Folds(self.own[None], ~self.own[None])
        rng = np.random.default_rng(seed)
        return splits.split(self.sample.y, count, rng, self.time, self.groups)


def _weighted_rows(
    readers: list[Head], X: Any, y: Any, sample_weight: Any = None
) -> tuple[Table, np.ndarray, np.ndarray, np.ndarray]:
    """The rows of positive weight, and a mask of them. The others leave no trace."""
    table = Table(X)
    numbers = readers[0].as_numbers(labels.as_column(y, "y"))
    if len(numbers) != table.rows:
        raise ValueError(f"X has {table.rows:,} rows, but y has {len(numbers):,}.")
    if not table.rows:
        raise ValueError("Found 0 sample(s): there are no rows to fit.")
    weight = labels.as_weights(sample_weight, table.rows)
    kept = weight > 0
    for head in readers:
        head.check_numbers(numbers, kept)
    if kept.all():
        return table, numbers, weight, kept
    return table.filter(kept), numbers[kept], weight[kept], kept


def _unpacked(eval_set: Any) -> tuple[Any, ...]:
    if isinstance(eval_set, list) and len(eval_set) == 1:  # as the boosters' estimators take it
        eval_set = eval_set[0]
    is_pair = isinstance(eval_set, list | tuple) and len(eval_set) in (2, 3)
    if not is_pair or isinstance(eval_set[0], tuple):
        raise TypeError("eval_set must be one (X, y) or (X, y, sample_weight).")
    return tuple(eval_set)
