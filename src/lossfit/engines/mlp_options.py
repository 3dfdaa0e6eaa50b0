"""The `engine_params` of the MLP engine."""

import difflib
from typing import Any, NamedTuple, Self

from lossfit.heads.base import require_range

RANGES = {
    "members": (1, 256),
    "width": (1, 4096),
    "depth": (1, 16),
    "batch_size": (1, 2**20),
    "learning_rate": (1e-6, 1),
    "weight_decay": (0, 1),
    "max_rounds": (0, 10**6),
    "patience": (1, 10**6),
}
LARGE_TABLE = 50_000


class Options(NamedTuple):
    width: int
    batch_size: int
    members: int = 4
    depth: int = 3
    learning_rate: float = 0.01
    weight_decay: float = 0.03
    max_rounds: int = 200
    patience: int = 5
    device: str = "auto"

    @classmethod
    def of(cls, params: dict[str, Any], rows: int) -> Self:
        for name, value in params.items():
            if name not in cls._fields:
                near = difflib.get_close_matches(str(name), cls._fields, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"It has {', '.join(cls._fields)}."
                raise ValueError(f"The mlp engine has no parameter {name!r}. {hint}")
            if name in RANGES:
                require_range(name, value, *RANGES[name], whole=cls.__annotations__[name] is int)
        if not isinstance(params.get("device", ""), str):
            raise ValueError(f"device must be a name such as 'cpu'; got {params['device']!r}.")
        sized: dict[str, Any] = {
            "width": 128 if rows > LARGE_TABLE else 64,
            "batch_size": min(max(rows // 32, 64), 512),
        }
        return cls(**{**sized, **params})
