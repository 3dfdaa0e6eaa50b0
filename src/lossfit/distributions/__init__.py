"""Predictive distributions: one for each row, all with the interface of `Distribution`."""

from lossfit.distributions.base import Distribution, Terms
from lossfit.distributions.binned import Binned
from lossfit.distributions.binning import Binning
from lossfit.distributions.gamma import Gamma
from lossfit.distributions.hurdle import Hurdle
from lossfit.distributions.lognormal import LogNormal
from lossfit.distributions.normal import Normal

__all__ = ["Binned", "Binning", "Distribution", "Gamma", "Hurdle", "LogNormal", "Normal", "Terms"]
