"""The additive model that trees start from: curves for numbers, and effects for categories."""

from typing import Any, NamedTuple, Self

import numpy as np

from lossfit.engines.curves import Curves
from lossfit.engines.effects import Effects


class Additive(NamedTuple):
    curves: Curves
    effects: Effects

    @classmethod
    def flat(cls, outputs: int) -> Self:
        return cls(Curves.flat(outputs), Effects({}, {}))

    def raw(self, X: np.ndarray) -> np.ndarray:
        return self.effects.add_to(self.curves.raw(X), X)

    @property
    def columns(self) -> np.ndarray:
        """Those that it reads."""
        return np.union1d(self.curves.ramps.column, np.array(list(self.effects.tables), int))

    def parts(self, X: np.ndarray) -> np.ndarray:
        """What each of `columns` adds to the curves' level: (rows, columns, outputs)."""
        ramps, rise = self.curves.ramps, self.curves.rise
        parts = np.zeros((len(self.columns), len(X), len(rise)))
        for part, column in zip(parts, self.columns, strict=True):
            own = ramps.column == column
            part += (rise[:, own] @ ramps.only(own).heights(X).astype(float)).T
            if column in self.effects.tables:
                Effects({column: self.effects.tables[column]}, {}).add_to(part, X)
        return parts.swapaxes(0, 1)

    def finished(self, folds: int, intercept: np.ndarray, gain_factor: float) -> Self:
        """The mean over the folds, moved by `intercept`."""
        curves, effects = self.curves.folded(folds), self.effects.folded(folds)
        return type(self)(
            curves._replace(level=curves.level + intercept, gain=gain_factor * curves.gain),
            effects._replace(gains={c: gain_factor * gain for c, gain in effects.gains.items()}),
        )

    def importances(self, n_features: int) -> np.ndarray:
        gains = np.zeros(n_features)
        np.add.at(gains, self.curves.ramps.column, self.curves.gain)
        gains[list(self.effects.gains)] = list(self.effects.gains.values())
        return gains

    def to_dict(self) -> dict[str, Any]:
        return {"curves": self.curves.to_dict(), "effects": self.effects.to_list()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any], n_features: int, n_outputs: int) -> Self:
        return cls(
            Curves.from_dict(saved["curves"], n_features, n_outputs),
            Effects.from_list(saved["effects"], n_features, n_outputs),
        )
