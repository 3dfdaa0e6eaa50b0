"""What the adapters for neural networks share."""

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.heads import registry
from lossfit.heads.base import Head

STAND_IN = 1.0  # a label in every head's support
# Of the usual size of a layer's first weights. Raw outputs then start near zero, which is the best
# constant fit, and yet gradients reach the earlier layers.
INITIAL_GAIN = 0.1


def ready(head: Head | str) -> Head:
    """The head, or the unfitted head of this name. One that needs labels first says so now."""
    if not isinstance(head, Head | str):
        raise TypeError(
            f"Expected a head, such as heads.ZILN().fitted(y), or a name; got {head!r}."
        )
    found = registry.get(head) if isinstance(head, str) else head
    found.encode(np.zeros(0), np.zeros((0, found.n_outputs)))
    return found


def blanked(raw: Array, y: Array, kept: Array) -> tuple[Array, Array]:
    """Harmless values in the other rows: a NaN there would reach the gradient, even times 0."""
    xp = backend.of(raw)
    return xp.where(kept[..., None], raw, 0.0), xp.where(kept, y, STAND_IN)


def weighted_losses(head: Head, raw: Array, y: Array, weight: Array | None) -> Array:
    """Each row's loss times its weight. A row of weight 0 may hold anything."""
    if weight is None:
        return head.loss(raw, y)
    kept = weight != 0
    return weight * backend.of(raw).where(kept, head.loss(*blanked(raw, y, kept)), 0.0)
