"""A start for trees on categories: one shrunken effect for each level.

A tree cannot trust a level with few rows, and ignores it. As in a random-effects model, a column's
many small levels together show how far each one can be trusted.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from lossfit.engines.base import Sample
from lossfit.engines.curves import SHARE, dispersion
from lossfit.heads import Head
from lossfit.heads.rows import Rows

PASSES = 2
LARGEST_STEP = 2.0
VARIANCES = np.geomspace(1e-4, 30, 23)  # that a column's effects may have
EVIDENCE = 2.0  # in nats, for a column to have effects at all


class Effects(NamedTuple):
    tables: dict[int, np.ndarray]  # by column: (outputs, levels + 1), the last for a gap
    gains: dict[int, float]  # in the units of a split's gain

    def add_to(self, raw: np.ndarray, X: np.ndarray) -> np.ndarray:
        for column, table in self.tables.items():
            if len(X) == 1:
                code = X.item(0, column)
                raw += table[:, int(code) if code < table.shape[1] else -1]
            else:
                raw += table.take(_codes(X[:, column], table.shape[1] - 1), axis=1).T
        return raw

    def folded(self, folds: int) -> Self:
        """From an effect for each output and fold, the mean over the folds."""
        by_fold = {c: table.reshape(-1, folds, table.shape[1]) for c, table in self.tables.items()}
        return self._replace(tables={c: table.mean(axis=1) for c, table in by_fold.items()})

    def to_list(self) -> list[dict[str, Any]]:
        return [
            {"column": column, "table": table.tolist(), "gain": self.gains[column]}
            for column, table in self.tables.items()
        ]

    @classmethod
    def from_list(cls, saved: list[dict[str, Any]], n_features: int, n_outputs: int) -> Self:
        entries = {range(n_features)[entry["column"]]: entry for entry in saved}
        tables = {c: np.array(e["table"], float).reshape(n_outputs, -1) for c, e in entries.items()}
        return cls(tables, {column: float(entry["gain"]) for column, entry in entries.items()})


def fit(head: Head, sample: Sample, train: Rows, raw: np.ndarray) -> Effects:
    """Effects on the placing outputs of each fold. `train` and `raw` stack the folds as rows."""
    rows, found = len(sample.y), Effects({}, {})
    folds = len(raw) // rows
    models = np.flatnonzero(np.repeat(~np.array(head.shaping), folds))
    columns = [column for column, levels in enumerate(sample.levels) if levels]
    for _ in range(PASSES if columns else 0):
        now = found.add_to(raw.T.reshape(-1, rows).T.copy("F"), sample.X)
        derivatives = train.derivatives(head, now.T.reshape(head.n_outputs, -1).T)
        slopes, bends = (part.T.reshape(-1, rows) for part in derivatives)
        scales = dispersion(slopes, bends)
        for column in columns:
            size = int(sample.levels[column] or 0) + 1
            codes = _codes(sample.X[:, column], size - 1)
            table, gain = found.tables.get(column, np.zeros((len(slopes), size))), 0.0
            for model in models:
                information = np.bincount(codes, bends[model], size)
                pull = information * table[model] - np.bincount(codes, slopes[model], size)
                effect = _shrunken(scales[model] * pull, scales[model] * information)
                step = np.clip(effect - table[model], -LARGEST_STEP, LARGEST_STEP)
                table[model] += step
                gain += float(information @ table[model] ** 2)
                if step.any():  # the next column fits what this one leaves
                    slopes[model] += bends[model] * step.astype(np.float32).take(codes)
            if gain:
                found.tables[column], found.gains[column] = table, gain
        columns = list(found.tables)
        if not columns:
            break
    return found._replace(tables={c: SHARE * table for c, table in found.tables.items()})


def _shrunken(pull: np.ndarray, information: np.ndarray) -> np.ndarray:
    """Each level's posterior mean, under the variance that makes all the levels likeliest."""
    pull = pull - information * (pull.sum() / (information.sum() + 1e-30))
    growth = VARIANCES[:, None] * information
    evidence = 0.5 * (VARIANCES[:, None] * pull**2 / (1 + growth) - np.log1p(growth)).sum(axis=1)
    if not evidence.max() > EVIDENCE:
        return np.zeros(len(pull))
    return pull / (information + 1 / VARIANCES[evidence.argmax()])


def _codes(column: np.ndarray, levels: int) -> np.ndarray:
    return np.fmin(column, levels).astype(np.intp)
