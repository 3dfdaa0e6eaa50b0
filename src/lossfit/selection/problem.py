"""What the user passed to `fit`, checked and turned into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lossfit import heads, sources
from lossfit.engines.base import Folds, Sample
from lossfit.features import Features, Table
from lossfit.heads import Head, labels
from lossfit.heads.context import EXPOSURE, require_honoured, taken
from lossfit.heads.rows import Observed
from lossfit.selection import splits


@dataclass(frozen=True)
class Problem:
    heads: list[Head] | None  # None leaves the choice open
    features: Features
    sample: Sample  # the rows to learn from, then those of any eval_set
    own_rows: int
    time: np.ndarray | None
    groups: np.ndarray | None
    context_columns: sources.Columns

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
        context: dict[str, Any] | None = None,
    ) -> Self:
        """`context` gives each entry as an array, or as the name of a column of X."""
        if given is None and labels.declared_order(y) is not None:
            given = [heads.Ordinal()]
        readers = [head.for_labels(y) for head in given or [heads.Ordinal()]]
        context = _with_own_columns(readers if given else [], context or {})
        columns = sources.columns_of(context)
        table, observed, kept = weighted_rows(readers, X, y, sample_weight, context)
        features = Features.fit(sources.features_of(table, columns))
        sample = sample_of(features, table, observed)
        if eval_set is not None:
            if time is not None or groups is not None:
                raise ValueError(
                    "eval_set is the validation split: give no time or groups with it."
                )
            try:
                table, observed, _ = weighted_rows(readers, *_unpacked(eval_set, columns), features)
                sample = joined([sample, sample_of(features, table, observed)])
            except ValueError as error:
                raise ValueError(f"In eval_set: {error}") from None
        return cls(
            None if given is None else readers,
            features,
            sample,
            int(kept.sum()),
            splits.ranks(time, "time", kept, ordered=True),
            splits.ranks(groups, "groups", kept, ordered=False),
            columns,
        )

    @property
    def own(self) -> np.ndarray:
        """A mask of the rows that the final model may learn from."""
        return np.arange(len(self.sample.y)) < self.own_rows

    @property
    def has_eval_set(self) -> bool:
        return self.own_rows < len(self.sample.y)

    def thinned(self, most: int, seed: int) -> Self:
        """About this many of its own rows, at random, and up to a quarter as many more held out."""
        share = most / self.own_rows
        chances = np.where(self.own, share, most / 4 / max(len(self.own) - self.own_rows, 1))
        rows = np.flatnonzero(np.random.default_rng(seed).random(len(chances)) < chances)
        own = rows[rows < self.own_rows]
        y, weight, context = self.sample.observed(rows)
        sample = self.sample._replace(X=self.sample.X[rows], y=y, weight=weight, context=context)
        time, groups = (
            None if ranks is None else np.unique(ranks[own], return_inverse=True)[1]
            for ranks in (self.time, self.groups)
        )
        return replace(self, sample=sample, own_rows=len(own), time=time, groups=groups)

    def folds(self, count: int, seed: int) -> Folds:
        if self.has_eval_set:
            return Folds(self.own[None], ~self.own[None])
        rng = np.random.default_rng(seed)
        return splits.split(self.sample.y, count, rng, self.time, self.groups)


def _with_own_columns(given: list[Head], context: dict[str, Any]) -> dict[str, Any]:
    """The context, which all the heads must honour, and the columns that some of them name."""
    for head in given:
        for name in context:
            require_honoured(head, name)
    named = [head.reads for head in given if head.reads and head.reads != EXPOSURE]
    return {**context, **{name: name for name in named}}


def weighted_rows(
    readers: list[Head],
    X: Any,
    y: Any,
    sample_weight: Any,
    context: dict[str, Any],
    features: Features | None = None,
) -> tuple[Table, Observed, np.ndarray]:
    """The rows of positive weight, and a mask of them. The others leave no trace."""
    table = Table(X)
    numbers = readers[0].as_numbers(labels.as_column(y, "y"))
    if len(numbers) != table.rows:
        raise ValueError(f"X has {table.rows:,} rows, but y has {len(numbers):,}.")
    if not table.rows:
        raise ValueError("Found 0 sample(s): there are no rows to fit.")
    weight = labels.as_weights(sample_weight, table.rows)
    kept = weight > 0
    values = sources.read(table, context, kept, features)
    for head in readers:
        head.check_rows(numbers, values, kept)
    if kept.all():
        return table, Observed(numbers, weight, values), kept
    return table.filter(kept), Observed(numbers[kept], weight[kept], taken(values, kept)), kept


def sample_of(features: Features, table: Table, observed: Observed) -> Sample:
    names = tuple(features.columns[owner].name for owner in features.owners)
    return Sample(features.transform(table), features.levels, *observed, names)


def joined(parts: Sequence[Sample]) -> Sample:
    return parts[0]._replace(
        X=np.concatenate([part.X for part in parts]),
        y=np.concatenate([part.y for part in parts]),
        weight=np.concatenate([part.weight for part in parts]),
        context={n: np.concatenate([part.context[n] for part in parts]) for n in parts[0].context},
    )


def _unpacked(eval_set: Any, columns: sources.Columns) -> tuple[Any, Any, Any, dict[str, Any]]:
    if isinstance(eval_set, list) and len(eval_set) == 1:  # as the boosters' estimators take it
        eval_set = eval_set[0]
    is_whole = isinstance(eval_set, list | tuple) and len(eval_set) in (2, 3, 4)
    if not is_whole or isinstance(eval_set[0], tuple):
        raise TypeError("eval_set must be one (X, y) or (X, y, sample_weight).")
    X, y, sample_weight, given = [*eval_set, None, None][:4]
    context = {**columns, **(given or {})}
    if context.keys() != columns.keys() or any(source is None for source in context.values()):
        wanted = ", ".join(f"{name!r}: ..." for name, column in columns.items() if column is None)
        raise ValueError(f"give its own context, as in (X, y, sample_weight, {{{wanted}}}).")
    return X, y, sample_weight, context
