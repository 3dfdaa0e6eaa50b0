"""What the checks of both libraries' saved trees share."""

from collections.abc import Iterable, Mapping

MAX_COLUMNS = 2**20  # of one booster: outputs times folds


def require(condition: bool) -> None:
    if not condition:
        raise ValueError("its trees are malformed")


def require_branching(splits: Mapping[int, tuple[int, int]], children: Iterable[int]) -> None:
    """Each of `children` hangs from one split, and a numbered one from an earlier split."""
    require(sorted(child for pair in splits.values() for child in pair) == list(children))
    require(not any(0 <= child <= at for at, pair in splits.items() for child in pair))
