"""Scoring a fitted estimator, with the censoring and exposure that it was fitted with."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from lossfit.metrics import censoring, probabilistic
from lossfit.metrics.exposure import rates
from lossfit.metrics.scorers import GAINS, LOSSES, OF_ORDER


class Scorer(BaseEstimator):
    """`make_scorer` can call only scikit-learn's own methods, and never shows a metric X.

    As an estimator with a `score` method, this gets `set_score_request` for metadata routing.
    """

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.name, self.options = name, options

    def score(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        censored: Any = None,
        exposure: Any = None,
    ) -> float:
        model, rows = _innermost(estimator, X)
        censored = _entry("censored", censored, model, rows)
        exposure = _entry("exposure", exposure, model, rows)
        is_exposed = "exposure" in getattr(model, "context_columns_", {})
        context, horizon = {"exposure": exposure} if is_exposed else {}, math.inf
        if self.name == "crps" or censored is not None:
            distribution, y = _distribution(model, rows, context), _as_places(y, model)
            if censored is not None:
                y, sample_weight, horizon = censoring.capped(y, censored, sample_weight)
            if self.name == "crps":
                return -probabilistic.crps(y, distribution, sample_weight, horizon=horizon)
            cap = math.inf if self.name in OF_ORDER else horizon
            prediction = censoring.capped_mean(distribution, cap)
        else:
            prediction = model.predict(rows, **context)
        if exposure is not None and self.name in (*OF_ORDER, "decile_mape"):
            y, prediction, sample_weight = rates(y, prediction, exposure, sample_weight)
        found = (GAINS | LOSSES)[self.name](
            y, prediction, sample_weight=sample_weight, **self.options
        )
        return found if self.name in GAINS else -found

    __call__ = score

    def _accept_sample_weight(self) -> bool:
        """A search asks this of each of its scorers before it passes weights on."""
        return True


def _innermost(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The model within searches and pipelines, which forward only scikit-learn's own methods."""
    while hasattr(estimator, "best_estimator_") or hasattr(estimator, "steps"):
        if hasattr(estimator, "steps"):
            for _, step in estimator.steps[:-1]:
                X = step.transform(X) if hasattr(step, "transform") else X
            estimator = estimator[-1]
        else:
            estimator = estimator.best_estimator_
    return estimator, X


def _entry(name: str, given: Any, model: Any, X: Any) -> Any:
    remembered = getattr(model, "context_columns_", {})
    if given is None and name not in remembered:
        return None
    source = remembered[name] if given is None else given
    if isinstance(source, str) and source in getattr(X, "columns", ()):
        return X[source]
    if source is None or isinstance(source, str):
        raise ValueError(
            f"The model was fitted with {name}, so the scorer needs it too. Keep it in X and give "
            f"fit the column's name, or route it: scorer(...).set_score_request({name}=True)."
        )
    return source


def _distribution(model: Any, X: Any, context: dict[str, Any]) -> Any:
    if not hasattr(model, "predict_distribution"):
        raise TypeError(
            f"CRPS and censored labels need predict_distribution, which {type(model).__name__} "
            "lacks."
        )
    return model.predict_distribution(X, **context)


def _as_places(y: Any, model: Any) -> Any:
    """A distribution numbers ordered categories by their places."""
    if not hasattr(model, "heads_") or (order := model.heads_[0].order) is None:
        return y
    places = {level: place for place, level in enumerate(order)}
    return [places.get(label, np.nan) for label in np.asarray(y).ravel().tolist()]
