"""The metrics in the form that scikit-learn's searches take."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossfit.metrics import deciles, errors, probabilistic, ranking


def _total_miss(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    return abs(errors.total_ratio(y, prediction, sample_weight) - 1)


GAINS: dict[str, Callable[..., float]] = {
    "normalized_gini": ranking.normalized_gini,
    "xauc": ranking.xauc,
    "spearman": ranking.spearman,
    "nonzero_auc": ranking.nonzero_auc,
    "weighted_kappa": errors.weighted_kappa,
}
LOSSES: dict[str, Callable[..., float]] = {
    "decile_mape": deciles.decile_mape,
    "total_ratio": _total_miss,
    "mae": errors.mae,
    "rmse": errors.rmse,
    "tweedie_deviance": errors.tweedie_deviance,
    "angular_error": errors.angular_error,
}


def scorer(name: str, **options: Any) -> Callable[..., float]:
    """A metric for `scoring=`. Greater is better, so losses are negated.

    `options` go to the metric, as in `scorer("angular_error", period=24)`. "total_ratio" scores
    the ratio's distance from 1. "crps" needs an estimator with `predict_distribution`.
    """
    from sklearn.metrics import make_scorer

    if name == "crps":
        if options:
            raise TypeError(f"The crps scorer takes no options; got {', '.join(options)}.")
        return _CRPSScorer()
    if name not in GAINS | LOSSES:
        raise ValueError(f"No scorer is named {name!r}. Use crps, {', '.join(GAINS | LOSSES)}.")
    return make_scorer((GAINS | LOSSES)[name], greater_is_better=name in GAINS, **options)


class _CRPSScorer:
    """`make_scorer` can call only scikit-learn's own prediction methods."""

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        while hasattr(estimator, "best_estimator_") or hasattr(estimator, "steps"):
            if hasattr(estimator, "steps"):  # a pipeline forwards no other methods either
                X = estimator[:-1].transform(X) if len(estimator) > 1 else X
                estimator = estimator[-1]
            else:
                estimator = estimator.best_estimator_
        if not hasattr(estimator, "predict_distribution"):
            raise TypeError(
                f"CRPS needs predict_distribution, which {type(estimator).__name__} lacks."
            )
        if hasattr(estimator, "heads_") and (order := estimator.heads_[0].order) is not None:
            places = {level: place for place, level in enumerate(order)}
            y = [places.get(label, np.nan) for label in np.asarray(y).ravel().tolist()]
        return -probabilistic.crps(y, estimator.predict_distribution(X), sample_weight)

    def _accept_sample_weight(self) -> bool:
        """A search asks this of each of its scorers before it passes weights on."""
        return True

    def __repr__(self) -> str:
        return "scorer('crps')"
