"""A head's loss and gradient on CPU tensors: its `terms`, traced once and rerun chunk by chunk."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lossfit.backend import torch_ops
from lossfit.backend.program import Program
from lossfit.backend.tracing import Trace
from lossfit.heads import Head

CACHE_BYTES = 2**21  # of working memory for a chunk
FEWEST_ROWS, MOST_ROWS = 1024, 32768  # in a chunk of a large batch
STAGGER = 16  # rows of padding: columns a power of two apart would evict each other from the cache
WIDE = 8  # outputs, from which a gradient is best written row by row
MAX_PROGRAMS = 32
WARY_CHUNKS = 32  # after a guard fails, this many chunks take no short cuts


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
        self._addresses: list[int] | None = None
        self._views: dict[str, np.ndarray] = {}
        self._contents: list[bytes] | None = None
        self._programs: dict[tuple[Any, ...], Program] = {}
        self._chunk = 0  # rows; 0 if the head cannot be traced
        self._wary = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, ()

    def accepts(self, head: Head) -> bool:
        """Whether the head can be traced. Programs hold its constants, so new ones replace them."""
        addresses = [x.data_ptr() for name, x in head.constants.items() if name != "shared"]
        if addresses != self._addresses:
            fixed = {name: x for name, x in head.constants.items() if name != "shared"}
            if not all(x.dtype == torch.float64 and x.is_cpu for x in fixed.values()):
                return False
            self._views = {name: x.numpy(force=True) for name, x in fixed.items()}
            self._addresses = addresses
        contents = [view.tobytes() for view in self._views.values()]
        if contents != self._contents:
            self._programs, self._chunk = {}, self._rows_in_chunk(head)
            self._contents = contents
        return self._chunk > 0

    @np.errstate(all="ignore")
    def evaluate(
        self, head: Head, raw: Tensor, y: Tensor, weight: Tensor | None, request: Request
    ) -> Found:
        """For a head that `accepts` has just taken, while autograd is not recording."""
        table, labels = raw.numpy(), y.numpy().reshape(-1)
        shape = table.shape
        table = table.reshape(len(labels), shape[-1])
        if weight is None:
            loss, gradient, shared = self._by_chunks(head, table, labels, None, request)
        else:
            shares = weight.numpy().reshape(-1) * request.factor
            loss, gradient, shared = self._weighted(head, table, labels, shares, request)
        return Found(
            torch.from_numpy(loss if request.summed else loss.reshape(shape[:-1])),
            None if gradient is None else torch.from_numpy(gradient.reshape(shape)),
            None if shared is None else torch.from_numpy(shared),
        )

    def _weighted(
        self, head: Head, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, request: Request
    ) -> tuple[Any, ...]:
        """Rows of weight 0 are left out, whatever they hold."""
        if weight.all():
            return self._by_chunks(head, raw, y, weight, request)
        kept = np.flatnonzero(weight != 0)
        rows = raw.take(kept, 0), y.take(kept), weight.take(kept)
        loss, gradient, shared = self._by_chunks(head, *rows, request)

        def spread(values: np.ndarray) -> np.ndarray:
            whole = np.zeros((len(y), *values.shape[1:]), values.dtype)
            whole[kept] = values
            return whole

        loss = loss if request.summed else spread(loss)
        return loss, None if gradient is None else spread(gradient), shared

    def _by_chunks(
        self, head: Head, raw: np.ndarray, y: np.ndarray, weight: Any, request: Request
    ) -> tuple[Any, ...]:
        factor, summed, with_gradient, with_shared = request
        shared: Any = None if head.shared is None else torch_ops.floating(head.shared).numpy()
        losses = None if summed else np.empty(len(y), raw.dtype)
        gradient = np.empty(raw.shape, raw.dtype) if with_gradient else None
        shared_gradient = np.zeros(shared.shape, raw.dtype) if with_shared else None
        total = 0.0
        for start in range(0, len(y), self._chunk):
            rows = slice(start, start + self._chunk)
            labels, share = y[rows], factor if weight is None else weight[rows]
            program, key = self._run(head, raw[rows], labels, share, shared, request)
            loss = program.outputs[0][: len(labels)]
            if losses is not None:
                np.multiply(loss, share, losses[rows])
            elif weight is None:
                total += float(np.add.reduce(loss)) * factor
            else:
                total += float(np.add.reduce(loss * share))
            if gradient is not None:
                _scale_rows(program.outputs[1][: len(labels)], share, gradient[rows])
            if shared_gradient is not None:
                shared_gradient += program.outputs[2]
            self._programs[key] = program
        return np.array(total, raw.dtype) if summed else losses, gradient, shared_gradient

    def _run(
        self, head: Head, raw: np.ndarray, y: np.ndarray, weight: Any, shared: Any, request: Request
    ) -> tuple[Program, tuple[Any, ...]]:
        """A program that has run on these rows and some padding, and its key.

        It is off the shelf until the caller has read it, so no other thread can overwrite it.
        """
        count = len(y)
        # Sizes are rounded up, so that batches of many sizes share a few programs.
        size = count + -count % max(64, 1 << max(count.bit_length() - 3, 0)) + STAGGER
        hopeful = self._wary <= 0
        self._wary -= not hopeful
        key = (size, raw.dtype, y.dtype, request.with_gradient, request.with_shared, hopeful)
        program = self._programs.pop(key, None)
        if program is None:
            program = self._traced(head, *key)
            for stale in list(self._programs)[:-MAX_PROGRAMS]:
                self._programs.pop(stale, None)
        raw_in, y_in, weight_in, shared_in = program.inputs
        raw_in[:count], raw_in[count:], y_in[:count], y_in[count:] = raw, 0, y, y[0]
        if shared is not None:
            weight_in[:count], weight_in[count:], shared_in[...] = weight, 0, shared
        if program.run():
            return program, key
        self._programs[key], self._wary = program, WARY_CHUNKS
        return self._run(head, raw, y, weight, shared, request)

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
        terms: Any = head.terms(raw, head.encode(y, raw))
        outputs = [terms.loss(), terms.gradient() if with_gradient else None]
        if with_shared:
            outputs.append(terms.shared_gradient(weight))
        return Program(trace, [raw, y, weight, shared], outputs)

    @np.errstate(all="ignore")
    def _rows_in_chunk(self, head: Head) -> int:
        rows, with_shared = 64, head.shared is not None
        try:
            probe = self._traced(head, rows, np.float32, np.float32, True, with_shared, False)
        except TypeError, AttributeError:  # a user's head may use anything that tensors offer
            return 0
        fitting = max(CACHE_BYTES * rows // probe.nbytes, FEWEST_ROWS)
        return min(1 << (fitting.bit_length() - 1), MOST_ROWS)


def _scale_rows(x: np.ndarray, factor: Any, out: np.ndarray) -> None:
    # The order decides whether NumPy's inner loop runs down the columns or along the rows.
    np.multiply(x.T, factor, out.T, order="C" if x.shape[1] < WIDE else "F")
