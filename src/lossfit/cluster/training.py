"""The client's side of a fit. It decides everything on a sample, and the workers grow the trees."""

import itertools
from dataclasses import replace
from typing import Any

import distributed
import numpy as np
from distributed.comm import get_address_host

from lossfit import engines
from lossfit.cluster import Inputs, member, partitions
from lossfit.cluster.crew import Crew
from lossfit.cluster.partitions import Partition
from lossfit.engines.additive import Additive
from lossfit.engines.base import Finished, Fit, Folds
from lossfit.engines.shard import Shard
from lossfit.engines.trees import Team, TreeEngine
from lossfit.heads import Head, labels
from lossfit.model import Model
from lossfit.selection import training
from lossfit.selection.problem import Problem
from lossfit.selection.training import Settings


def train(
    heads: list[Head] | None, inputs: Inputs, settings: Settings, n_jobs: int | None
) -> tuple[Model, Problem]:
    kind = engines.get(settings.engine)
    if not issubclass(kind, TreeEngine):
        raise ValueError(f"engine={settings.engine!r} cannot train on Dask; use a tree engine.")
    try:
        client = distributed.get_client()
    except ValueError:
        raise ValueError(
            "Fitting a Dask collection takes a cluster: first make a dask.distributed.Client."
        ) from None
    if not client.nthreads():
        raise ValueError("The Dask cluster has no workers. Start one with: dask worker ADDRESS")
    placed = partitions.spread(client, inputs, settings.seed)
    some, places = partitions.sample(client, list(placed.values()))
    X, y, weight, time, groups, context = some
    problem = Problem.of(heads, X, y, weight, None, time, groups, context)
    if problem.own_rows <= training.SMALL_TABLE:  # the sample is the whole table
        return training.train(problem, settings), problem
    crew = Crew(client, list(placed))
    try:
        # On the sample, this checks the parameters before any worker meets them.
        local = kind(
            problem.sample, settings.params, settings.threads, settings.seed, settings.progress
        )
        engine = _Engine(crew, local, some, places)
        engine.load(problem, placed, settings, n_jobs)
        del placed  # the workers can now let go of the frames
        return training.train(problem, settings, engine), problem
    finally:
        crew.stop()


class _Engine:
    def __init__(
        self, crew: Crew, local: TreeEngine, some: Inputs, places: list[np.ndarray]
    ) -> None:
        self.crew, self.local, self.some, self.jobs = crew, local, some, itertools.count()
        self.places = places

    def load(
        self, problem: Problem, placed: dict[str, list[Partition]], settings: Settings, n_jobs: Any
    ) -> None:
        crew, weight, sample = self.crew, self.some.sample_weight, problem.sample
        unit = 1.0 if weight is None else labels.as_numbers(weight, "sample_weight").mean()
        rules = replace(problem, sample=None, time=None, groups=None)  # type: ignore[arg-type]
        for turn in itertools.zip_longest(*placed.values()):
            given = {
                k: (rules, unit, p.number, p.inputs, p.sampled) for k, p in enumerate(turn) if p
            }
            crew.each(member.add, dict(given))
        ports = crew.all(member.gather)
        addresses = list(zip(map(get_address_host, crew.workers), ports, strict=True))
        rows = sum(partition.rows for own in placed.values() for partition in own)
        threads, arguments = crew.client.nthreads(), {}
        reference = crew.client.scatter(sample.X, hash=False)
        for rank, worker in enumerate(crew.workers):
            count = threads.get(worker, 1) if n_jobs is None else settings.threads
            own = settings._replace(threads=count, progress=print)
            arguments[rank] = (own, Team(rank, addresses, rows, sample.X[:0]), reference)
        crew.each(member.join, dict(arguments))

    def accepts(self, head: Head) -> bool:
        return all(self.crew.all(member.accepts, head))

    def fit(self, head: Head, folds: Folds) -> Fit:
        crew, job, trained, held_out = self.crew, next(self.jobs), folds.train[0], folds.held_out[0]
        time, groups = self.some.time, self.some.groups
        latest = None if time is None else np.asarray(time)[trained].max()
        barred = None if groups is None else np.array(list(set(np.asarray(groups)[held_out])))
        masks = [trained[own] for own in self.places]
        crew.each(
            member.begin, {k: (job, head, mask, latest, barred) for k, mask in enumerate(masks)}
        )
        fit = self.local.boosted(head, folds, _Shards(self, job, head, folds))

        def finish(rows: np.ndarray | None) -> Finished:
            finished = fit.finish(rows)
            crew.all(member.end, job)

            def error(offset: np.ndarray) -> tuple[float, float]:
                sums = crew.all(member.errors, finished.head, finished.predictor, offset)
                weight, total, squares = np.sum(sums, axis=0)
                return total / weight, squares / weight**2

            return finished._replace(error=error)

        return fit._replace(finish=finish)


class _Shards(Shard):
    """The workers' shards as one. Its own rows are the sample, whose raw outputs follow theirs."""

    def __init__(self, engine: _Engine, job: int, head: Head, folds: Folds) -> None:
        super().__init__(head, engine.local.sample, folds.train, None, 1)
        self.crew, self.job, self.places = engine.crew, job, np.concatenate(engine.places)

    def start_from(self, start: Additive) -> None:
        super().start_from(start)
        self.crew.all(member.asked, self.job, "start_from", start)

    def train_on(self, rows: np.ndarray) -> None:
        super().train_on(rows)
        self.crew.all(member.asked, self.job, "train_on", True)

    def measure(self, head: Head) -> np.ndarray:
        return np.sum(self.crew.all(member.asked, self.job, "measure", head), axis=0)

    def grow(self, *arguments: Any) -> None:
        self._follow("grow", *arguments)

    def rewind(self, sizes: tuple[int, ...], intercept: np.ndarray) -> None:
        self._follow("rewind", sizes, intercept)

    def forests(self, sizes: tuple[int, ...]) -> list[tuple[list[int], str]]:
        return self.crew.each(member.asked, {0: (self.job, "forests", sizes)})[0]

    def _follow(self, method: str, *arguments: Any) -> None:
        raws, sizes = zip(*self.crew.all(member.moved, self.job, method, *arguments), strict=True)
        self.raw[self.places], self.sizes = np.concatenate(raws), sizes[0]
