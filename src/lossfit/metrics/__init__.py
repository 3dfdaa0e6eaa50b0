"""Scores for predictions."""

from lossfit.metrics.ranking import normalized_gini

__all__ = ["normalized_gini"]
