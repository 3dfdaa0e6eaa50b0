"""Heads: each turns a model's raw outputs into a loss, a prediction and often a distribution."""

from lossfit.heads.base import Head
from lossfit.heads.buckets import Buckets
from lossfit.heads.gamma import Gamma
from lossfit.heads.hurdle import ZILN, ZIGamma
from lossfit.heads.lognormal import LogNormal
from lossfit.heads.ordinal import Ordinal
from lossfit.heads.point import MAE, MSE, Huber
from lossfit.heads.registry import from_dict, get, names, register
from lossfit.heads.weighted_logistic import WeightedLogistic

__all__ = [
    "MAE",
    "MSE",
    "ZILN",
    "Buckets",
    "Gamma",
    "Head",
    "Huber",
    "LogNormal",
    "Ordinal",
    "WeightedLogistic",
    "ZIGamma",
    "from_dict",
    "get",
    "names",
    "register",
]
