"""What the adapters for boosting libraries share."""

from typing import Any

import numpy as np

from lossfit.heads import context as contexts
from lossfit.heads import labels
from lossfit.heads.base import Head
from lossfit.heads.context import Context
from lossfit.heads.rows import Rows

LARGEST_STEP = 2.0  # of a leaf, in raw outputs and before the learning rate


def safe_steps(head: Head) -> dict[str, Any]:
    """Newton steps need a limit, unless the outputs are plain positions on the labels' line."""
    is_position = "shift" in head.invariances and not head.has_distribution
    return {} if is_position else {"max_delta_step": LARGEST_STEP}


def require_head(head: Any) -> None:
    if not isinstance(head, Head):
        raise TypeError(f"Expected a head, such as heads.ZILN().fitted(y); got {head!r}.")


class Objective:
    """A head's derivatives and loss on a library's datasets."""

    advice = "Give each validation set a metric of its own: metric(head, ..., dataset=...)."

    def __init__(self, head: Head, context: Any = None, censored: Any = None) -> None:
        require_head(head)
        given = contexts.entries(head, context, censored)
        contexts.require_complete(head.carrying(given))
        self.head, self.context = head, {n: labels.as_numbers(x, n) for n, x in given.items()}
        self.described: np.ndarray | None = None  # the labels of the rows that `context` is for
        self.encoded: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A booster's parameters are copied and pickled with it, which the labels must not be.
        return type(self), (self.head, self.context)

    def __call__(self, scores: np.ndarray, dataset: Any) -> tuple[np.ndarray, np.ndarray]:
        raw = scores.reshape(len(scores), -1)
        gradient, curvature = self.rows(dataset).derivatives(self.head, raw)
        return gradient.reshape(scores.shape), curvature.reshape(scores.shape)

    def loss(self, scores: np.ndarray, dataset: Any) -> float:
        return self.rows(dataset).loss(self.head, scores.reshape(len(scores), -1))

    def rows(self, dataset: Any) -> Rows:
        """The dataset's labels and weights through `encode`, which need not run every round."""
        raise NotImplementedError

    def encode(self, y: np.ndarray, weight: np.ndarray | None, context: Context) -> Rows:
        weight = labels.as_weights(weight, len(y))
        kept = weight > 0
        context = {name: contexts.as_column(name, x, kept) for name, x in context.items()}
        self.head.check_rows(labels.as_numbers(y, "y"), context, kept)
        usable = np.where(kept, np.arange(len(y)), weight.argmax())
        return Rows(self.head, y[usable], weight, context=contexts.taken(context, usable))

    def context_of(self, y: np.ndarray) -> Context:
        """The context, if it can be that of the rows with these labels."""
        columns = {name: x for name, x in self.context.items() if x.ndim}
        for name, x in columns.items():
            if len(x) != len(y):
                sizes = f"{len(x):,} entries, but a dataset has {len(y):,} rows"
                raise ValueError(f"{name} has {sizes}. {self.advice}")
            if self.described is not None and not np.array_equal(self.described, y, equal_nan=True):
                raise ValueError(f"One {name} cannot describe two datasets. {self.advice}")
        self.described = y
        return self.context
