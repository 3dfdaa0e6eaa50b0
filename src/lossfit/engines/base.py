"""What every engine takes and gives."""

from collections.abc import Callable
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from lossfit.heads import Head
from lossfit.heads.context import Context
from lossfit.heads.rows import Observed

Progress = Callable[[str, int], None]  # (what is being fitted, the rounds done)


class Sample(NamedTuple):
    """All the rows that a fit may look at. `levels` counts each categorical column's levels."""

    X: np.ndarray
    levels: list[int | None]
    y: np.ndarray
    weight: np.ndarray
    context: Context = MappingProxyType({})
    names: tuple[str, ...] = ()  # for each column of X, the table's column that it came from

    def observed(self, rows: np.ndarray | slice = slice(None)) -> Observed:
        return Observed(self.y, self.weight, self.context).take(rows)


class Folds(NamedTuple):
    """Masks of shape (folds, rows). Each fold trains on some rows and is judged on others."""

    train: np.ndarray
    held_out: np.ndarray
    by_time: bool = False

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


class Finished(NamedTuple):
    head: Head  # with its shared parameters baked in
    predictor: Predictor
    raw: np.ndarray  # the predictor's outputs for every row of the sample
    # Where more rows lie elsewhere: for an offset, the mean error of the predictions on all the
    # rows, and its variance.
    error: Callable[[np.ndarray], tuple[float, float]] | None = None


class Fit(NamedTuple):
    """A head, trained for as long as the held-out rows gained."""

    head: Head
    rounds: int
    held_out_raw: np.ndarray  # for `Folds.held_out_rows`, each from the fold that held it out
    finish: Callable[[np.ndarray | None], Finished]  # first learns from a mask's rows, if given


class Engine(Protocol):
    """Holds one sample, prepared once for all the heads that are fitted to it."""

    predictor: ClassVar[Any]  # the class of its predictors
    pays_per_output: ClassVar[bool]  # and so takes the compact form of heads given by name

    def __init__(
        self, sample: Sample, params: dict[str, Any], threads: int, seed: int, progress: Progress
    ) -> None: ...

    @staticmethod
    def refusal(head: Head, params: dict[str, Any]) -> str | None:
        """Why this head cannot be fitted with these parameters, if it cannot."""
        ...

    def fit(self, head: Head, folds: Folds) -> Fit:
        """With no rows held out, the fit is the head's best constant."""
        ...
