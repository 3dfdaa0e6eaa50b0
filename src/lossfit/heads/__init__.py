"""Heads: each turns a model's raw outputs into a loss, a prediction and often a distribution."""

from lossfit.heads.base import Head
from lossfit.heads.beta import Beta
from lossfit.heads.buckets import Buckets
from lossfit.heads.counts import Geometric, NegativeBinomial, Poisson
from lossfit.heads.gamma import Gamma
from lossfit.heads.hurdle import ZILN, ZIGamma
from lossfit.heads.lognormal import LogNormal
from lossfit.heads.mixture import Mixture
from lossfit.heads.ordinal import Ordinal
from lossfit.heads.point import MAE, MSE, Huber
from lossfit.heads.quantile import Quantile
from lossfit.heads.registry import from_dict, get, names, register
from lossfit.heads.symmetric import Laplace, Normal, StudentT
from lossfit.heads.tweedie import Tweedie
from lossfit.heads.von_mises import VonMises
from lossfit.heads.watch_time import WatchTime
from lossfit.heads.weighted_logistic import WeightedLogistic

__all__ = [
    "MAE",
    "MSE",
    "ZILN",
    "Beta",
    "Buckets",
    "Gamma",
    "Geometric",
    "Head",
    "Huber",
    "Laplace",
    "LogNormal",
    "Mixture",
    "NegativeBinomial",
    "Normal",
    "Ordinal",
    "Poisson",
    "Quantile",
    "StudentT",
    "Tweedie",
    "VonMises",
    "WatchTime",
    "WeightedLogistic",
    "ZIGamma",
    "from_dict",
    "get",
    "names",
    "register",
]
