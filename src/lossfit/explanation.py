"""Each feature's contribution to each raw output."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from lossfit.engines.trees import Trees
from lossfit.features import Features
from lossfit.heads import Head
from lossfit.model import Model

CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Mapping[str, np.ndarray]):
    """Maps the name of each raw output to its contributions, of shape (rows, features).

    A row's contributions and the output's `base` add up to that raw output.
    """

    features: tuple[str, ...]
    base: dict[str, float]
    contributions: np.ndarray  # (rows, features, outputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.base)

    @property
    def raw(self) -> np.ndarray:
        """(rows, outputs)."""
        return self.contributions.sum(axis=1) + list(self.base.values())

    def importances(self, output: str) -> dict[str, float]:
        """The mean size of each feature's contributions to an output, largest first."""
        sizes = np.abs(self[output]).sum(axis=0) / max(len(self.contributions), 1)
        return {self.features[k]: float(sizes[k]) for k in np.argsort(-sizes, kind="stable")}

    def __getitem__(self, output: str) -> np.ndarray:
        if output not in self.base:
            raise KeyError(f"There is no output {output!r}. The outputs: {', '.join(self)}.")
        return self.contributions[:, :, self.outputs.index(output)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.base)

    def __len__(self) -> int:
        return len(self.base)

    def __repr__(self) -> str:
        lines = [f"Explanation of {len(self.contributions):,} rows. The largest contributions:"]
        for output in self:
            largest = list(self.importances(output).items())[:3]
            lines.append(f"  {output}: " + ", ".join(f"{name} {x:.2g}" for name, x in largest))
        return "\n".join(lines)


def explain(model: Model, features: Features, matrix: np.ndarray, threads: int) -> Explanation:
    predictors = [m.predictor for m in model.members if isinstance(m.predictor, Trees)]
    if not predictors:
        raise ValueError(
            f"explain needs trees, and this model has engine={model.engine!r}. Fit with "
            "engine='lightgbm' or 'xgboost', or see feature_importances_."
        )
    outputs = _output_names([member.head for member in model.members])
    # A date's parts lie side by side, and the base comes last.
    starts = np.searchsorted(features.owners, np.arange(len(features.columns) + 1))

    def shares(X: np.ndarray) -> np.ndarray:
        parts = [predictor.contributions(X, threads) for predictor in predictors]
        return np.add.reduceat(np.concatenate(parts, axis=2), starts, axis=1)

    found = np.empty((len(matrix), len(features.columns), len(outputs)))
    step = max(CELLS_AT_ONCE // (matrix.shape[1] * len(outputs)), 1)
    for start in range(0, len(matrix), step):
        found[start : start + step] = shares(matrix[start : start + step])[:, :-1]
    base = shares(np.zeros((1, matrix.shape[1]), np.float32))[0, -1]
    base += np.concatenate([member.offset for member in model.members])
    names = tuple(column.name for column in features.columns)
    return Explanation(names, dict(zip(outputs, base.tolist(), strict=True)), found)


def _output_names(heads: list[Head]) -> list[str]:
    """In a blend, each starts with its head's name; and its place, if that name comes twice."""
    if len(heads) == 1:
        return list(heads[0].output_names)
    names = [head.name for head in heads]
    names = [name if names.count(name) == 1 else f"{name}_{k}" for k, name in enumerate(names)]
    pairs = zip(names, heads, strict=True)
    return [f"{name}.{output}" for name, head in pairs for output in head.output_names]
