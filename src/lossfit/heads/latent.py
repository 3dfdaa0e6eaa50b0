"""The chance that a standard logistic or normal variable lands in a window, with derivatives."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array


class Window:
    """The loss −log(F(upper) − F(lower)), where `gap` is upper − lower."""

    scale_information: ClassVar[float]  # Fisher's, for the log scale, were the buckets fine
    quantile: ClassVar[Callable[[np.ndarray], np.ndarray]]

    def __init__(self, lower: Array, upper: Array, gap: Array) -> None:
        self.xp, self.lower, self.upper, self.gap = backend.of(lower), lower, upper, gap

    @staticmethod
    def cdf(z: Array) -> Array:
        raise NotImplementedError

    def loss(self) -> Array:
        raise NotImplementedError

    def slopes(self) -> tuple[Array, Array]:
        """The loss's derivatives in `lower` and in `upper`."""
        raise NotImplementedError

    def bends(self) -> tuple[Array, Array, Array]:
        """Its second derivatives in `lower`, in `upper`, and in both."""
        raise NotImplementedError

    def pull(self) -> Array:
        """Its derivative as both ends move together."""
        low, high = self.slopes()
        return low + high

    def bend(self) -> Array:
        """Its second derivative as both ends move together."""
        raise NotImplementedError

    def stretch(self) -> Array:
        """Its derivative in the log of a factor on both ends."""
        low, high = self.slopes()
        return self.lower * low + self.upper * high


class Logistic(Window):
    scale_information = (3 + math.pi**2) / 9
    quantile = staticmethod(special.logit)

    def __init__(self, lower: Array, upper: Array, gap: Array) -> None:
        super().__init__(lower, upper, gap)
        self.narrowing = self.xp.one_minus_exp(gap)
        self.tails: tuple[Array, Array] | None = None

    @staticmethod
    def cdf(z: Array) -> Array:
        return backend.of(z).sigmoid(z)

    def loss(self) -> Array:
        xp = self.xp
        return xp.softplus(self.lower) + xp.softplus(-self.upper) - xp.log(self.narrowing)

    def slopes(self) -> tuple[Array, Array]:
        (below, above), squeeze = self._tails(), 1 / self.narrowing - 1
        return below + squeeze, -above - squeeze

    def bends(self) -> tuple[Array, Array, Array]:
        (below, above), squeeze = self._tails(), (1 / self.narrowing - 1) / self.narrowing
        return below * (1 - below) + squeeze, above * (1 - above) + squeeze, -squeeze

    def pull(self) -> Array:
        below, above = self._tails()
        return below - above

    def bend(self) -> Array:
        below, above = self._tails()
        return below * (1 - below) + above * (1 - above)

    def _tails(self) -> tuple[Array, Array]:
        if self.tails is None:
            self.tails = self.xp.sigmoid(self.lower), self.xp.sigmoid(-self.upper)
        return self.tails


class Gaussian(Window):
    scale_information = 2.0
    quantile = staticmethod(special.ndtri)

    def __init__(self, lower: Array, upper: Array, gap: Array) -> None:
        super().__init__(lower, upper, gap)
        xp = self.xp
        # Mirror the window into the lower tail, and take out the factor that would underflow.
        self.mirrored = lower + upper > 0
        near, far = xp.where(self.mirrored, -lower, upper), xp.where(self.mirrored, -upper, lower)
        self.depth = xp.where(near < 0, near, 0.0)
        height = near - self.depth
        self.near_density = xp.exp(-0.5 * height * height)
        self.far_density = xp.exp(-0.5 * xp.where(near < 0, -gap, far) * (far + self.depth))
        tail = 0.5 * xp.erfcx((height - self.depth) * math.sqrt(0.5))
        below_near = xp.where(near < 0, tail, 1 - tail * self.near_density)
        below_far = 0.5 * xp.erfcx(-far * math.sqrt(0.5)) * self.far_density
        self.chance = xp.clip(below_near - below_far, 1e-20)

    @staticmethod
    def cdf(z: Array) -> Array:
        return backend.of(z).ndtr(z)

    def loss(self) -> Array:
        return 0.5 * self.depth * self.depth - self.xp.log(self.chance)

    def slopes(self) -> tuple[Array, Array]:
        factor, where = 1 / (math.sqrt(math.tau) * self.chance), self.xp.where
        near, far = self.near_density * factor, self.far_density * factor
        return where(self.mirrored, near, far), -where(self.mirrored, far, near)

    def bends(self) -> tuple[Array, Array, Array]:
        low, high = self.slopes()
        return low * (low - self.lower), high * (high - self.upper), low * high

    def bend(self) -> Array:
        # One minus the variance of the truncated normal; the clip only removes rounding.
        return self.xp.clip(self.pull() ** 2 - self.stretch(), 1e-12, 1.0)


LATENTS: dict[str, type[Window]] = {"logit": Logistic, "probit": Gaussian}
