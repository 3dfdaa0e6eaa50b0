"""Context: what is known of each row beside its label, as arrays by name.

"censored" marks labels that are only lower bounds. "exposure" is how long, or how much, a row was
at risk. A head may name an entry of its own, as `watch_time` names the video's length.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.heads import labels, registry

if TYPE_CHECKING:
    from lossfit.heads.base import Head

CENSORED, EXPOSURE = "censored", "exposure"

Context = Mapping[str, Array]


def entries(head: Head, context: Any, censored: Any = None) -> dict[str, Array]:
    """The entries of a mapping, the head's own column of a data frame, or one bare array."""
    if context is None or isinstance(context, Mapping):
        found = dict(context or {})
    elif head.reads is None:
        raise ValueError(f"{head.name} takes no context.")
    elif hasattr(context, "columns"):
        found = {head.reads: context[head.reads]} if head.reads in context.columns else {}
    else:
        found = {head.reads: context}
    found = {name: x for name, x in found.items() if x is not None}
    if censored is not None:
        found[CENSORED] = censored
    for name in found:
        require_honoured(head, name)
    return found


def require_honoured(head: Head, name: str) -> None:
    if name == CENSORED and not head.takes_censoring:
        reason = "angles have no lower bounds" if head.period else "it has no distribution"
        able = [other.name for other in registry.defaults() if other.takes_censoring]
        raise ValueError(
            f"{head.name} cannot take censored labels: {reason}. Heads that can: {', '.join(able)}."
        )
    if name == EXPOSURE != head.reads:
        able = [other.name for other in registry.defaults() if other.reads == EXPOSURE]
        raise ValueError(f"{head.name} cannot take an exposure. Heads that can: {', '.join(able)}.")
    if name not in (CENSORED, head.reads):
        own = f"; it reads {head.reads!r}" if head.reads else ""
        raise ValueError(f"{head.name} takes no context named {name!r}{own}.")


def require_complete(head: Head) -> None:
    if head.needs_context and head.reads not in head.context:
        raise ValueError(
            f"This {head.name} head needs each row's {head.reads!r}: pass it as context."
        )


def beside(name: str, values: Array, raw: Array) -> Array:
    """One value for each row of `raw`, in its library. A single value serves every row."""
    if backend.is_numpy(values):
        values = labels.as_numbers(values, name)
    xp, rows = backend.of(raw), tuple(raw.shape[:-1])
    values = xp.beside(values, raw)
    if not len(values.shape):
        return values + xp.zeros_like(raw[..., 0])
    return labels.one_for_each_row(values, rows, name)


def as_column(name: str, values: Any, counted: np.ndarray) -> np.ndarray:
    """Float64 values for the rows of a mask, checked on the counted ones if the name is known."""
    column = labels.as_numbers(values, name)
    column = np.full(len(counted), column) if not column.ndim else column.ravel()
    if len(column) != len(counted):
        raise ValueError(f"{name} has {len(column):,} entries for {len(counted):,} rows.")
    check(name, column, counted)
    return column


def check(name: str, values: np.ndarray, counted: np.ndarray | bool = True) -> None:
    if name == CENSORED:
        rule, bad = "true or false (1 or 0)", (values != 0) & (values != 1)
    elif name == EXPOSURE:
        rule, bad = "positive and finite", ~((values > 0) & np.isfinite(values))
    else:
        return
    if (bad := bad & counted).any():
        raise ValueError(f"{name} must be {rule}, but {labels.describe(values, bad)}.")


def taken(context: Context, rows: Any) -> dict[str, Array]:
    return {name: values[rows] for name, values in context.items()}
