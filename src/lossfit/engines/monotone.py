"""Monotone constraints on the prediction.

An output that the head gives a direction is constrained along it, and any other output is kept
from the constrained columns. Sums, means over folds, offsets and blends all keep that order.
"""

import difflib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from lossfit.engines.base import Sample
from lossfit.heads import Head, registry

NAME = "monotone_constraints"


def refusal(head: Head, params: dict[str, Any]) -> str | None:
    if head.directions or not any(_given(params).values()):
        return None
    able = ", ".join(other.name for other in registry.defaults() if other.directions)
    return (
        f"{NAME} cannot be guaranteed for the {head.name} head: its prediction does not always "
        f"rise with any one of its outputs. Heads that take them: {able}."
    )


def signs(params: dict[str, Any], sample: Sample) -> np.ndarray:
    """For each column of the matrix: 1 if the prediction must not fall with it, -1 if it must not
    rise, and otherwise 0."""
    given, found = _given(params), np.zeros(sample.X.shape[1], int)
    if params.get(NAME) is None:
        return found
    widths = Counter(sample.names)
    if not isinstance(params[NAME], Mapping):
        if len(given) != len(widths):
            raise ValueError(
                f"{NAME} has {len(given)} entries, but there are {len(widths)} feature columns."
            )
        given = dict(zip(widths, given.values(), strict=True))
    for key, sign in given.items():
        name = next((name for name in (str(key), f"x{key}") if name in widths), None)
        if name is None:
            near = difflib.get_close_matches(str(key), widths, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"{NAME} names {key!r}, which is not a feature column.{hint}")
        if not sign:
            continue
        column = sample.names.index(name)
        if sample.levels[column] is not None or widths[name] > 1:
            kind = (
                "dates" if widths[name] > 1 else "categories" if sample.levels[column] else "none"
            )
            raise ValueError(f"{NAME} needs numbers, but the column {name!r} holds {kind}.")
        found[column] = sign
    return found


def limits(head: Head, signs: np.ndarray) -> np.ndarray:
    """The lowest and highest slopes of each output in columns with these signs: (2, outputs,
    columns)."""
    wanted = np.outer(head.directions or np.zeros(head.n_outputs), signs)
    may_fall, may_rise = (signs == 0) | (wanted < 0), (signs == 0) | (wanted > 0)
    return np.array([np.where(may_fall, -np.inf, 0), np.where(may_rise, np.inf, 0)])


def _given(params: dict[str, Any]) -> dict[Any, Any]:
    """The signs, by name or by place."""
    given = params.get(NAME)
    if given is None:
        return {}
    if not isinstance(given, Mapping | list | tuple | np.ndarray):
        raise TypeError(
            f"{NAME} must be a dict such as {{'price': -1}}, or a list with an entry for each "
            f"column; got {given!r}."
        )
    entries = dict(given if isinstance(given, Mapping) else enumerate(given))
    for key, sign in entries.items():
        if np.ndim(sign) or sign not in (-1, 0, 1):
            raise ValueError(f"{NAME} must be 1, -1 or 0, but is {sign!r} for column {key!r}.")
    return entries
