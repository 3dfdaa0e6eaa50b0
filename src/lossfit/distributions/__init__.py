"""Predictive distributions: one for each row, all with the interface of `Distribution`."""

from lossfit.distributions.base import Distribution, Terms
from lossfit.distributions.beta import Beta
from lossfit.distributions.binned import Binned
from lossfit.distributions.binning import Binning
from lossfit.distributions.gamma import Gamma
from lossfit.distributions.geometric import Geometric
from lossfit.distributions.hurdle import Hurdle
from lossfit.distributions.laplace import Laplace
from lossfit.distributions.lognormal import LogNormal
from lossfit.distributions.mixture import Mixture
from lossfit.distributions.negative_binomial import NegativeBinomial
from lossfit.distributions.normal import Normal
from lossfit.distributions.poisson import Poisson
from lossfit.distributions.student_t import StudentT
from lossfit.distributions.von_mises import VonMises
from lossfit.distributions.watch_time import WatchTime

__all__ = [
    "Beta",
    "Binned",
    "Binning",
    "Distribution",
    "Gamma",
    "Geometric",
    "Hurdle",
    "Laplace",
    "LogNormal",
    "Mixture",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "StudentT",
    "Terms",
    "VonMises",
    "WatchTime",
]
