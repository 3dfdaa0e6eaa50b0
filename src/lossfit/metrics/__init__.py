"""Scores for predictions. All take weights, and none depends on the order of the rows."""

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
from lossfit.metrics.probabilistic import Coverage, coverage, crps, pit
from lossfit.metrics.ranking import nonzero_auc, normalized_gini, spearman, xauc
from lossfit.metrics.scorers import scorer

__all__ = [
    "Coverage",
    "Deciles",
    "angular_error",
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
    "rmse",
    "scorer",
    "spearman",
    "total_ratio",
    "tweedie_deviance",
    "weighted_kappa",
    "xauc",
]
