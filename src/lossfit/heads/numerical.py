"""Derivatives by central differences, for heads that write only a loss."""

from collections.abc import Callable

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Terms

STEP = 1e-5


def numerical_terms(loss: Callable[..., Array], raw: Array, *target: Array) -> Terms:
    def gradient() -> np.ndarray:
        point, labels = backend.to_numpy(raw), [backend.to_numpy(part) for part in target]
        steps = STEP * np.eye(point.shape[-1])
        slopes = [loss(point + step, *labels) - loss(point - step, *labels) for step in steps]
        return np.stack(slopes, axis=-1) / (2 * STEP)

    def curvature() -> Array:
        # A second difference over a wide step stays positive at kinks, and is exact for a parabola.
        point, labels = backend.to_numpy(raw), [backend.to_numpy(part) for part in target]
        steps, middle = 0.5 * np.eye(point.shape[-1]), loss(point, *labels)
        bends = [loss(point + step, *labels) + loss(point - step, *labels) for step in steps]
        bend = np.abs(np.nan_to_num(4 * (np.stack(bends, axis=-1) - 2 * middle[..., None])))
        typical = bend.reshape(-1, len(steps)).sum(axis=0) / max(middle.size, 1)
        return backend.like((bend + typical) / 2 + 1e-6, raw)

    return Terms(
        loss=lambda: loss(raw, *(backend.like(part, raw) for part in target)),
        gradient=lambda: backend.like(gradient(), raw),
        curvature=curvature,
    )
