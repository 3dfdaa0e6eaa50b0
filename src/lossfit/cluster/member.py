"""What each worker's process does with its own rows. Every function takes the process's state."""

import socket
from typing import Any

import numpy as np
import pandas as pd

from lossfit import engines, heads
from lossfit.cluster import Inputs
from lossfit.engines import trees
from lossfit.engines.base import Predictor
from lossfit.engines.shard import Shard
from lossfit.heads import Head, labels
from lossfit.heads.context import CENSORED
from lossfit.selection.problem import Problem, joined, sample_of, weighted_rows
from lossfit.selection.training import Settings

ROWS_AT_ONCE = 100_000


def add(
    state: Any, problem: Problem, unit: float, number: int, inputs: Inputs, sampled: Any
) -> None:
    """Encode a partition. `unit` is the weight that counts as 1 on every worker."""
    X, y, weight, time, groups, context = inputs
    readers = problem.heads or [heads.Ordinal()]
    try:
        wanted = {**problem.context_columns, **context}
        table, observed, _ = weighted_rows(readers, X, y, weight, wanted, problem.features)
        if weight is not None:
            observed = observed._replace(weight=labels.as_numbers(weight, "weight").ravel() / unit)
        part = sample_of(problem.features, table, observed)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None
    is_sampled = np.zeros(len(part.y), bool)
    is_sampled[sampled] = True
    vars(state).setdefault("parts", []).append((part, is_sampled, time, groups))


def gather(state: Any) -> int:
    """Join the partitions. Returns a port that is free to listen on."""
    parts, sampled, times, groups = zip(*vars(state).pop("parts"), strict=True)
    state.sample, state.sampled = joined(parts), np.flatnonzero(np.concatenate(sampled))
    state.time, state.groups = (
        None if x[0] is None else np.concatenate([np.asarray(part) for part in x])
        for x in (times, groups)
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def join(state: Any, settings: Settings, team: trees.Team, reference: np.ndarray) -> None:
    team = team._replace(reference=reference)
    engine: Any = engines.get(settings.engine)
    state.threads = trees.useful_threads(state.sample, settings.threads)
    params = trees.library_params(settings.params)
    state.library = engine.library(state.sample, params, state.threads, settings.seed, team)


def accepts(state: Any, head: Head) -> bool:
    return head.accepts(state.sample.y)


def begin(state: Any, job: int, head: Head, trained: np.ndarray, latest: Any, barred: Any) -> None:
    """`trained` masks the sampled rows. Rows after `latest`, or of `barred` groups, wait too."""
    sample, mask = state.sample, np.ones(len(state.sample.y), bool)
    head.check_rows(sample.y, sample.context, mask)
    if latest is not None:
        mask &= state.time <= latest
    if barred is not None:
        mask &= ~pd.Series(state.groups).isin(barred).to_numpy()
    mask[state.sampled] = trained
    shard = Shard(head, sample, mask[None], state.library, state.threads)
    vars(state).setdefault("shards", {})[job] = shard


def moved(state: Any, job: int, method: str, *arguments: Any) -> tuple[np.ndarray, Any]:
    """Call a method of the shard. Returns the sample's raw outputs, and the boosters' sizes."""
    shard = state.shards[job]
    getattr(shard, method)(*arguments)
    return shard.raw[state.sampled], shard.sizes


def asked(state: Any, job: int, method: str, *arguments: Any) -> Any:
    return getattr(state.shards[job], method)(*arguments)


def end(state: Any, job: int) -> None:
    del state.shards[job]


def errors(state: Any, head: Head, predictor: Predictor, offset: np.ndarray) -> np.ndarray:
    """The sums of the weights, the weighted errors, and those errors' squares."""
    sums = np.zeros(3)
    for start in range(0, len(state.sample.y), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        raw = predictor.raw(state.sample.X[rows], state.threads) + offset
        observed = state.sample.observed(rows)
        if CENSORED in observed.context:
            observed = observed.completed(observed.distribution(head, raw))
        y, weight, context = observed
        error = weight * (head.predict(raw, context=head.own(context)) - y)
        sums += weight.sum(), error.sum(), error @ error
    return sums
