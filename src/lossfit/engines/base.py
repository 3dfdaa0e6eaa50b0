"""What every engine takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from lossfit.heads import Head

Progress = Callable[[str, int], None]  # (what is being fitted, the rounds done)


class Sample(NamedTuple):
    """All the rows that a fit may look at. `levels` counts each categorical column's levels."""

    X: np.ndarray
    levels: list[int | None]
    y: np.ndarray
    weight: np.ndarray


class Folds(NamedTuple):
    """Masks of shape (folds, rows). Each fold trains on some rows and is judged on others."""

    train: np.ndarray
    held_out: np.ndarray

    @property
    def held_out_rows(self) -> np.ndarray:
        return np.nonzero(self.held_out)[1]


class Predictor(Protocol):
    """Features to raw outputs."""

    def raw(self, X: np.ndarray, threads: int) -> np.ndarray: ...

    def importances(self) -> np.ndarray: ...

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, content: bytes, n_features: int, n_outputs: int) -> Self: ...


@dataclass(frozen=True)
class Fit:
    head: Head  # with its shared parameters baked in
    predictor: Predictor
    rounds: int
    raw: np.ndarray  # the predictor's outputs for every row of the sample
    held_out_raw: np.ndarray  # for `Folds.held_out_rows`, each from the fold that held it out


class Engine(Protocol):
    """Holds one sample, prepared once for all the heads that are fitted to it."""

    predictor: ClassVar[Any]

    def __init__(
        self, sample: Sample, params: dict[str, Any], threads: int, seed: int, progress: Progress
    ) -> None: ...

    def fit(self, head: Head, folds: Folds, rounds: int | None = None) -> Fit:
        """Train for as long as the held-out rows gain, and for at most `rounds`."""
        ...
