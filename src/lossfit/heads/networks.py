"""What the adapters for neural networks share."""

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.heads import registry
from lossfit.heads.base import Head
from lossfit.heads.context import CENSORED
from lossfit.heads.labels import STAND_IN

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
    context = {str(found.reads): np.ones(0)} if found.needs_context else {}
    found.carrying(context).encode(np.zeros(0), np.zeros((0, found.n_outputs)))
    return found


def blanked(head: Head, raw: Array, y: Array, kept: Array) -> tuple[Head, Array, Array]:
    """Harmless values in the other rows: a NaN there would reach the gradient, even times 0."""
    xp = backend.of(raw)
    if head.context:
        head = head.carrying(
            {n: xp.where(kept, x, 0.0 if n == CENSORED else 1.0) for n, x in head.context.items()}
        )
    return head, xp.where(kept[..., None], raw, 0.0), xp.where(kept, y, STAND_IN)


def weighted_losses(head: Head, raw: Array, y: Array, weight: Array | None) -> Array:
    """Each row's loss times its weight, from a bound head. A row of weight 0 may hold anything."""
    if weight is None:
        return _losses(head, raw, y)
    kept = weight != 0
    head, raw, y = blanked(head, raw, y, kept)
    return weight * backend.of(raw).where(kept, _losses(head, raw, y), 0.0)


def _losses(head: Head, raw: Array, y: Array) -> Array:
    """`head.loss`, less the caches of its censored derivatives, which torch.compile refuses."""
    if CENSORED not in head.context:
        return head.loss(raw, y)
    xp, context = backend.of(raw), dict(head.context)
    censored = context.pop(CENSORED) != 0
    exact = head.carrying(context).loss(raw, xp.where(censored, STAND_IN, y))
    return xp.where(censored, -head.log_at_least(raw, y), exact)
