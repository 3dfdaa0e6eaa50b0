"""From a problem to a model: fit each head, weigh them on held-out rows, and finish the best."""

import itertools
import math
import warnings
from typing import Any, NamedTuple, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from lossfit import drift, engines
from lossfit.engines.base import Engine, Fit, Folds, Progress
from lossfit.heads import Head
from lossfit.heads.base import require_choice
from lossfit.heads.context import CENSORED
from lossfit.model import Baseline, Member, Model
from lossfit.selection import blending, calibration, diagnosis, splits
from lossfit.selection.problem import Problem

FEWEST_ROWS = 10  # fewer cannot tell a pattern from chance, and get the best constant
SMALL_TABLE, FOLDS = 1000, 5
# On a larger table, heads race on a sample, and the few rows held out are not worth a second fit.
LARGE_TABLE, RACING_ROWS = 300_000, 100_000
MOST_BLENDING_ROWS = 4000
MOST_BASELINE_ROWS = 20_000
# The mean of the folds errs less than any one of them. As in the .632 bootstrap, its outputs on new
# rows are taken to lie this far from the held-out outputs towards those on its own rows.
FOLD_GAIN = 0.2

_LIBRARIES = ThreadpoolController()


class Settings(NamedTuple):
    engine: str
    params: dict[str, Any]
    metric: str
    threads: int
    seed: int
    progress: Progress


class _Entrant(NamedTuple):
    fit: Fit
    offset: np.ndarray
    estimates_mean: bool


class Elsewhere(Protocol):
    """Trains on more rows, of which a problem's are a sample."""

    def accepts(self, head: Head) -> bool: ...

    def fit(self, head: Head, folds: Folds) -> Fit: ...


def train(problem: Problem, settings: Settings, elsewhere: Elsewhere | None = None) -> Model:
    heads = _heads(problem, settings)
    if elsewhere and not problem.heads:
        heads = [head for head in heads if elsewhere.accepts(head)] or heads
    is_large = problem.own_rows > LARGE_TABLE
    # The matrices here are small, and idle BLAS threads would spin on the engine's cores.
    with _LIBRARIES.limit(limits=1, user_api="blas"):
        if len(heads) > 1 and (is_large or elsewhere):
            heads = _winners(heads, problem, settings)
        engine = elsewhere or _engine(problem, settings)
        if problem.own_rows < FEWEST_ROWS:
            heads, folds = heads[:1], splits.nothing_held_out(problem.own)
        else:
            folds = problem.folds(FOLDS if problem.own_rows <= SMALL_TABLE else 1, settings.seed)
        # Between them, folds have seen every row. A single head is left as the quick choice,
        # unless the rows held out are the latest.
        is_quick = is_large or (problem.heads is not None and len(problem.heads) == 1)
        unseen = (problem.own & ~folds.train.any(axis=0)).any()
        rows = problem.own if unseen and not (is_quick and problem.time is None) else None
        entrants = []
        for head in heads:
            entrants.append(_enter(head, engine, problem, folds))
            if is_large:  # so that one head's scores are in memory at a time
                entrants.append(_finished_now(entrants.pop(), rows))
        weights = _weights(entrants, problem, folds, settings)
        entrants = [entrant for entrant, weight in zip(entrants, weights, strict=True) if weight]
        members, baseline = _finish(entrants, weights[weights > 0], problem, folds, rows)
    return Model(settings.engine, _with_true_totals(members), baseline)


def _heads(problem: Problem, settings: Settings) -> list[Head]:
    metric = settings.metric
    require_choice("metric", metric, blending.METRICS)
    observed = problem.sample.observed(problem.own)
    y = observed.y
    if metric == "deviance" and y.min() < 0:
        raise ValueError(f"metric='deviance' needs labels of zero or more, but one is {y.min()}.")
    heads = problem.heads or diagnosis.for_moving_peaks(
        diagnosis.racing(observed, metric), problem.sample, problem.own
    )
    if problem.has_eval_set and not problem.heads:  # it may hold labels that the others lack
        others = problem.sample.observed(~problem.own)
        heads = [head for head in heads if head.accepts(others.y)] or heads
        heads[0].check_rows(others.y, others.context, others.weight > 0)
    refusals = [engines.get(settings.engine).refusal(head, settings.params) for head in heads]
    if all(refusals) or (problem.heads and any(refusals)):
        raise ValueError(next(filter(None, refusals)))
    heads = [head for head, refusal in zip(heads, refusals, strict=True) if not refusal]
    diagnosis.warn_of_unseen_tail(heads, observed)
    if len(heads) > blending.MOST_HEADS:
        raise ValueError(f"At most {blending.MOST_HEADS} heads can be blended; got {len(heads)}.")
    if len(heads) > 1:
        if point := [head.name for head in heads if not head.has_distribution]:
            raise ValueError(f"{point[0]} is a point head, with no distribution to blend.")
        if len({(head.period, head.order) for head in heads}) > 1:
            raise ValueError("Heads in a blend must agree on any period and order of the labels.")
        if CENSORED in observed.context and metric != "crps":
            raise ValueError(f"metric={metric!r} cannot be judged on censored labels; use 'crps'.")
        if heads[0].period is not None and metric != "crps":
            raise ValueError(f"metric={metric!r} does not suit angles; use 'crps'.")
    return heads


