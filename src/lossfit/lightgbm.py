"""Heads in your own `lightgbm.train` call.

booster = lightgbm.train({**mine, **params(head)}, dataset, feval=metric(head))
head.distribution(raw(booster, X))
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossfit.heads import Head
from lossfit.heads.boosters import Objective, safe_steps
from lossfit.heads.context import Context, taken
from lossfit.heads.rows import Rows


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


class _Objective(Objective):
    def metric(self, scores: np.ndarray, dataset: Any) -> tuple[str, float, bool]:
        return self.head.name, self.loss(scores, dataset), False

    def rows(self, dataset: Any) -> Rows:
        # Holding the labels keeps their id from passing to another array.
        y, weight = dataset.get_label(), dataset.get_weight()
        if id(y) not in self.encoded or self.encoded[id(y)][1] is not weight:
            self.encoded[id(y)] = y, weight, self.encode(y, weight, self._context(dataset, y))
        return self.encoded[id(y)][2]

    def _context(self, dataset: Any, y: np.ndarray) -> Context:
        """The context of these rows. A fold of `lightgbm.cv` takes its part of the whole."""
        columns = {name: x for name, x in self.context.items() if x.ndim}
        if dataset.used_indices is None or all(len(x) == len(y) for x in columns.values()):
            return self.context_of(y)
        whole = self.context_of(dataset.reference.get_label())
        return {**whole, **taken(columns, dataset.used_indices)}
