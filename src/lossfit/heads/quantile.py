"""The quantile head."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from lossfit import backend
from lossfit.backend import Array, weighted
from lossfit.distributions import Terms
from lossfit.heads.base import require_range
from lossfit.heads.linked import IDENTITY, Link, Linked, Output, location
from lossfit.heads.point import kink_curvature
from lossfit.heads.registry import register


@register
class Quantile(Linked):
    """The sum of the pinball losses at `levels`, to which 0.5 is added. Predicts the median.

    Outputs: one quantile for each level, lowest first. Each is trained alone, which keeps the
    loss convex; `quantiles` sorts them, which can only lower their pinball loss.
    """

    name = "quantile"
    invariances: ClassVar = ("scale", "shift")
    levels: Sequence[float] = (0.1, 0.5, 0.9)

    def __post_init__(self) -> None:
        levels = np.ravel(np.asarray(self.levels, dtype=object)).tolist()
        for level in levels:
            require_range("Each level", level, 1e-6, 1 - 1e-6)
        self.settle(levels=tuple(sorted({0.5, *map(float, levels)})))

    @property
    def output_links(self) -> Sequence[Link]:
        return (IDENTITY,) * len(self.levels)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(f"q{level}" for level in self.levels)

    @property
    def directions(self) -> tuple[int, ...]:
        return (1,) * len(self.levels)

    def quantiles(self, raw: Array) -> Array:
        """Shape (..., levels), in the labels' units and never crossing."""
        return self._sorted(self.bound(raw, precise=True)[1])

    def estimate(self, raw: Array) -> Array:
        return self._sorted(raw)[..., self.levels.index(0.5)]

    def fit_outputs(self, z: np.ndarray, weight: np.ndarray) -> list[Output]:
        return [
            location(value, 1, z) for value in weighted.quantile(z, weight, np.array(self.levels))
        ]

    def parameter_terms(self, z: Array, *parameters: Array) -> Terms:
        xp, errors = backend.of(z), [quantile - z for quantile in parameters]

        def slopes() -> list[Array]:
            pairs = zip(errors, self.levels, strict=True)
            return [0.5 * xp.sign(error) + (0.5 - level) for error, level in pairs]

        return Terms(
            loss=lambda: sum(slope * error for slope, error in zip(slopes(), errors, strict=True)),
            gradient=slopes,
            curvature=lambda: [0.5 * kink_curvature(xp.abs(error)) for error in errors],
        )

    def _sorted(self, raw: Array) -> Array:
        xp = backend.of(raw)
        return self.in_label_units(xp.sort(xp.stack(self.parameters(raw))))
