"""Scores for predictions. All take weights, and none depends on the order of the rows."""

from lossfit.metrics.censoring import Capped, capped, capped_mean
from lossfit.metrics.deciles import Deciles, decile_mape, decile_table, gain_curve
from lossfit.metrics.errors import (
    angular_error,
    mae,
    pinball,
    rmse,
    total_ratio,
    tweedie_deviance,
    weighted_kappa,
)
from lossfit.metrics.exposure import Rates, rates
from lossfit.metrics.probabilistic import Coverage, coverage, crps, pit
from lossfit.metrics.ranking import nonzero_auc, normalized_gini, spearman, xauc
from lossfit.metrics.scorers import scorer

__all__ = [
    "Capped",
    "Coverage",
    "Deciles",
    "Rates",
    "angular_error",
    "capped",
    "capped_mean",
    "coverage",
    "crps",
    "decile_mape",
    "decile_table",
    "gain_curve",
    "mae",
    "nonzero_auc",
    "normalized_gini",
    "pinball",
    "pit",
    "rates",
    "rmse",
    "scorer",
    "spearman",
    "total_ratio",
    "tweedie_deviance",
    "weighted_kappa",
    "xauc",
]
