"""The titles and digits of scores, alike in every table."""

import math
from collections.abc import Iterable

TITLES = {
    "crps": "CRPS",
    "rmse": "RMSE",
    "mae": "MAE",
    "gini": "Gini",
    "normalized_gini": "Gini",
    "xauc": "XAUC",
    "group_xauc": "Group XAUC",
    "spearman": "Spearman",
    "deviance": "Deviance",
    "tweedie_deviance": "Deviance",
    "decile_mape": "Decile MAPE",
    "total_ratio": "Total",
    "nonzero_auc": "AUC y > 0",
    "angular_error": "Angle error",
    "weighted_kappa": "Kappa",
    "coverage": "90% cover",
}
MEANINGS = {
    "crps": "the error of the whole predicted distribution, in the target's units; lower is better",
    "rmse": "the root mean squared error of the prediction",
    "mae": "the mean absolute error, of the median where there is a distribution",
    "gini": "how well predictions order the rows: 0 is chance and 1 is perfect",
    "xauc": "the share of pairs of rows that are put in the right order",
    "group_xauc": "the share of pairs within a group that are put in the right order",
    "spearman": "the correlation of ranks",
    "deviance": "Tweedie's, at power 1.5; lower is better",
    "decile_mape": "the mean relative gap between predicted and actual, over tenths of the rows",
    "total_ratio": "predicted over actual; 1 is right",
    "nonzero_auc": "how well predictions tell positive rows from zeros",
    "angular_error": "the mean length of the shorter arc from prediction to label",
    "weighted_kappa": "agreement between ratings: 0 is chance and 1 is perfect",
    "coverage": "the share of labels within their 90% interval",
}
MEANINGS |= {"normalized_gini": MEANINGS["gini"], "tweedie_deviance": MEANINGS["deviance"]}
_OF_ORDER = ("gini", "normalized_gini", "xauc", "group_xauc", "spearman", "nonzero_auc")
_FORMATS = {"total_ratio": ".2f", "coverage": ".1%", "decile_mape": ".1%", "weighted_kappa": ".3f"}
_FORMATS |= dict.fromkeys(_OF_ORDER, ".3f")
ABSENT = "–"


def title(score: str) -> str:
    return TITLES.get(score, score.replace("_", " "))


def column_format(score: str, values: Iterable[float | None]) -> str:
    """One format for a column, which gives its least value four digits."""
    if score in _FORMATS:
        return _FORMATS[score]
    least = min((abs(x) for x in values if x and math.isfinite(x)), default=1.0)
    if not 1e-4 <= least < 1e9:
        return ".3e"
    return f",.{max(3 - math.floor(math.log10(least)), 0)}f"


def cell(value: float | None, form: str) -> str:
    if value is None or math.isnan(value):
        return ABSENT
    return format(value, form if abs(value) < 1e10 else ".3e")
