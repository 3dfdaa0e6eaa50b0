"""A smooth start for trees: a sum of one piecewise-linear curve for each numeric column.

Trees spend many noisy steps on a slope that a curve gets in one. The curves are a penalised
additive model, and each column's penalty is set by the evidence for it (MacKay, 1992), so a column
that does not matter gets none. They are flat beyond the training range.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, optimize

from lossfit.engines import monotone
from lossfit.engines.base import Sample
from lossfit.heads import Head
from lossfit.heads.rows import CHUNK

KNOT_LEVELS = np.linspace(0.002, 0.998, 8)
MOST_ROWS = 16_000  # trees refine what a sample of this many leaves
MOST_COLUMNS = 24
MOST_OUTPUTS = 16
SCREENING_ROWS = 2000
STEPS = 3
SHARE = 0.8  # trees find interactions through their main effects, so some of those are left
NEGLIGIBLE = 1e-3  # of a raw output


class Ramps(NamedTuple):
    """Each rises from 0 at `low` to 1 at `high` in its column. A gap counts as `middle`."""

    column: np.ndarray
    low: np.ndarray
    high: np.ndarray
    middle: np.ndarray

    @classmethod
    def over(cls, X: np.ndarray, columns: np.ndarray) -> Self:
        values = X[:, columns]
        values = np.sort(np.where(np.isfinite(values), values, np.nan), axis=0)
        last = np.maximum(np.isfinite(values).sum(axis=0) - 1, 0)
        places = np.rint(np.outer([*KNOT_LEVELS, 0.5], last)).astype(int)
        *knots, middle = np.take_along_axis(values, places, axis=0)
        low, high = np.transpose(knots[:-1]), np.transpose(knots[1:])
        with np.errstate(over="ignore"):
            rises = (high - low > 1e-30) & (high - low < np.inf)
        owner = np.nonzero(rises)[0]
        return cls(columns[owner], low[rises], high[rises], middle[owner])

    def only(self, kept: np.ndarray) -> Self:
        return type(self)(*(part[kept] for part in self))

    @np.errstate(over="ignore")
    def heights(self, X: np.ndarray) -> np.ndarray:
        """(ramps, rows)."""
        heights = X.take(self.column, axis=1) if len(X) == 1 else X.T[self.column].T
        np.copyto(heights, self.middle, where=np.isnan(heights))
        heights -= self.low
        heights *= np.reciprocal(self.high - self.low)
        return heights.clip(0, 1, out=heights).T


class Curves(NamedTuple):
    ramps: Ramps
    rise: np.ndarray  # (outputs, ramps)
    level: np.ndarray  # (outputs,)
    gain: np.ndarray  # each ramp's part in the fit, in the units of a split's gain

    @classmethod
    def flat(cls, outputs: int) -> Self:
        ramps = Ramps(np.empty(0, int), *np.empty((3, 0), np.float32))
        return cls(ramps, np.empty((outputs, 0), np.float32), np.zeros(outputs), np.empty(0))

    def raw(self, X: np.ndarray) -> np.ndarray:
        """(rows, outputs), column-major."""
        if len(X) == 1:
            return self.rise.dot(self.ramps.heights(X).astype(float)).T + self.level
        raw = np.empty((len(self.level), len(X)))
        step = CHUNK // 8
        for start in range(0, len(X), step):
            # In double precision, a sum hardly depends on which rows are beside it.
            raw[:, start : start + step] = self.rise @ self.ramps.heights(
                X[start : start + step]
            ).astype(float)
        raw += self.level[:, None]
        return raw.T

    def folded(self, folds: int) -> Self:
        """From a curve for each output and fold, the mean over the folds."""
        outputs = len(self.level) // folds
        rise = self.rise.reshape(outputs, folds, len(self.gain))
        level = self.level.reshape(outputs, folds)
        # Laid out as a loaded model's are, since some processors round by the layout.
        return self._replace(rise=np.ascontiguousarray(rise.mean(axis=1)), level=level.mean(axis=1))

    def to_dict(self) -> dict[str, Any]:
        parts = {**self.ramps._asdict(), "rise": self.rise, "level": self.level, "gain": self.gain}
        return {name: part.tolist() for name, part in parts.items()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any], n_features: int, n_outputs: int) -> Self:
        column = np.arange(n_features)[np.array(saved["column"], dtype=int)]
        size = len(column)
        ends = (np.array(saved[name], np.float32).reshape(size) for name in Ramps._fields[1:])
        shapes = {"rise": (n_outputs, size), "level": (n_outputs,), "gain": (size,)}
        parts = (np.array(saved[name], float).reshape(shape) for name, shape in shapes.items())
        return cls(Ramps(column, *ends), *parts)


def fit(head: Head, sample: Sample, masks: np.ndarray, signs: np.ndarray) -> tuple[Head, Curves]:
    """Curves for each output and each fold's mask of rows, and the head to go with them. `signs`
    has each column's monotone constraint."""
    n_folds, n_outputs = len(masks), head.n_outputs
    if n_outputs > MOST_OUTPUTS:
        return head, Curves.flat(n_outputs * n_folds)
    rows = np.flatnonzero(masks.any(axis=0))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_ROWS)).astype(int)]
    observed = sample.observed(rows).tiled(n_folds)
    weight = observed.weight.astype(np.float32)
    train = observed._replace(weight=weight * masks[:, rows].ravel()).rows(head)
    raw = np.zeros((n_outputs, n_folds * len(rows)), np.float32)
    loss, gradient, curvature = train.evaluate(head, raw.T)
    ramps = _chosen_ramps(sample, rows, gradient[: len(rows)])
    if not len(ramps.column):
        return head, Curves.flat(n_outputs * n_folds)

    heights = ramps.heights(sample.X[rows])
    mean = heights.mean(axis=1)
    design = np.vstack([heights - mean[:, None], np.ones(len(rows), np.float32)])
    limits = monotone.limits(head, np.append(signs[ramps.column], 0)).repeat(n_folds, axis=1)
    model = _Penalised(ramps.column, limits)
    found, fitted_head = np.zeros((n_outputs * n_folds, len(design))), head
    shaping = np.repeat(head.shaping, n_folds)
    for step in range(STEPS):
        if step:
            loss, gradient, curvature = train.evaluate(fitted_head, raw.T)
        slope, bend = (x.T.reshape(len(found), -1) for x in (gradient, curvature))
        move = model.solution(design, slope, bend, found) - found
        if not step:  # until the rows are placed, their spread is mostly that of their centres
            move[shaping] = 0
        for size in (1, 0.5, 0.2):
            raw = ((found + size * move).astype(np.float32) @ design).reshape(n_outputs, -1)
            if (gained := loss - train.loss(fitted_head, raw.T)) > 0:
                break
        else:
            break
        found = np.clip(found + size * move, *limits)  # against rounding
        if head.shared is not None:
            fitted_head = train.improved(fitted_head, raw.T, weight)
        if step and gained * train.total < n_folds:
            break

    found[shaping] /= 2  # a spread that is too wide in a few extreme rows costs dearly
    rise, level = SHARE * found[:, :-1], SHARE * found[:, -1]
    reach = np.bincount(ramps.column, np.abs(rise).max(axis=0))[ramps.column]
    kept = reach > NEGLIGIBLE * min(reach.max(), 1)
    gain = model.gains(found) * (len(sample.y) / len(rows))
    level = level - rise[:, kept] @ mean[kept]
    return fitted_head, Curves(ramps.only(kept), rise[:, kept], level, gain[kept])


