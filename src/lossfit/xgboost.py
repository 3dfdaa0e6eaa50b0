"""Heads in your own `xgboost.train` call.

booster = xgboost.train({**mine, **params(head)}, dmatrix, obj=objective(head))
head.distribution(raw(booster, dmatrix))
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossfit.heads import Head
from lossfit.heads.boosters import Objective, require_head, safe_steps
from lossfit.heads.rows import Rows


def params(head: Head) -> dict[str, Any]:
    """The parameters that XGBoost needs beside this head's `objective`."""
    require_head(head)
    return {
        "num_target": head.n_outputs,
        "base_score": 0.0,
        "disable_default_eval_metric": True,
        **safe_steps(head),
    }


def objective(
    head: Head, *, context: Any = None, censored: Any = None
) -> Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]:
    """For `obj`. The matrix's weights are applied.

    `context` and `censored` have one entry for each training row.
    """
    return _Objective(head, context, censored)


def metric(
    head: Head, *, context: Any = None, censored: Any = None, dataset: Any = None
) -> Callable[[np.ndarray, Any], list[tuple[str, float]]]:
    """For `custom_metric`: a list that holds the head's weighted mean loss.

    `context` and `censored` have one entry for each row of the validation set. With several sets,
    limit each metric to its own `dataset`, and add their lists.
    """
    loss = _Objective(head, context, censored).loss

    def score(scores: np.ndarray, scored: Any) -> list[tuple[str, float]]:
        return [(head.name, loss(scores, scored))] if dataset in (None, scored) else []

    return score


def raw(booster: Any, X: Any) -> np.ndarray:
    """The raw outputs for a `DMatrix`, of shape (rows, outputs). After early stopping they are
    those of the best round."""
    rounds = int(booster.attr("best_iteration") or -1) + 1  # 0 means all
    return booster.predict(X, output_margin=True, strict_shape=True, iteration_range=(0, rounds))


class _Objective(Objective):
    def rows(self, dataset: Any) -> Rows:
        # A matrix hands out copies, and can be given new labels, so their values are compared.
        y, weight = dataset.get_label(), dataset.get_weight()
        if len(y) != dataset.num_row():
            raise ValueError(
                f"The DMatrix needs one label for each of its {dataset.num_row():,} rows, but has "
                f"{len(y):,}."
            )
        content = y.tobytes(), weight.tobytes()
        if self.encoded.get(id(dataset), [None])[0] != content:
            rows = self.encode(y, weight if len(weight) else None, self.context_of(y))
            self.encoded[id(dataset)] = content, rows
        return self.encoded[id(dataset)][1]
