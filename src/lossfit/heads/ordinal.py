"""The ordinal head: a score, a scale, and thresholds that all rows share."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import linalg

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Binning, Terms
from lossfit.heads import labels
from lossfit.heads.base import Constants, Target, require_choice
from lossfit.heads.binned import MAX_BUCKETS, BinnedHead
from lossfit.heads.latent import LATENTS, Window
from lossfit.heads.linked import levelled
from lossfit.heads.registry import register

FAR = 1e9  # stands for the outer buckets' infinite thresholds, and keeps 0 × ∞ out
LOG_SCALE_BOUNDS = (-5.0, 3.0)


@register
class Ordinal(BinnedHead):
    """P(y ≤ bucket k) = F((θ_k − score) / scale). Outputs: score, log scale.

    `link` is "logit" or "probit". `order` lists categories from lowest to highest; they are
    numbered from 0, and on NumPy arrays `predict` gives the median category.
    """

    name = "ordinal"
    n_buckets: int = 48
    edges: str | Sequence[float] = "tapered"
    link: str = "logit"
    row_scale: bool = True
    order: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("link", self.link, tuple(LATENTS))
        if self.order is not None:
            order = tuple(np.asarray(self.order, dtype=object).reshape(-1).tolist())
            if not 2 <= len(set(order)) == len(order) <= MAX_BUCKETS:
                raise ValueError(f"order must list 2 to {MAX_BUCKETS} different levels.")
            self.settle(order=order, invariances=())

    @property
    def n_outputs(self) -> int:
        return 2 if self.row_scale else 1

    @property
    def shaping(self) -> tuple[bool, ...]:
        return (False, True)[: self.n_outputs]

    @property
    def output_names(self) -> tuple[str, ...]:
        return ("score", "log_scale")[: self.n_outputs]

    @property
    def directions(self) -> tuple[int, ...]:
        return (1, 0)[: self.n_outputs]

    @property
    def thresholds(self) -> np.ndarray:
        return self._thresholds(np.empty(0))

    def as_numbers(self, y: Any) -> np.ndarray:
        return labels.as_numbers(y, "y") if self.order is None else labels.as_codes(y, self.order)

    def beside(self, y: Array, raw: Array) -> Array:
        named = self.order is not None and backend.is_numpy(y)
        return super().beside(self.as_numbers(y) if named else y, raw)

    def for_labels(self, y: Any) -> Self:
        order = None if self.order else labels.declared_order(y)
        return self if order is None else type(self)(**{**self.options(), "order": order})

    def fit_binning(self, y: np.ndarray, weight: np.ndarray) -> Binning:
        if self.order is None:
            return super().fit_binning(y, weight)
        return Ordinal(atoms=range(len(self.order))).fit_binning(y, weight)

    def fit_constants(self, y: np.ndarray, weight: np.ndarray) -> Constants:
        binning = self.fit_binning(y, weight)
        below, above = np.cumsum(binning.mass)[:-1], np.cumsum(binning.mass[::-1])[-2::-1]
        inverse = LATENTS[self.link].quantile
        start = np.where(
            below < 0.5, inverse(np.minimum(below, 0.5)), -inverse(np.minimum(above, 0.5))
        )
        steps = np.concatenate([start[:1], np.maximum(np.diff(start), 1e-9)])
        return {**binning._asdict(), "steps": steps, "shared": np.zeros(len(steps))}

    def encode(self, y: Array, raw: Array) -> Target:
        return (self._index(y),)

    def terms(self, raw: Array, target: Target) -> Terms:
        xp, (index,) = backend.of(raw), target
        window, inverse, damping = self._window(raw, index)

        def gradient() -> Array:
            parts = [-window.pull() * inverse]
            if self.row_scale:
                parts.append(-window.stretch() if damping is None else -window.stretch() * damping)
            return xp.stack(parts)

        def curvature() -> Array:
            bend = window.bend() * inverse * inverse
            scale = xp.zeros_like(bend) + window.scale_information
            return xp.stack([bend, scale][: self.n_outputs])

        def shared_gradient(weight: Array) -> Array:
            size = self.constants["shared"].shape[0] + 1
            lower, upper = (xp.sum_by(index, weight * inverse * d, size) for d in window.slopes())
            each = lower[1:] + upper[:-1]
            later = xp.sum(each) - xp.cumsum(each) + each  # a step moves all later thresholds
            return xp.concat([later[:1], later[1:] * self._steps(raw)[1:]])

        return Terms(window.loss, gradient, curvature, shared_gradient)

    def improved(self, raw: np.ndarray, target: Target, weight: np.ndarray) -> Self:
        """One Newton step on the thresholds, whose Hessian is tridiagonal."""
        (index,), thresholds = target, self.thresholds
        if len(thresholds) < 2:
            return self
        window, inverse, _ = self._window(raw, index)
        size, scaled = len(thresholds) + 1, weight * inverse
        lower, upper = (np.bincount(index, scaled * d, size) for d in window.slopes())
        scaled = scaled * inverse
        low, high, cross = (np.bincount(index, scaled * d, size) for d in window.bends())
        # A faint pull apart keeps the thresholds around an empty bucket from meeting.
        gaps = np.diff(thresholds)
        push, stiffness = np.pad(0.01 / gaps, 1), np.pad(0.01 / gaps**2, 1)
        gradient = (lower + push)[1:] + (upper - push)[:-1]
        cross = np.minimum(cross, 0) - stiffness
        diagonal = (
            np.maximum(low + stiffness, -cross)[1:] + np.maximum(high + stiffness, -cross)[:-1]
        )
        banded = np.array([cross[:-1], diagonal * (1 + 1e-9) + 0.1])
        move = -linalg.solveh_banded(banded, gradient, check_finite=False)
        shared = self.constants["shared"].copy()
        shared[1:] += np.log1p(np.clip(np.diff(move) / gaps, -0.6, 1.5))
        # Widening the gaps moves every threshold; the first step puts the bulk where Newton did.
        drift = thresholds + np.clip(move, -2, 2) - self.with_shared(shared).thresholds
        shared[0] += np.average(drift, weights=self.binning.mass[1:] + self.binning.mass[:-1])
        return self.with_shared(shared)

    def probabilities(self, raw: Array) -> Array:
        xp, cdf = backend.of(raw), LATENTS[self.link].cdf
        score, inverse, _ = self._score(raw)
        z = (self._padded(raw)[1:] - score[..., None]) * inverse[..., None]
        below = cdf(z[..., :-1])
        if below.shape[-1] == 0:
            return cdf(z)
        middle = xp.clip(below[..., 1:] - below[..., :-1], 0)
        return xp.concat([below[..., :1], middle, cdf(-z[..., -2:-1])])

    def log_probability(self, raw: Array, index: Array) -> Array:
        return -self._window(raw, index)[0].loss()

    def estimate(self, raw: Array) -> Array:
        if self.order is None:
            return super().estimate(raw)
        if backend.is_numpy(raw):
            return labels.from_codes(self.make_distribution(raw).median(), self.order)
        xp = backend.of(raw)  # each category is a bucket, so its number is a count of buckets
        return xp.sum(xp.like(xp.cumsum(self.probabilities(raw)) < 0.5, raw))

    def _steps(self, raw: Array) -> Array:
        """The first threshold, then the gaps. Zero shared values leave them as fitted."""
        xp = backend.of(raw)
        steps, shared = self.constant("steps", raw), self.constant("shared", raw)
        return xp.concat([steps[:1] + shared[:1], steps[1:] * xp.exp(shared[1:])])

    def _thresholds(self, raw: Array) -> Array:
        return backend.of(raw).cumsum(self._steps(raw))

    def _padded(self, raw: Array) -> Array:
        xp = backend.of(raw)
        far = FAR * self.constant("fitted", raw)[None]
        return xp.concat([-far, self._thresholds(raw), far])

    def _score(self, raw: Array) -> tuple[Array, Array, Array | None]:
        xp = backend.of(raw)
        columns = xp.columns(xp.by_column(raw))
        if not self.row_scale:
            return columns[0], xp.zeros_like(columns[0]) + 1, None
        log_scale, damping = levelled(columns[1], *LOG_SCALE_BOUNDS)
        return columns[0], xp.exp(-log_scale), damping

    def _window(self, raw: Array, index: Array) -> tuple[Window, Array, Array | None]:
        xp, padded = backend.of(raw), self._padded(raw)
        score, inverse, damping = self._score(raw)
        # Gaps come from the steps: differences of thresholds would lose the small ones.
        outer = padded[-1:]
        gaps = xp.concat([outer, self._steps(raw)[1:], outer])
        lower = (xp.take(padded[:-1], index) - score) * inverse
        upper = (xp.take(padded[1:], index) - score) * inverse
        return LATENTS[self.link](lower, upper, xp.take(gaps, index) * inverse), inverse, damping
