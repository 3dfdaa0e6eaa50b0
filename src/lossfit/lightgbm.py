"""Heads in your own `lightgbm.train` call.

booster = lightgbm.train({**mine, **params(head)}, dataset, feval=metric(head))
head.distribution(raw(booster, X))
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossfit.heads import Head, labels
from lossfit.heads import context as contexts
from lossfit.heads.context import Context
from lossfit.heads.rows import Rows

LARGEST_STEP = 2.0  # of a leaf, in raw outputs and before the learning rate


def params(head: Head, *, context: Any = None, censored: Any = None) -> dict[str, Any]:
    """The parameters that make LightGBM train this head. The dataset's weights are applied.

    `context` and `censored` have one entry for each training row.
    """
    return {
        "objective": _Objective(head, context, censored),
        "num_class": head.n_outputs,
        "metric": "None",
        "feature_pre_filter": False,  # a constant column is fatal to a custom objective otherwise
        **safe_steps(head),
    }


def metric(
    head: Head, *, context: Any = None, censored: Any = None, dataset: Any = None
) -> Callable[[np.ndarray, Any], Any]:
    """For `feval`: the head's weighted mean loss.

    `context` and `censored` have one entry for each row of the validation set. With several sets,
    give `feval` a list of metrics, each limited to its own `dataset`.
    """
    score = _Objective(head, context, censored).metric
    if dataset is None:
        return score
    return lambda scores, scored: score(scores, scored) if scored is dataset else []


def raw(booster: Any, X: Any) -> np.ndarray:
    """The booster's raw outputs as heads take them: (rows, outputs), even for one output."""
    return booster.predict(X, raw_score=True).reshape(-1, booster.num_model_per_iteration())


def safe_steps(head: Head) -> dict[str, Any]:
    """Newton steps need a limit, unless the outputs are plain positions on the labels' line."""
    is_position = "shift" in head.invariances and not head.has_distribution
    return {} if is_position else {"max_delta_step": LARGEST_STEP}


class _Objective:
    def __init__(self, head: Head, context: Any = None, censored: Any = None) -> None:
        if not isinstance(head, Head):
            raise TypeError(f"Expected a head, such as heads.ZILN().fitted(y); got {head!r}.")
        given = contexts.entries(head, context, censored)
        contexts.require_complete(head.carrying(given))
        self.head, self.context = head, {n: labels.as_numbers(x, n) for n, x in given.items()}
        self.described: np.ndarray | None = None  # the labels of the rows that `context` is for
        self.encoded: dict[int, tuple[Any, Any, Rows]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A booster's parameters are copied and pickled with it, which the labels must not be.
        return type(self), (self.head, self.context)

    def __call__(self, scores: np.ndarray, dataset: Any) -> tuple[np.ndarray, np.ndarray]:
        raw = scores.reshape(len(scores), -1)
        gradient, curvature = self._rows(dataset).derivatives(self.head, raw)
        return gradient.reshape(scores.shape), curvature.reshape(scores.shape)

    def metric(self, scores: np.ndarray, dataset: Any) -> tuple[str, float, bool]:
        loss = self._rows(dataset).loss(self.head, scores.reshape(len(scores), -1))
        return self.head.name, loss, False

    def _rows(self, dataset: Any) -> Rows:
        # Holding the labels keeps their id from passing to another array.
        y, given = dataset.get_label(), dataset.get_weight()
        if id(y) not in self.encoded or self.encoded[id(y)][1] is not given:
            weight = labels.as_weights(given, len(y))
            kept, context = weight > 0, self._context(dataset, y)
            context = {name: contexts.as_column(name, x, kept) for name, x in context.items()}
            self.head.check_rows(labels.as_numbers(y, "y"), context, kept)
            usable = np.where(kept, np.arange(len(y)), weight.argmax())
            rows = Rows(self.head, y[usable], weight, context=contexts.taken(context, usable))
            self.encoded[id(y)] = y, given, rows
        return self.encoded[id(y)][2]

    def _context(self, dataset: Any, y: np.ndarray) -> Context:
        """The context of these rows. A fold of `lightgbm.cv` takes its part of the whole."""
        columns = {name: x for name, x in self.context.items() if x.ndim}
        if not columns:
            return self.context
        rows = slice(None)
        if dataset.used_indices is not None and any(len(x) != len(y) for x in columns.values()):
            y, rows = dataset.reference.get_label(), dataset.used_indices
        advice = "Give each validation set a metric of its own: metric(head, ..., dataset=...)."
        for name, x in columns.items():
            if len(x) != len(y):
                raise ValueError(
                    f"{name} has {len(x):,} entries, but a dataset has {len(y):,} rows. {advice}"
                )
        if self.described is not None and not np.array_equal(self.described, y, equal_nan=True):
            raise ValueError(f"One {next(iter(columns))} cannot describe two datasets. {advice}")
        self.described = y
        return {**self.context, **contexts.taken(columns, rows)}
