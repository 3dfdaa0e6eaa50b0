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


def search_tree(edges: np.ndarray, inclusive: bool) -> Tree:
    """A binary search: how many of the sorted edges lie below a value, or at it if `inclusive`."""
    splits: list[Any] = []

    def between(low: int, high: int) -> int:
        if low == high:
            return ~low
        place, middle = len(splits), (low + high) // 2
        splits.append(None)
        sides = between(low, middle), between(middle + 1, high)
        splits[place] = Split(0, BELOW if inclusive else AT_MOST, edges[middle], False, *sides)
        return place

    between(0, len(edges))
    return Tree(splits, np.arange(len(edges) + 1.0), 0)


def total(trees: Sequence[Tree], X: Symbol, outputs: int) -> Symbol:
    """For each row of `X` and each output, the sum of the leaves that the row reaches."""
    splits: list[Split] = []
    roots, n_leaves = [], 0
    for tree in trees:
        roots.append(len(splits))
        splits += _in_walking_order(tree.splits, len(splits), n_leaves)
        n_leaves += len(tree.leaves)
    column, test, value, gap_is_yes, yes, no = zip(*splits, strict=True)
    # ONNX's reference runtime takes a member of 0 for the end of its list, so codes start at 1.
    sets = [split for split in splits if split.test == MEMBER]
    members = [np.append(split.value + 1, np.nan) for split in sets]
    X = X + np.isin(np.arange(X.shape[1]), [split.column for split in sets])
    attributes: dict[str, Any] = {"membership_values": np.concatenate(members)} if members else {}
    for side, places in [("true", yes), ("false", no)]:
        attributes[f"nodes_{side}leafs"] = [int(place < 0) for place in places]
        attributes[f"nodes_{side}nodeids"] = [max(place, ~place) for place in places]
    return Symbol(
        "ai.onnx.ml.TreeEnsemble",
        [X],
        (len(X), outputs),
        float,
        n_targets=outputs,
        tree_roots=roots,
        nodes_featureids=list(column),
        nodes_modes=np.array(test, np.uint8),
        nodes_splits=np.array(
            [0.0 if t == MEMBER else v for t, v in zip(test, value, strict=True)]
        ),
        nodes_missing_value_tracks_true=list(map(int, gap_is_yes)),
        leaf_targetids=[tree.output for tree in trees for _ in tree.leaves],
        leaf_weights=np.concatenate([tree.leaves for tree in trees], dtype=float),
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
