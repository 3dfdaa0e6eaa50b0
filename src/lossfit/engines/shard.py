"""Rows with their trees and running scores. A shard does the arithmetic, and decides nothing.

All folds share the boosters, with a column for each output and fold. A held-out row stays in the
data with no gradient, so its score comes free and features are binned once.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from lossfit.engines.additive import Additive
from lossfit.engines.base import Sample
from lossfit.heads import Head


class Grower(Protocol):
    """Trees for some outputs. Arrays are column-major, with a column for each output and fold."""

    size: int  # the rounds that it holds

    def grow(self, gradient: np.ndarray, curvature: np.ndarray, age: int) -> np.ndarray:
        """Add a round of trees, the fit's `age`th, and return the scores of all the rounds."""
        ...

    def rewind(self, size: int) -> np.ndarray:
        """Drop the later rounds, and return the scores."""
        ...

    def to_text(self, size: int) -> str:
        """The first rounds, as its library's `Forest` reads them."""
        ...


class Role(NamedTuple):
    """What the outputs of one booster have in common."""

    shaping: bool
    direction: int


class Nursery(Protocol):
    def grower(self, head: Head, columns: int, role: Role) -> Grower: ...


def output_groups(head: Head) -> list[tuple[np.ndarray, Role]]:
    """The outputs of each booster."""
    directions = head.directions or (0,) * head.n_outputs
    roles = [Role(*pair) for pair in zip(head.shaping, directions, strict=True)]
    return [(np.flatnonzero([own == role for own in roles]), role) for role in sorted(set(roles))]


class Shard:
    def __init__(
        self, head: Head, sample: Sample, masks: np.ndarray, nursery: Nursery | None, threads: int
    ) -> None:
        """Each fold trains on the rows of its mask. With no nursery, no trees grow here."""
        self.X, self.n_folds = sample.X, len(masks)
        self.observed = sample.observed().tiled(self.n_folds)
        weight = self.observed.weight * masks.ravel()
        self.train = self.observed._replace(weight=weight).rows(head, threads)
        self.groups = [
            (outputs, nursery.grower(head, len(outputs) * self.n_folds, role), role.shaping)
            for outputs, role in output_groups(head)
            if nursery
        ]
        self.sizes = (0,) * len(output_groups(head))  # the rounds of each booster
        self.raw = np.zeros((len(weight), head.n_outputs), np.float32, "F")  # folds stacked as rows
        self.base = np.zeros_like(self.raw)
        self._measured: Any = None

    def start_from(self, start: Additive) -> None:
        """Before any tree has grown, or to be followed by `rewind`."""
        by_fold = start.raw(self.X).astype(np.float32)
        self.base = by_fold.T.reshape(self.raw.shape[1], -1).T
        np.copyto(self.raw, self.base)

    def train_on(self, rows: np.ndarray) -> None:
        self.train.weight = (self.observed.weight * rows).astype(np.float32)

    def measure(self, head: Head) -> np.ndarray:
        """Take the derivatives for the next trees. Returns their sums: (2, outputs)."""
        self._measured = head, *self.train.derivatives(head, self.raw)
        return np.array([part.T.sum(axis=1) for part in self._measured[1:]])

    def grow(
        self, intercept: np.ndarray, step: np.ndarray, trees: int, pace: float, age: int
    ) -> None:
        """One tree for each shaping output and `trees` for the others. They leave out `step`,
        which the intercept is taking for all rows alike."""
        (head, gradient, curvature), self._measured = self._measured, None
        for outputs, grower, shaping in self.groups:
            slope, bend = gradient.T[outputs], curvature.T[outputs]
            if shaping:
                slope += bend * step[outputs, None]
            count = 1 if shaping else trees
            for done in range(count):
                before = self.raw.T[outputs]
                paced = slope if pace == 1 else pace * slope
                columns = [x.reshape(len(outputs) * self.n_folds, -1).T for x in (paced, bend)]
                self._take(outputs, grower.grow(columns[0], columns[1], age + done), intercept)
                if done == count - 1:
                    break
                if head.has_distribution:
                    # Within a cycle the loss is taken as a parabola, which costs far less.
                    for place, output in enumerate(outputs):
                        slope[place] += bend[place] * (self.raw[:, output] - before[place])
                else:  # such losses have kinks
                    slope, bend = (x.T[outputs] for x in self.train.derivatives(head, self.raw))
        self.sizes = tuple(grower.size for _, grower, _ in self.groups)

    def rewind(self, sizes: tuple[int, ...], intercept: np.ndarray) -> None:
        for (outputs, grower, _), size in zip(self.groups, sizes, strict=True):
            self._take(outputs, grower.rewind(size), intercept)
        self.sizes = sizes

    def forests(self, sizes: tuple[int, ...]) -> list[tuple[list[int], str]]:
        """Each booster's outputs and first rounds, leaving out boosters with none."""
        pairs = zip(self.groups, sizes, strict=True)
        return [(group[0].tolist(), group[1].to_text(size)) for group, size in pairs if size]

    def _take(self, outputs: np.ndarray, scores: np.ndarray, intercept: np.ndarray) -> None:
        for output, score in zip(outputs, scores.T.reshape(len(outputs), -1), strict=True):
            np.add(score, self.base[:, output], out=self.raw[:, output], dtype=np.float32)
            self.raw[:, output] += intercept[output]
