"""The client's side of a fit. It decides everything on a sample, and the workers grow the trees."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import distributed
import numpy as np
from distributed.comm import get_address_host

from lossfit import engines
from lossfit.cluster import Inputs, member, partitions, process
from lossfit.cluster.partitions import Partition
from lossfit.cluster.process import Lost, Process
from lossfit.engines.additive import Additive
from lossfit.engines.base import Finished, Fit, Folds, Sample
from lossfit.engines.shard import Shard
from lossfit.engines.trees import Team, TreeEngine
from lossfit.heads import Head, labels
from lossfit.model import Model
from lossfit.selection import training
from lossfit.selection.problem import Problem
from lossfit.selection.training import Settings

HEARTBEAT = 1.0  # seconds between checks that every worker is still there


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
    some = partitions.sample(client, list(itertools.chain(*placed.values())))
    X, y, weight, time, groups, context = some
    problem = Problem.of(heads, X, y, weight, None, time, groups, context)
    if problem.own_rows <= training.SMALL_TABLE:  # the sample is the whole table
        return training.train(problem, settings), problem
    crew = _Crew(client, list(placed))
    try:
        # On the sample, this checks the parameters before any worker meets them.
        local = kind(
            problem.sample, settings.params, settings.threads, settings.seed, settings.progress
        )
        engine = _Engine(crew, local, some, placed)
        engine.load(problem, placed, settings, n_jobs)
        del placed  # the workers can now let go of the frames
        return training.train(problem, settings, engine), problem
    finally:
        crew.stop()


class _Crew:
    """One process beside each worker."""

    def __init__(self, client: distributed.Client, workers: list[str]) -> None:
        self.client, self.workers, self.job = client, workers, uuid.uuid4().hex
        self.processes = [self._on(worker, Process, self.job) for worker in workers]

    def all(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.each(function, dict.fromkeys(range(len(self.workers)), arguments))

    def each(self, function: Callable[..., Any], arguments: dict[int, Sequence[Any]]) -> list[Any]:
        """Call a function in the processes of these ranks, all at once."""
        calls = [
            self._on(self.workers[rank], Process.call, self.processes[rank], function, *own)
            for rank, own in arguments.items()
        ]
        waiting = set(calls)
        while waiting:
            try:
                done, waiting = distributed.wait(waiting, HEARTBEAT, "FIRST_COMPLETED")
            except TimeoutError:
                self._require_workers()
                continue
            for call in done:
                self._result(call)
        return self.client.gather(calls)

    def stop(self) -> None:
        with suppress(OSError):  # processes end with a scheduler that cannot be reached
            self.client.run(process.stop, self.job, on_error="ignore")

    def _on(self, worker: str, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        return self.client.submit(function, *arguments, workers=[worker], pure=False)

    def _result(self, call: distributed.Future) -> None:
        if call.status == "finished":
            return
        error = call.exception() if call.status == "error" else Lost("the cluster dropped a task")
        if type(error) in (ValueError, TypeError):  # the user's own mistake
            raise error
        self._require_workers()
        raise ConnectionError(
            f"A Dask worker failed during the fit: {error}. No model was made; fit again."
        ) from error

    def _require_workers(self) -> None:
        if gone := sorted(set(self.workers) - set(self.client.nthreads())):
            raise ConnectionError(
                f"The Dask worker {gone[0]} left during the fit, and its rows with it. No model "
                "was made; fit again."
            )


class _Engine:
    def __init__(
        self, crew: _Crew, local: TreeEngine, some: Inputs, placed: dict[str, list[Partition]]
    ) -> None:
        self.crew, self.local, self.some, self.jobs = crew, local, some, itertools.count()
        self.ends = np.cumsum([sum(len(p.sampled) for p in own) for own in placed.values()])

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
        masks = np.split(trained, self.ends[:-1])
        crew.each(
            member.begin, {k: (job, head, mask, latest, barred) for k, mask in enumerate(masks)}
        )
        fit = self.local.boosted(head, folds, _Shards(crew, job, head, self.local.sample, folds))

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

    def __init__(self, crew: _Crew, job: int, head: Head, sample: Sample, folds: Folds) -> None:
        super().__init__(head, sample, folds.train, None, 1)
        self.crew, self.job = crew, job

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
        self.raw[:], self.sizes = np.concatenate(raws), sizes[0]
