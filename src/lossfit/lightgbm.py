"""Heads in your own `lightgbm.train` call.

booster = lightgbm.train({**mine, **params(head)}, dataset, feval=metric(head))
head.distribution(raw(booster, X))
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossfit.heads import Head, labels
from lossfit.heads.rows import Rows

LARGEST_STEP = 2.0  # of a leaf, in raw outputs and before the learning rate


def params(head: Head) -> dict[str, Any]:
    """The parameters that make LightGBM train this head. The dataset's weights are applied."""
    return {
        "objective": _Objective(head),
        "num_class": head.n_outputs,
        "metric": "None",
        "feature_pre_filter": False,  # a constant column is fatal to a custom objective otherwise
        **safe_steps(head),
    }


def metric(head: Head) -> Callable[[np.ndarray, Any], tuple[str, float, bool]]:
    """For `feval`: the head's weighted mean loss."""
    return _Objective(head).metric


def raw(booster: Any, X: Any) -> np.ndarray:
    """The booster's raw outputs as heads take them: (rows, outputs), even for one output."""
    return booster.predict(X, raw_score=True).reshape(-1, booster.num_model_per_iteration())


def safe_steps(head: Head) -> dict[str, Any]:
    """Newton steps need a limit, unless the outputs are plain positions on the labels' line."""
    is_position = "shift" in head.invariances and not head.has_distribution
    return {} if is_position else {"max_delta_step": LARGEST_STEP}


class _Objective:
    def __init__(self, head: Head) -> None:
        if not isinstance(head, Head):
            raise TypeError(f"Expected a head, such as heads.ZILN().fitted(y); got {head!r}.")
        self.head = head
        self.encoded: dict[int, tuple[Any, Any, Rows]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A booster's parameters are copied and pickled with it, which the labels must not be.
        return type(self), (self.head,)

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
            self.head.check_numbers(labels.as_numbers(y, "y"), weight > 0)
            usable = np.where(weight > 0, y, y[weight.argmax()])
            self.encoded[id(y)] = y, given, Rows(self.head, usable, weight)
        return self.encoded[id(y)][2]
