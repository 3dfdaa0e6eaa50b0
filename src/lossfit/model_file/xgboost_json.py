"""Checking saved trees. XGBoost trusts their indices, so malformed ones can end the process."""

import json
from itertools import accumulate
from typing import Any

from lossfit.model_file.malformed import MAX_COLUMNS, require, require_branching

FOR_EACH_NODE = (
    *("left_children", "right_children", "parents", "default_left", "split_indices"),
    *("split_type", "split_conditions", "base_weights", "loss_changes", "sum_hessian"),
)
NO_PARENT = 2**31 - 1
MAX_CODE = 2**20  # of a category's level; each split keeps a bit for every lower one


def check(text: str) -> None:
    """Raise unless a booster is as XGBoost writes them."""
    learner = json.loads(text)["learner"]
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    model, n_features = booster["model"], int(sizes["num_feature"])
    trees, columns, ends = model["trees"], int(sizes["num_target"]), model["iteration_indptr"]
    require(booster["name"] == "gbtree" and 0 < columns <= MAX_COLUMNS)
    require(sizes["num_class"] == "0" and len(learner["feature_types"]) == n_features)
    require(not any(model["cats"].values()) and "weight_drop" not in model)
    require(int(model["gbtree_model_param"]["num_trees"]) == len(trees) == len(model["tree_info"]))
    require(all(0 <= column < columns for column in model["tree_info"]))
    require(ends == sorted(ends) and ends[0] == 0 and ends[-1] == len(trees))
    require([tree["id"] for tree in trees] == list(range(len(trees))))
    for tree in trees:
        _check_tree(tree, n_features)


def _check_tree(tree: dict[str, Any], n_features: int) -> None:
    sizes, parents = tree["tree_param"], tree["parents"]
    require(all(len(tree[name]) == int(sizes["num_nodes"]) for name in FOR_EACH_NODE))
    require(sizes["size_leaf_vector"] == "1" and sizes["num_deleted"] == "0")
    require(int(sizes["num_feature"]) == n_features and parents[0] == NO_PARENT)
    require(all(0 <= column < n_features for column in tree["split_indices"]))

    pairs = enumerate(zip(tree["left_children"], tree["right_children"], strict=True))
    splits = {at: pair for at, pair in pairs if pair != (-1, -1)}
    require_branching(splits, range(1, len(parents)))
    require(all(parents[left] == at == parents[right] for at, (left, right) in splits.items()))
    require(all(right == left + 1 for left, right in splits.values()))

    counts = tree["categories_sizes"]
    require(set(tree["split_type"]) <= {0, 1} and min(counts, default=1) > 0)
    require(tree["categories_nodes"] == [at for at, kind in enumerate(tree["split_type"]) if kind])
    require(len(counts) == len(tree["categories_nodes"]))
    require([*tree["categories_segments"], len(tree["categories"])] == [0, *accumulate(counts)])
    require(all(0 <= code < MAX_CODE for code in tree["categories"]))
