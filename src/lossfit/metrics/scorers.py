"""The metrics in the form that scikit-learn's searches take."""

from collections.abc import Callable
from typing import Any

from lossfit.metrics import deciles, errors, ranking


def _total_miss(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    return abs(errors.total_ratio(y, prediction, sample_weight) - 1)


OF_ORDER = ("normalized_gini", "xauc", "spearman", "nonzero_auc")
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
    the ratio's distance from 1. "crps" needs an estimator with `predict_distribution`. A model's
    censoring and exposure are allowed for, as by `capped` and `rates`.
    """
    from lossfit.metrics.search import Scorer  # scikit-learn is slow to import

    if name == "crps" and options:
        raise TypeError(f"The crps scorer takes no options; got {', '.join(options)}.")
    if name not in ("crps", *GAINS, *LOSSES):
        raise ValueError(f"No scorer is named {name!r}. Use crps, {', '.join(GAINS | LOSSES)}.")
    return Scorer(name, options)
