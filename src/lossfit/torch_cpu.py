"""A head's loss and gradient on CPU tensors: its `terms`, traced once and rerun on chunks of rows."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lossfit import backend
from lossfit.backend.program import Program
from lossfit.backend.tracing import Trace
from lossfit.heads import Head

CACHE_BYTES = 2**20  # of working memory for a chunk
FEWEST_ROWS, MOST_ROWS = 1024, 65536  # in a chunk of a large batch
MAX_PROGRAMS = 32


class Request(NamedTuple):
    """The loss is factor × weight × ℓ for each row, or the sum of that."""

    factor: float
    summed: bool
    with_gradient: bool = False
    with_shared: bool = False


class Found(NamedTuple):
    loss: Any
    gradient: Any = None
    shared_gradient: Any = None


class Runner:
    """Keeps one layer's programs from step to step."""

    def __init__(self) -> None:
        self._addresses: list[int] = []
        self._views: dict[str, np.ndarray] = {}
        self._contents: list[bytes] | None = None
        self._programs: dict[tuple[Any, ...], Program] = {}
        self._chunk = 0  # rows; 0 if the head cannot be traced

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, ()

    def accepts(self, head: Head) -> bool:
        """Whether the head can be traced. Programs hold its constants, so new ones replace them."""
        fixed = {name: x for name, x in head.constants.items() if name != "shared"}
        addresses = [x.data_ptr() for x in fixed.values()]
        if addresses != self._addresses:
            if not all(x.dtype == torch.float64 and not x.requires_grad for x in fixed.values()):
                return False
            self._addresses, self._views = addresses, {k: x.numpy() for k, x in fixed.items()}
        contents = [view.tobytes() for view in self._views.values()]
        if contents != self._contents:
            self._programs, self._chunk = {}, self._rows_in_chunk(head)
            self._contents = contents
        return self._chunk > 0

    def evaluate(
        self, head: Head, raw: Tensor, y: Tensor, weight: Tensor | None, request: Request
    ) -> Found:
        table, labels = raw.numpy(force=True), y.numpy(force=True)
        shape, rows = table.shape, labels.size
        table, labels = table.reshape(rows, shape[-1]), labels.reshape(rows)
        with np.errstate(all="ignore"):
            if weight is None:
                found = self._by_chunks(head, table, labels, None, request)
            else:
                shares = weight.numpy(force=True).reshape(rows) * request.factor
                found = self._weighted(head, table, labels, shares, request)
        loss, gradient, shared = found
        return Found(
            torch.from_numpy(loss if request.summed else loss.reshape(shape[:-1])),
            None if gradient is None else torch.from_numpy(gradient.reshape(shape)),
            None if shared is None else torch.from_numpy(shared),
        )

    def _weighted(
        self, head: Head, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, request: Request
    ) -> Found:
        """Rows of weight 0 are left out, whatever they hold."""
        if weight.all():
            return self._by_chunks(head, raw, y, weight, request)
        kept = np.flatnonzero(weight != 0)
        found = self._by_chunks(head, raw.take(kept, 0), y.take(kept), weight.take(kept), request)

        def spread(values: np.ndarray) -> np.ndarray:
            whole = np.zeros((len(y), *values.shape[1:]), values.dtype)
            whole[kept] = values
            return whole

        return found._replace(
            loss=found.loss if request.summed else spread(found.loss),
            gradient=spread(found.gradient) if request.with_gradient else None,
        )

    def _by_chunks(
        self, head: Head, raw: np.ndarray, y: np.ndarray, weight: Any, request: Request
    ) -> Found:
        losses = None if request.summed else np.empty(len(y), raw.dtype)
        gradient = np.empty(raw.shape, raw.dtype) if request.with_gradient else None
        shared = () if head.shared is None else backend.of(head.shared).to_numpy(head.shared)
        shared_gradient = (
            np.zeros(len(shared) and np.shape(shared), raw.dtype) if request.with_shared else None
        )
        total, hopeful = 0.0, True
        for start in range(0, len(y), self._chunk):
            rows = slice(start, start + self._chunk)
            share = request.factor if weight is None else weight[rows]
            given = raw[rows], y[rows], share, shared
            outputs = self._run(head, *given, request, hopeful)
            if outputs is None:  # later chunks would most likely fail the guards too
                hopeful = False
                outputs = self._run(head, *given, request, hopeful)
            count = len(given[1])
            loss = outputs[0][:count]
            if losses is not None:
                np.multiply(loss, share, out=losses[rows])
            elif weight is None:
                total += float(np.add.reduce(loss)) * share
            else:
                total += float(loss @ share)
            if gradient is not None:
                _scale_rows(outputs[1][:count], share, gradient[rows])
            if shared_gradient is not None:
                shared_gradient += outputs[2]
        loss = np.array(total, raw.dtype) if losses is None else losses
        return Found(loss, gradient, shared_gradient)

    def _run(
        self,
        head: Head,
        raw: np.ndarray,
        y: np.ndarray,
        weight: Any,
        shared: Any,
        request: Request,
        hopeful: bool,
    ) -> Any:
        """The outputs, for these rows and some padding; None if a guard failed."""
        count = len(y)
        # Sizes are rounded up, so that batches of many sizes share a few programs.
        size = count + -count % max(64, 1 << max(count.bit_length() - 3, 0))
        key = (size, raw.dtype, y.dtype, request.with_gradient, request.with_shared, hopeful)
        # The most recently used program comes last.
        program = self._programs[key] = self._programs.pop(key, None) or self._traced(head, *key)
        if len(self._programs) > MAX_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        raw_in, y_in, weight_in, shared_in = program.inputs
        raw_in[:count], y_in[:count] = raw, y
        if size > count:
            raw_in[count:], y_in[count:], weight_in[count:] = raw[0], y[0], 0
        if head.shared is not None:
            weight_in[:count], shared_in[...] = weight, shared
        return program.outputs if program.run() else None

    def _traced(
        self,
        head: Head,
        rows: int,
        dtype: Any,
        label_dtype: Any,
        with_gradient: bool,
        with_shared: bool,
        hopeful: bool,
    ) -> Program:
        trace = Trace(hopeful)
        raw, y = trace.input((rows, head.n_outputs), dtype), trace.input((rows,), label_dtype)
        weight = trace.input((rows,), dtype)
        shared = trace.input(() if head.shared is None else tuple(head.shared.shape), dtype)
        learned = {} if head.shared is None else {"shared": shared}
        head = head.with_constants({**self._views, **learned})
        terms = head.terms(raw, head.encode(y, raw))
        outputs = [terms.loss(), terms.gradient() if with_gradient else None]
        if with_shared:
            outputs.append(terms.shared_gradient(weight))  # type: ignore[misc]
        return Program(trace, [raw, y, weight, shared], outputs)

    def _rows_in_chunk(self, head: Head) -> int:
        rows, with_shared = 64, head.shared is not None
        try:
            with np.errstate(all="ignore"):
                self._traced(head, rows, np.float32, np.float32, True, with_shared, False)
                probe = self._traced(head, rows, np.float32, np.float32, True, with_shared, True)
        except (TypeError, AttributeError):  # a user's head may use anything that tensors offer
            return 0
        fitting = max(CACHE_BYTES * rows // probe.nbytes, FEWEST_ROWS)
        return min(1 << (fitting.bit_length() - 1), MOST_ROWS)


def _scale_rows(x: np.ndarray, factor: Any, out: np.ndarray) -> None:
    np.multiply(x.T, factor, out=out.T, order="C")  # the inner loop runs down the long columns
