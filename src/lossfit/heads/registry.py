"""Heads by name."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np

_REGISTERED: dict[str, Any] = {}


def register[HeadClass: type](head: HeadClass) -> HeadClass:
    """Class decorator: make a head known, by its `name`, to model files and the command line."""
    name = head.name  # type: ignore[attr-defined]
    taken = _REGISTERED.get(name)
    # A notebook cell that runs twice defines the same class again.
    if taken and (taken.__module__, taken.__qualname__) != (head.__module__, head.__qualname__):
        raise ValueError(f"The name {name!r} already belongs to {taken.__qualname__}.")
    _REGISTERED[name] = head
    return head


def names() -> list[str]:
    """The names of all registered heads, in order."""
    return sorted(_REGISTERED)


def defaults() -> list[Any]:
    """Every head, with its default options."""
    return [get(name) for name in names()]


def is_registered(head: Any) -> bool:
    return _REGISTERED.get(getattr(head, "name", "")) is type(head)


def get(name: str, **options: Any) -> Any:
    """The unfitted head of this name."""
    if name not in _REGISTERED:
        near = difflib.get_close_matches(str(name).lower(), names(), n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ValueError(f"There is no head named {name!r}.{hint} The heads: {', '.join(names())}.")
    known = set(_REGISTERED[name].__dataclass_fields__) - {"constants"}
    if unknown := sorted(set(options) - known):
        offered = ", ".join(sorted(known)) or "none"
        raise ValueError(f"{name} has no option {unknown[0]!r}. Its options: {offered}.")
    return _REGISTERED[name](**options)


def from_dict(saved: Mapping[str, Any]) -> Any:
    """The head that `head.to_dict()` described."""
    constants = {name: np.array(x, dtype=np.float64) for name, x in saved["constants"].items()}
    return get(saved["name"], **saved["options"]).with_constants(constants)
