"""Which rows are held out, so that nothing leaks from them."""

from typing import Any

import numpy as np

from lossfit.engines.base import Folds
from lossfit.heads import labels

HELD_OUT = 0.15
MOST_HELD_OUT = 100_000  # more would settle nothing that these do not


def nothing_held_out(train: np.ndarray) -> Folds:
    return Folds(train[None], np.zeros_like(train)[None])


def split(
    y: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
    time: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> Folds:
    """`time` and `groups` come from `ranks`. With `time` there is one fold."""
    share = min(HELD_OUT, MOST_HELD_OUT / len(y))
    if time is not None:
        return _by_time(time, groups, share, rng)
    parts = n_folds if n_folds > 1 else round(1 / share)
    part = _stratified(y, parts, rng) if groups is None else _by_group(groups, parts, rng)
    held_out = np.equal.outer(np.arange(min(n_folds, part.max() + 1)), part)
    return Folds(~held_out, held_out)


def ranks(values: Any, name: str, kept: np.ndarray, ordered: bool) -> np.ndarray | None:
    """The kept rows' places among their distinct values."""
    if values is None:
        return None
    column = labels.as_column(values, name)
    if len(column) != len(kept):
        raise ValueError(f"{name} has {len(column)} entries for {len(kept)} rows.")
    is_object = column.dtype.kind == "O"
    gaps = np.array([labels.is_gap(cell) for cell in column]) if is_object else column != column
    if (gaps & kept).any():
        raise ValueError(f"{name} must be filled in, but {labels.describe(column, gaps & kept)}.")
    column = column[kept]
    if ordered and isinstance(column[0], str):
        raise ValueError(
            f"{name} must hold dates or numbers, but holds text such as {str(column[0])!r}."
        )
    distinct, places = np.unique(
        column if ordered or not is_object else column.astype(str), return_inverse=True
    )
    if len(distinct) < 2:
        raise ValueError(f"{name} has one value only, so no rows can be held out by it.")
    return places


def _stratified(y: np.ndarray, parts: int, rng: np.random.Generator) -> np.ndarray:
    """Each run of neighbouring labels is dealt among the parts, so all get some of the whales."""
    shuffled = rng.permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    runs = -(-len(y) // parts)
    dealt = rng.permuted(np.tile(np.arange(parts), (runs, 1)), axis=1).ravel()
    part = np.empty(len(y), dtype=int)
    part[order] = dealt[: len(y)]
    return part


def _by_group(groups: np.ndarray, parts: int, rng: np.random.Generator) -> np.ndarray:
    """Groups are dealt in turn from the largest, which keeps the parts about even."""
    sizes = np.bincount(groups)
    parts = min(parts, len(sizes))
    shuffled = rng.permutation(len(sizes))
    part = np.empty(len(sizes), dtype=int)
    # The first part, which is the one held out of a single split, is dealt to last.
    part[shuffled[np.argsort(-sizes[shuffled], kind="stable")]] = ~np.arange(len(sizes)) % parts
    return part[groups]


def _by_time(
    time: np.ndarray, groups: np.ndarray | None, share: float, rng: np.random.Generator
) -> Folds:
    share = share if groups is None else 2 * share
    late = time >= max(np.quantile(time, 1 - share, method="higher"), 1)
    if groups is None:
        return Folds(~late[None], late[None], by_time=True)
    # Held-out rows are later than all training rows, and of groups that training never sees.
    early_groups, late_groups = np.unique(groups[~late]), np.unique(groups[late])
    both = rng.permutation(np.intersect1d(early_groups, late_groups))
    given_up = both[: min((len(both) + 2) // 3, len(early_groups) - 1)]
    chosen = np.isin(groups, given_up) | ~np.isin(groups, early_groups)
    return Folds((~late & ~chosen)[None], (late & chosen)[None], by_time=True)
