"""A process beside a Dask worker that runs functions on a state of its own.

A booster whose peer has died can wait on it for ever, inside compiled code. In a thread that would
cost the user a worker; a process can be stopped.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import IO, Any, cast

import cloudpickle

_RUNNING: weakref.WeakSet[Process] = weakref.WeakSet()


class Lost(ConnectionError):
    """A worker, or its process, has gone."""


class Process:
    """Ends when it is stopped or dropped, or when its parent ends."""

    def __init__(self, job: str) -> None:
        self.job = job
        self.child = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self.stop = weakref.finalize(self, _end, self.child)
        _RUNNING.add(self)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(state, *arguments)`, in the process."""
        try:
            _send(cast(IO[bytes], self.child.stdin), (function, arguments))
            result, error = pickle.load(cast(IO[bytes], self.child.stdout))
        except OSError, EOFError, pickle.UnpicklingError:
            raise Lost(f"its training process ended with status {self.child.wait()}") from None
        if error is not None:
            raise error
        return result


def stop(job: str) -> None:
    for process in list(_RUNNING):
        if process.job == job:
            process.stop()


def serve() -> None:
    replies, requests = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # what libraries print must not pass for a reply

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        except EOFError:
            pass
        except Exception as error:
            print(f"lossfit cannot read a request: {error!r}", file=sys.stderr)
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    state = SimpleNamespace()
    while True:
        _send(replies, _answer(state, *requests.get()))


def _answer(state: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(state, *arguments), None
    except Exception as error:
        return None, error


def _send(stream: IO[bytes], message: Any) -> None:
    cloudpickle.dump(message, stream)
    stream.flush()


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.wait()