def _engine(problem: Problem, settings: Settings) -> Engine:
    return engines.get(settings.engine)(
        problem.sample, settings.params, settings.threads, settings.seed, settings.progress
    )


def _winners(heads: list[Head], problem: Problem, settings: Settings) -> list[Head]:
    some = problem.thinned(RACING_ROWS, settings.seed)
    engine, folds = _engine(some, settings), some.folds(1, settings.seed)
    entrants = [_enter(head, engine, some, folds) for head in heads]
    if problem.own_rows > LARGE_TABLE:
        judged = some.sample.observed(folds.held_out_rows)
        parts = [judged.distribution(e.fit.head, e.fit.held_out_raw + e.offset) for e in entrants]
        # Much of a blend's gain on the sample is averaged noise, which more rows remove anyway.
        errors = 2 * math.sqrt(problem.own_rows / LARGE_TABLE)
        kept = blending.fewest_needed(parts, judged, settings.metric, errors)
    else:
        kept = _weights(entrants, some, folds, settings) > 0
    return list(itertools.compress(heads, kept))


def _finished_now(entrant: _Entrant, rows: np.ndarray | None) -> _Entrant:
    finished = entrant.fit.finish(rows)
    return entrant._replace(fit=entrant.fit._replace(finish=lambda _: finished))


def _enter(head: Head, engine: Engine | Elsewhere, problem: Problem, folds: Folds) -> _Entrant:
    own, held_out = map(problem.sample.observed, (problem.own, folds.held_out_rows))
    head = head.fitted_to_numbers(*own)
    fit = engine.fit(head, folds)
    offset = calibration.held_out_offset(fit.head, fit.held_out_raw, held_out)
    return _Entrant(fit, offset, calibration.estimates_mean(head, own))


def _weights(
    entrants: list[_Entrant], problem: Problem, folds: Folds, settings: Settings
) -> np.ndarray:
    if len(entrants) == 1:
        return np.ones(1)
    rows = folds.held_out_rows
    # The mean's scores are cheap, and noisy enough to need every row.
    few = slice(None, None, -(-len(rows) // MOST_BLENDING_ROWS) if settings.metric == "crps" else 1)
    some = problem.sample.observed(rows[few])
    parts = [some.distribution(e.fit.head, e.fit.held_out_raw[few] + e.offset) for e in entrants]
    return blending.blend_weights(parts, some, settings.metric, settings.seed)


def _finish(
    entrants: list[_Entrant],
    weights: np.ndarray,
    problem: Problem,
    folds: Folds,
    rows: np.ndarray | None,
) -> tuple[list[tuple[Member, float | None]], Baseline]:
    """Each member, with its predicted over the actual total if the two could not be matched."""
    sample, held_out = problem.sample, folds.held_out_rows
    observed = sample.observed(held_out)
    finished, trials = [entrant.fit.finish(rows) for entrant in entrants], []
    for (fit, offset, _), final in zip(entrants, finished, strict=True):
        raw = fit.held_out_raw
        if len(folds.train) > 1:
            raw = raw + FOLD_GAIN * (final.raw[held_out] - raw)
            offset = calibration.held_out_offset(fit.head, raw, observed)
        trials.append(calibration.Trial(fit.head, raw, offset))
    offsets = calibration.narrowed_offsets(trials, weights, observed)
    members = []
    for entrant, final, offset, share in zip(entrants, finished, offsets, weights, strict=True):
        if folds.by_time:  # it has now learned where the latest rows lie
            offset = offset * np.array(final.head.shaping)
        ratio = None
        if entrant.estimates_mean:
            offset, ratio = calibration.matching_total(final, offset, sample, problem.own)
        members.append((Member(final.head, final.predictor, offset, float(share)), ratio))
    if not len(held_out):
        return members, {}
    few = slice(None, None, -(-len(held_out) // MOST_BASELINE_ROWS))
    raws = [trial.raw[few] + offset for trial, offset in zip(trials, offsets, strict=True)]
    forecast = drift.Forecast([trial.head for trial in trials], raws, weights.tolist())
    adds_up = entrants[0].estimates_mean and any(ratio is None for _, ratio in members)
    matched = sample.observed(problem.own) if adds_up else None
    return members, drift.baseline(forecast, observed.take(few), matched)


def _with_true_totals(finished: list[tuple[Member, float | None]]) -> tuple[Member, ...]:
    members = [member for member, ratio in finished if ratio is None]
    if not members:
        members, ratio = [member for member, _ in finished], finished[0][1]
        warnings.warn(
            f"The {members[0].head.name} head does not suit these labels: its predictions add up "
            f"to {ratio:.3g} times theirs, and no calibration mends that. Try head='auto'.",
            stacklevel=4,
        )
    total = sum(member.weight for member in members)
    members.sort(key=lambda member: -member.weight)
    return tuple(member._replace(weight=member.weight / total) for member in members)
