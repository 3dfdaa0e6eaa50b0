"""One process beside each worker, and calls on them that fail instead of hanging."""

import uuid
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from typing import Any

import distributed

from lossfit.cluster import process
from lossfit.cluster.process import Process

HEARTBEAT = 1.0  # seconds between checks that every worker is still there


class Crew:
    def __init__(self, client: distributed.Client, workers: list[str]) -> None:
        self.client, self.workers, self.job = client, workers, uuid.uuid4().hex
        self.processes = [self._on(worker, Process, self.job) for worker in workers]
        self.calls: list[distributed.Future] = []
        # Dask waits for ever for an answer that a dead worker owes or held, so a thread fetches.
        self.fetcher = futures.ThreadPoolExecutor(1)

    def all(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.each(function, dict.fromkeys(range(len(self.workers)), arguments))

    def each(self, function: Callable[..., Any], arguments: dict[int, Sequence[Any]]) -> list[Any]:
        """Call a function in the processes of these ranks, all at once."""
        self.calls = [
            self._on(self.workers[rank], Process.call, self.processes[rank], function, *own)
            for rank, own in arguments.items()
        ]
        answers = self.fetcher.submit(self.client.gather, self.calls)
        while futures.wait([answers], HEARTBEAT).not_done:
            self._require_workers()
        if (error := answers.exception()) is None:
            return answers.result()
        if type(error) in (ValueError, TypeError):  # the user's own mistake
            raise error
        self._require_workers()
        raise ConnectionError(
            f"A Dask worker failed during the fit: {error}. No model was made; fit again."
        ) from error

    def stop(self) -> None:
        self.fetcher.shutdown(wait=False)
        with suppress(OSError):  # processes end with a scheduler that cannot be reached
            self.client.run(process.stop, self.job, on_error="ignore")
            self.client.cancel([*self.calls, *self.processes])

    def _on(self, worker: str, function: Callable[..., Any], *arguments: Any) -> distributed.Future:
        return self.client.submit(function, *arguments, workers=[worker], pure=False)

    def _require_workers(self) -> None:
        if gone := sorted(set(self.workers) - set(self.client.nthreads())):
            raise ConnectionError(
                f"The Dask worker {gone[0]} left during the fit, and its rows with it. No model "
                "was made; fit again."
            )
