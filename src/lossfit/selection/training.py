"""From a problem to a model."""

from typing import Any, NamedTuple

import numpy as np

from lossfit import engines, heads
from lossfit.engines.base import Progress
from lossfit.model import Member, Model
from lossfit.selection import calibration, splits
from lossfit.selection.problem import Problem

FEWEST_ROWS = 10  # fewer cannot tell a pattern from chance, and get the best constant
SMALL_TABLE, FOLDS = 1000, 5


class Settings(NamedTuple):
    engine: str
    params: dict[str, Any]
    metric: str
    threads: int
    seed: int
    progress: Progress


def train(problem: Problem, settings: Settings) -> Model:
    sample, own = problem.sample, problem.own
    engine = engines.get(settings.engine)(
        sample, settings.params, settings.threads, settings.seed, settings.progress
    )
    head = (problem.heads or [heads.Ordinal()])[0].fitted_to_numbers(
        sample.y[own], sample.weight[own]
    )
    if problem.own_rows < FEWEST_ROWS:
        fit = engine.fit(head, splits.nothing_held_out(own)).finish(None)
        return Model(settings.engine, (Member(fit.head, fit.predictor, np.zeros(head.n_outputs)),))
    folds = problem.folds(FOLDS if problem.own_rows <= SMALL_TABLE else 1, settings.seed)
    fit = engine.fit(head, folds)
    rows = folds.held_out_rows
    offset = calibration.held_out_offset(
        fit.head, fit.held_out_raw, sample.y[rows], sample.weight[rows]
    )
    fit = fit.finish(None if problem.time is None else own)
    if calibration.estimates_mean(head, sample.y[own], sample.weight[own]):
        offset = calibration.matching_total(fit, offset, sample, own)
    return Model(settings.engine, (Member(fit.head, fit.predictor, offset),))
