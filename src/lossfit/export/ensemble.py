"""Decision trees as ONNX's TreeEnsemble operator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lossfit.backend.symbols import Symbol

AT_MOST, BELOW, MEMBER = 0, 1, 6  # the operator's codes for a split's test


class Split(NamedTuple):
    """`yes` and `no` are places among the tree's splits, or else ~place among its leaves."""

    column: int
    test: int
    value: Any  # a threshold, or the members
    gap_is_yes: bool
    yes: int
    no: int


class Tree(NamedTuple):
    splits: Sequence[Split]  # the root first
    leaves: np.ndarray
    output: int


def search(edges: np.ndarray, inclusive: bool, column: int = 0) -> list[Split]:
    """Splits that lead to leaf k where k of the sorted edges lie below a value, or at it if
    `inclusive`. A gap reaches the last leaf."""
    test = BELOW if inclusive else AT_MOST
    splits: list[Any] = []

    def between(low: int, high: int) -> int:
        if low == high:
            return ~low
        place, middle = len(splits), (low + high) // 2
        splits.append(None)
        sides = between(low, middle), between(middle + 1, high)
        splits[place] = Split(column, test, edges[middle], False, *sides)
        return place

    between(0, len(edges))
    return splits


def total(trees: Sequence[Tree], X: Symbol, outputs: int) -> Symbol:
    """For each row of `X` and each output, the sum of the leaves that the row reaches."""
    # A tree must have a split, and two leaves.
    idle = [Split(0, AT_MOST, 0, False, ~0, ~1)]
    trees = [t if t.splits else Tree(idle, t.leaves.repeat(2), t.output) for t in trees]
    splits: list[Split] = []
    # Before 1.24, onnxruntime takes a root for a leaf if its leaf and its split have one number.
    # Two unused leaves keep each tree's leaves ahead.
    roots, n_leaves, unused = [], 2, Tree([], np.zeros(2), 0)
    for tree in trees:
        roots.append(len(splits))
        splits += _in_walking_order(tree.splits, len(splits), n_leaves)
        n_leaves += len(tree.leaves)
    column, test, _, gap_is_yes, yes, no = zip(*splits, strict=True)
    members = [np.append(split.value, np.nan) for split in splits if split.test == MEMBER]
    attributes: dict[str, Any] = (
        {"membership_values": np.concatenate(members, dtype=X.dtype)} if members else {}
    )
    for side, places in [("true", yes), ("false", no)]:
        attributes[f"nodes_{side}leafs"] = [int(place < 0) for place in places]
        attributes[f"nodes_{side}nodeids"] = [max(place, ~place) for place in places]
    return Symbol(
        "ai.onnx.ml.TreeEnsemble",
        [X],
        (len(X), outputs),
        X.dtype,
        n_targets=outputs,
        tree_roots=roots,
        nodes_featureids=list(column),
        nodes_modes=np.array(test, np.uint8),
        nodes_splits=np.array([0 if s.test == MEMBER else s.value for s in splits], X.dtype),
        nodes_missing_value_tracks_true=list(map(int, gap_is_yes)),
        leaf_targetids=[tree.output for tree in [unused, *trees] for _ in tree.leaves],
        leaf_weights=np.concatenate([tree.leaves for tree in [unused, *trees]], dtype=X.dtype),
        **attributes,
    )


def _in_walking_order(splits: Sequence[Split], first_split: int, first_leaf: int) -> list[Split]:
    """Runtimes hand out the lists of members either in the splits' order or depth first."""
    order, waiting = [], [0]
    while waiting:
        order.append(waiting.pop())
        waiting += [place for place in (splits[order[-1]].no, splits[order[-1]].yes) if place >= 0]
    moved = {old: first_split + new for new, old in enumerate(order)}
    return [
        Split(
            *splits[old][:4], *(moved.get(place, place - first_leaf) for place in splits[old][4:])
        )
        for old in order
    ]
