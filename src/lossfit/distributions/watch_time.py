"""How long a video is watched, given its length."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import chunks, roots
from lossfit.distributions.base import Distribution
from lossfit.distributions.binned import Binned
from lossfit.distributions.mixture import Mixture
from lossfit.distributions.stretched import Stretched


class WatchTime(Mixture):
    """Three stages end to end, each a `Binned`: the time up to `edge`, the share of the way from
    there to `length`, and the time past `length`. `logits` weigh them: (rows, 3).

    A row whose `length` is NaN has all its weight on the first stage. `ranks` holds the mean rank
    of each bucket for each `group` of like lengths.
    """

    def __init__(
        self,
        stages: Sequence[Binned],
        logits: Array,
        *,
        edge: Array,
        length: Array,
        group: Array,
        ranks: Array,
        skip_time: Array,
    ) -> None:
        xp, known = backend.of(length), length == length
        closing = Stretched(stages[1], edge, xp.where(known, length - edge, 1.0))
        after = Stretched(stages[2], xp.where(known, length, edge), xp.zeros_like(edge) + 1)
        super().__init__([stages[0], closing, after], logits=logits, check=False)
        self.edge, self.length, self.group = edge, length, group
        self.ranks, self.skip_time = ranks, skip_time

    @property
    def params(self) -> dict[str, Any]:
        return {"length": self.length, "prob_complete": self.prob_complete()}

    def prob_skip(self, within: Array = None) -> Array:
        """The chance that a play lasts `within` or less; by default `skip_time`, which is the
        lower quartile of the fitted labels."""
        return self.cdf(self.skip_time if within is None else within)

    def prob_complete(self) -> Array:
        """The chance that a play reaches the video's end. NaN in a row with no length."""
        known = self.length == self.length
        return backend.of(self.logits).where(known, self.weights[..., 2], math.nan)[()]

    def rank_score(self) -> Array:
        """The play's expected quantile among the plays of videos of like length (D2Q: Zhan et
        al., 2022). It averages a half at every length."""
        ranks = backend.to_numpy(self.ranks)

        def score(part: Any) -> np.ndarray:
            first, closing, after = part.components
            stages = zip(part.weights.T, [first, closing.inner, after.inner], strict=True)
            chances = np.concatenate([weight * stage._chances for weight, stage in stages])
            return np.einsum("kn,nk->n", chances, ranks[part.group.astype(np.intp)])

        return chunks.by_rows(self, score)

    def _is_atom(self, y: Array) -> Array:
        return (y == self.length) | ((y <= self.edge) & self.components[0]._is_atom(y))

    def _log_at_least(self, y: Array) -> Array:
        # A `Binned` counts a bound beyond its end in its last bucket. Only the last stage may.
        xp, (first, closing, after) = backend.of(y), (p._log_at_least(y) for p in self.components)
        first = xp.where((y > self.edge) & (self.length > 0), -math.inf, first)
        parts = xp.stack([first, xp.where(y >= self.length, -math.inf, closing), after])
        return xp.where(y <= 0, 0.0, xp.logsumexp(xp.log_softmax(self.logits) + parts))

    def _atoms(self) -> np.ndarray:
        return self._in_order([part._atoms() for part in self.components])

    def _quantile(self, level: np.ndarray) -> np.ndarray:
        # The stages do not overlap, so no search is needed.
        found, below = np.zeros(np.broadcast_shapes(level.shape, self.shape)), np.zeros(len(self))
        for weight, part in self._parts:
            reached = (weight > 0) & ((level * (1 - roots.ROUNDING) > below) | (below == 0))
            inner = np.clip(np.nan_to_num((level - below) / weight), 0, 1)
            found = np.where(reached, part._quantile(inner), found)
            below = below + weight
        return found

    def _rough_quantile(self, level: np.ndarray) -> np.ndarray:
        return self._quantile(level)

    def _spread(self) -> np.ndarray:
        # Draws from two stages lie as far apart, on average, as the stages' means.
        spread, below, earlier = np.zeros((3, len(self)))
        for weight, part in self._parts:
            mean = part._mean()
            spread += weight * (weight * part._spread() + 2 * (below * mean - earlier))
            below, earlier = below + weight, earlier + weight * mean
        return spread

    def _sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return Distribution._sample(self, rng, size)

    def _map(self, function: Callable[[Array], Array]) -> Self:
        mapped = super()._map(function)
        mapped.edge, mapped.length, mapped.group = map(
            function, (self.edge, self.length, self.group)
        )
        return mapped
