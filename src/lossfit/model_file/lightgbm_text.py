"""Checking saved trees. On malformed ones LightGBM can end the process, or never return."""

import re

from lossfit.model_file.malformed import MAX_COLUMNS, require, require_branching

NUMBER = r"-?+(?:\d++(?:\.\d++)?+(?:e[-+]\d++)?+|inf|nan)"
NUMBERS = re.compile(rf" *+(?:{NUMBER}(?: ++|\Z))*+", re.ASCII)
LAYOUT = re.compile(
    r"tree\nversion=v\d\nnum_class=(?P<columns>\d+)\nnum_tree_per_iteration=(?P=columns)\n"
    r"label_index=0\nmax_feature_idx=(?P<last_feature>\d+)\nfeature_names=[\w ]+\n"
    r"(?:monotone_constraints=[-01 ]+\n)?feature_infos=[-+.:\[\]\w ]+\n"
    r"tree_sizes=(?P<sizes>[\d ]*)\n\n(?P<trees>(?:Tree=\d+\n(?:\w++=[^\n]*+\n)++\n++)*+)"
    r"end of trees\n\nfeature_importances:\n(?:\w+=\d+\n)*(?:\npandas_categorical:null\n)?",
    re.ASCII,
)
FOR_EACH_SPLIT = (
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("internal_value", "internal_weight", "internal_count"),
)


def check(text: str) -> None:
    """Raise unless a booster is as LightGBM writes them."""
    require((found := LAYOUT.fullmatch(text)) is not None)
    assert found
    trees, columns = re.split("(?=Tree=)", found["trees"])[1:], int(found["columns"])
    require(0 < columns <= MAX_COLUMNS and len(trees) % columns == 0)
    require(list(map(len, trees)) == list(map(int, found["sizes"].split())))
    for tree in trees:
        _check_tree(tree, int(found["last_feature"]) + 1)


def _check_tree(text: str, n_features: int) -> None:
    lines = [line.partition("=") for line in text.rstrip("\n").split("\n")[1:]]
    require(all(NUMBERS.fullmatch(values) for _, _, values in lines))
    fields = {name: values.split() for name, _, values in lines}

    def whole(name: str) -> list[int]:
        return list(map(int, fields.get(name, [])))

    (leaves,), (sets,), (is_linear,) = whole("num_leaves"), whole("num_cat"), whole("is_linear")
    lengths = dict.fromkeys(("num_leaves", "num_cat", "is_linear", "shrinkage"), 1)
    lengths |= dict.fromkeys(FOR_EACH_SPLIT, leaves - 1)
    lengths |= dict.fromkeys(("leaf_value", "leaf_weight", "leaf_count"), leaves)
    if leaves == 1 and not fields["leaf_weight"]:
        lengths["leaf_weight"] = 0
    if sets:
        ends = whole("cat_boundaries")
        require(sets > 0 and ends[0] == 0 and ends == sorted(ends))
        lengths |= {"cat_boundaries": sets + 1, "cat_threshold": ends[-1]}
    if is_linear:
        require(min(terms := whole("num_features")) >= 0)
        lengths |= dict.fromkeys(("leaf_const", "num_features"), leaves)
        lengths |= dict.fromkeys(("leaf_features", "leaf_coeff"), sum(terms))
    require(len(lines) == len(fields) and lengths == {k: len(v) for k, v in fields.items()})

    children = dict(enumerate(zip(whole("left_child"), whole("right_child"), strict=True)))
    nodes = [*range(-leaves, 0), *range(1, leaves - 1)]  # leaves count down from -1
    require_branching(children, nodes if leaves != 1 else [])
    require(all(0 <= column < n_features for column in whole("split_feature")))
    require(all(0 <= column < n_features for column in whole("leaf_features")))
    splits = zip(whole("decision_type"), fields["threshold"], strict=True)
    require(all(0 <= int(threshold) < sets for kind, threshold in splits if kind & 1))