def dispersion(slope: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """For each of (models, rows), the factor that turns curvature into information: 1 for a true
    log-likelihood, and for any other loss what its gradients' variance says."""
    squares = np.einsum("mn,mn->m", slope, slope, dtype=float)
    return np.minimum(bend.sum(axis=1, dtype=float) / (squares + 1e-30), 1e4)


def _chosen_ramps(sample: Sample, rows: np.ndarray, gradient: np.ndarray) -> Ramps:
    """Ramps over the numeric columns; of a wide table, those that the gradient follows most."""
    columns = np.flatnonzero([levels is None for levels in sample.levels])
    few = slice(None, None, max(len(rows) // SCREENING_ROWS, 1))
    X, gradient = np.asfortranarray(sample.X[rows[few]]), gradient[few]
    if len(columns) > MOST_COLUMNS:
        pull = (gradient - gradient.mean(axis=0)) / (gradient.std(axis=0) + 1e-30)
        strength = np.zeros(X.shape[1])
        for some in np.array_split(columns, len(columns) // 256 + 1):
            ramps = Ramps.over(X, some)
            heights = ramps.heights(X)
            evidence = ((heights @ pull) ** 2).sum(axis=1) / (heights.var(axis=1) + 1e-6)
            np.maximum.at(strength, ramps.column, evidence)
        columns = np.sort(columns[np.argsort(-strength[columns], kind="stable")[:MOST_COLUMNS]])
    return Ramps.over(X, columns)


class _Penalised:
    """Newton's step for several additive models on one design, whose last row is constant."""

    def __init__(self, column: np.ndarray, limits: np.ndarray) -> None:
        """`limits` has the lowest and highest coefficients: (2, models, rows of the design)."""
        self.low, self.high = limits
        self.same = np.pad(np.equal.outer(column, column), (0, 1))
        self.same[-1, -1] = True
        # Neighbouring ramps should rise alike, and all should rise little.
        steps = np.diff(np.eye(len(self.same)), axis=0)[np.diag(self.same, 1)]
        self.roughness = steps.T @ steps + 0.3 * np.eye(len(self.same))
        self.strength = np.full(self.low.shape, 20.0)

    def solution(
        self, design: np.ndarray, slope: np.ndarray, bend: np.ndarray, start: np.ndarray
    ) -> np.ndarray:
        scaled = (design * np.sqrt(row) for row in bend)
        self.information = np.array([part @ part.T for part in scaled], dtype=float)
        scale = dispersion(slope, bend)[:, None]
        information = self.information * scale[..., None]
        pull = np.einsum("mij,mj->mi", information, start) - scale * (slope @ design.T)
        # Rounding in single precision must not outweigh the penalty.
        least = np.maximum(1e-5 * information[:, -1, -1:], 1e-3)
        for _ in range(3):
            self.strength[:, -1:] = 0
            penalty = np.maximum(self.strength, least)[..., None] * self.roughness
            covariance = np.linalg.inv(information + penalty)
            found = np.einsum("mij,mj->mi", covariance, pull)
            freedom = (covariance * information).sum(axis=2) @ self.same
            size = (found * (found @ self.roughness)) @ self.same
            self.strength = np.clip((freedom + 0.01) / (size + 1e-12), 1, 1e9)
        # Clipping a curve's falls would leave it too steep, which constrained trees cannot undo.
        for model in np.flatnonzero(((found < self.low) | (found > self.high)).any(axis=1)):
            precision = information[model] + penalty[model]
            found[model] = _least_within(precision, pull[model], self.low[model], self.high[model])
        return found

    def gains(self, found: np.ndarray) -> np.ndarray:
        return np.einsum("mi,mij,mj->i", found, self.information * self.same, found)[:-1]


def _least_within(
    precision: np.ndarray, pull: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The x between the limits that minimises x·precision·x / 2 − pull·x."""
    free, found = low < high, np.zeros(len(pull))
    root = linalg.cholesky(precision[np.ix_(free, free)])
    target = linalg.solve_triangular(root, pull[free], trans="T")
    found[free] = optimize.lsq_linear(root, target, (low[free], high[free]), "bvls").x
    return found
