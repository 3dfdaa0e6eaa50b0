"""Reading the trees out of each library's text."""

import json
from collections.abc import Iterator

import numpy as np

from lossfit.export.ensemble import AT_MOST, BELOW, MEMBER, Split, Tree

# The bits of a split's decision_type in LightGBM.
CATEGORICAL, DEFAULT_LEFT, ZERO_IS_GAP, NAN_IS_GAP = 1, 2, 4, 8


def lightgbm_trees(text: str) -> Iterator[Tree]:
    head, *blocks = map(_entries, text.partition("end of trees")[0].split("\nTree="))
    for number, block in enumerate(blocks):
        tree = {name: np.array(entry.split(), float) for name, entry in block.items()}
        if tree["is_linear"].any() or (tree["decision_type"].astype(int) & ZERO_IS_GAP).any():
            raise ValueError(
                "Trees grown with linear_tree or zero_as_missing cannot be exported to ONNX."
            )
        splits = [_lightgbm_split(tree, node) for node in range(len(tree["leaf_value"]) - 1)]
        yield Tree(splits, tree["leaf_value"], number % int(head["num_tree_per_iteration"]))


def xgboost_trees(text: str) -> Iterator[Tree]:
    from lossfit.engines.xgboost import LARGEST, RARE_LEVEL

    forest = json.loads(text)["learner"]["gradient_booster"]["model"]
    for tree, output in zip(forest["trees"], forest["tree_info"], strict=True):
        values = np.array(tree["split_conditions"], np.float32)
        is_leaf = np.array(tree["left_children"]) < 0
        places = np.where(is_leaf, -is_leaf.cumsum(dtype=int), (~is_leaf).cumsum() - 1).tolist()
        members = np.split(np.array(tree["categories"]), tree["categories_segments"][1:])
        members_at, splits = dict(zip(tree["categories_nodes"], members, strict=False)), []
        for node in np.flatnonzero(~is_leaf):
            left, right = (places[tree[side][node]] for side in ("left_children", "right_children"))
            column, gap_left = tree["split_indices"][node], bool(tree["default_left"][node])
            if node in members_at:
                split = Split(column, MEMBER, members_at[node], not gap_left, right, left)
                if RARE_LEVEL in split.value:  # it stands for every later code too
                    others = np.setdiff1d(np.arange(RARE_LEVEL), split.value)
                    split = Split(column, MEMBER, others, gap_left, left, right)
                splits.append(split)
                continue
            test, threshold = BELOW, values[node]
            if not -LARGEST < threshold <= LARGEST:  # the engine clips its features
                test, threshold = (AT_MOST, np.inf) if threshold > 0 else (BELOW, -np.inf)
            splits.append(Split(column, test, threshold, gap_left, left, right))
        yield Tree(splits, values[is_leaf], output)


def _entries(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def _lightgbm_split(tree: dict[str, np.ndarray], node: int) -> Split:
    names = ("split_feature", "decision_type", "left_child", "right_child")
    column, kind, left, right = (int(tree[name][node]) for name in names)
    threshold = tree["threshold"][node]
    if kind & CATEGORICAL:
        start, end = tree["cat_boundaries"][int(threshold) :][:2].astype(int)
        words = tree["cat_threshold"][start:end].astype("<u4")
        members = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
        return Split(column, MEMBER, members, False, left, right)
    # Where training saw no gaps, a gap counts as zero.
    gap_left = bool(kind & DEFAULT_LEFT if kind & NAN_IS_GAP else threshold >= 0)
    return Split(column, AT_MOST, threshold, gap_left, left, right)
