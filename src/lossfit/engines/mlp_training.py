"""Training the network on a head's loss in PyTorch, with early stopping."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lossfit.engines import mlp_network as network
from lossfit.engines.base import Folds, Sample
from lossfit.engines.mlp_inputs import Encoding
from lossfit.engines.mlp_optimiser import Optimiser
from lossfit.engines.mlp_options import Options
from lossfit.heads import Head
from lossfit.heads.rows import CHUNK
from lossfit.torch import HeadLayer

FEWEST_STEPS, MOST_STEPS = 8, 256  # in a round, which is otherwise one pass over the rows
TOLERANCE = 2e-3
SLOWING = 0.6  # of the learning rate, after a round with no gain
EMBEDDING_PACE, SCALE_PACE, LAST_PACE = 5.0, 3.0, 5.0
TRUSTED_COUNT = 30  # a level with this many rows learns at half the pace
LARGEST_GRADIENT = 1e6
IMPORTANCE_ROWS = 2000
DEVICE_CELLS = 2**24  # in a chunk on a GPU


def _embed(table: Tensor, codes: Tensor) -> Tensor:
    # Unlike indexing, `embedding` adds up its gradients in a fixed order on several threads.
    starts = torch.arange(len(table), device=table.device)[:, None, None] * table.shape[1]
    return functional.embedding(codes + starts, table.flatten(0, 1))


TORCH = network.Functions(functional.silu, _embed, torch.cat)


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"PyTorch cannot use device={name!r}: {reason}") from None


@contextmanager
def session(threads: int, device: torch.device) -> Iterator[None]:
    """PyTorch as training needs it, and afterwards as the caller had it."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            yield
    finally:
        torch.set_num_threads(before)


class Data:
    """A sample, encoded and on the device."""

    def __init__(self, sample: Sample, encoding: Encoding, device: torch.device) -> None:
        self.sample, self.encoding, self.device = sample, encoding, device
        parts = [sample.X[start : start + CHUNK] for start in range(0, len(sample.y), CHUNK)]
        self.numbers = torch.cat([self.tensor(encoding.numbers(part)) for part in parts])
        self.codes = torch.cat([self.tensor(encoding.codes(part)) for part in parts])
        self.y, self.weight = self.tensor(sample.y), self.tensor(sample.weight.astype(np.float32))
        self.context = {name: self.tensor(values) for name, values in sample.context.items()}
        self._placed = Encoding(*map(self.tensor, encoding))

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(array, order="C")).to(self.device)

    def inputs(self, weights: network.Weights, rows: Tensor) -> Tensor:
        """For rows of shape (folds, n)."""
        return network.inputs(weights, self._placed, self.numbers[rows], self.codes[rows], TORCH)

    def chunks(self, weights: network.Weights, rows: np.ndarray) -> Iterator[Tensor]:
        cells = network.CHUNK_CELLS if self.device.type == "cpu" else DEVICE_CELLS
        for part in network.chunks(weights, rows.shape[1], cells):
            yield self.tensor(rows[:, part])


class State(NamedTuple):
    rounds: int
    rate: float
    head: Head
    weights: dict[str, np.ndarray]


class Training:
    """Goes on from a state. Each fold learns from the rows of its own mask."""

    def __init__(
        self, data: Data, start: State, masks: np.ndarray, options: Options, seed: int
    ) -> None:
        self.data, self.start, self.options = data, start, options
        self.rounds, self.rate = start.rounds, start.rate
        self.layer = HeadLayer(start.head).to(data.device)
        self.weights = {name: data.tensor(x).requires_grad_() for name, x in start.weights.items()}
        if self.layer.shared is not None:
            self.weights["shared"] = self.layer.shared
        rng, rows = np.random.default_rng(seed), int(masks.sum(axis=1).max())
        batch = min(options.batch_size, rows)
        self.steps = int(np.clip(math.ceil(rows / batch), FEWEST_STEPS, MOST_STEPS))
        self.streams = [_batches(np.flatnonzero(mask), self.steps, batch, rng) for mask in masks]
        paces = _paces(data, start, np.flatnonzero(masks.any(axis=0)))
        matrices = [f"matrix{layer}" for layer in range(options.depth)]
        self.optimiser = Optimiser(self.weights, paces, matrices, options.weight_decay)

    @property
    def state(self) -> State:
        """With the averaged weights, which are steadier than the latest."""
        weights = {n: x.numpy(force=True).copy() for n, x in self.optimiser.average.items()}
        weights.pop("shared", None)
        return State(self.rounds, self.rate, self._head(), weights)

    def until_no_gain(
        self, folds: Folds, report: Callable[[int], None]
    ) -> tuple[State, np.ndarray]:
        """The state in which the held-out rows did best, and their raw outputs in it."""
        sample, rows, head = self.data.sample, folds.held_out_rows, self.start.head
        held_out = sample.observed(rows).rows(head)
        best, best_raw = self.start, np.zeros((len(rows), head.n_outputs), np.float32)
        # The constant is judged last: first steps that overshoot can take many rounds to mend.
        constant, least, idle = held_out.loss(head, best_raw), math.inf, 0
        while self.rounds < self.options.max_rounds and idle < self.options.patience:
            self._round(report)
            raw = self._held_out_raw(folds.held_out)
            loss = held_out.loss(self._head(), raw)
            # A gain counts unless it is tiny beside a nat, the gain so far, and what is left.
            gained = abs(constant - loss) + 0.01
            left = math.inf if head.has_distribution else abs(loss) + 0.01 * gained
            if loss < least - TOLERANCE * min(1.0, gained, left):
                least, idle = loss, 0
                if loss < constant:
                    best, best_raw = self.state, raw
            else:
                self.rate, idle = SLOWING * self.rate, idle + 1
        return best, best_raw

    def for_rounds(self, rounds: int, report: Callable[[int], None]) -> State:
        for _ in range(rounds):
            self._round(report)
        return self.state

    def _round(self, report: Callable[[int], None]) -> None:
        for rows in self.data.tensor(np.stack([next(stream) for stream in self.streams], axis=1)):
            self._step(rows)
        self.rounds += 1
        report(self.rounds)

    def _step(self, rows: Tensor) -> None:
        raw = network.outputs(self.weights, self.data.inputs(self.weights, rows), TORCH)
        raw.register_hook(_tamed)

        def batch(values: Tensor) -> Tensor:
            return values[rows][:, None].expand(raw.shape[:3])

        context = {name: batch(x) for name, x in self.start.head.own(self.data.context).items()}
        # Over the batch's own total weight, a heavy row would count for less than it should.
        weight = batch(self.data.weight) / rows.shape[1]
        loss = self.layer.loss(raw, batch(self.data.y), weight, "sum", context=context or None)
        found = torch.autograd.grad(loss, list(self.weights.values()))
        gradients = dict(zip(self.weights, found, strict=True))
        if "shared" in gradients:
            gradients["shared"] = _tamed(gradients["shared"])
        self.optimiser.step(gradients, self.rate)

    def _head(self) -> Head:
        shared = self.optimiser.average.get("shared")
        return self.start.head if shared is None else self.start.head.with_shared(shared)

    def _held_out_raw(self, masks: np.ndarray) -> np.ndarray:
        counts, weights = masks.sum(axis=1), self.optimiser.average
        rows = np.argsort(~masks, axis=1, kind="stable")[:, : counts.max()]  # padded with others
        parts = [
            network.outputs(weights, self.data.inputs(weights, part), TORCH).mean(dim=1)
            for part in self.data.chunks(weights, rows)
        ]
        return torch.cat(parts, 1).numpy(force=True)[np.arange(counts.max()) < counts[:, None]]


def gains(data: Data, state: State, raw: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """How far the loss would rise if each column were shuffled, to second order in the outputs.

    One backward pass serves all columns, and random signs let it serve all outputs too.
    """
    sample, rng = data.sample, np.random.default_rng(seed)
    rows = rng.permutation(rows)[:IMPORTANCE_ROWS]
    curvature = sample.observed(rows).rows(state.head).derivatives(state.head, raw[rows])[1]
    probe = np.zeros(raw.shape, np.float32)
    probe[rows] = np.sqrt(curvature) * rng.choice([-1, 1], curvature.shape)
    probes, size = data.tensor(probe), network.Size.of(state.weights)
    weights = {name: data.tensor(x) for name, x in state.weights.items()}
    owners = data.encoding.owners(size.embedding)
    total = np.zeros(sample.X.shape[1])
    for part in data.chunks(weights, np.tile(rows, (size.folds, 1))):
        given = data.inputs(weights, part).requires_grad_()
        probed = network.outputs(weights, given, TORCH) * probes[part][:, None]
        (slope,) = torch.autograd.grad(probed.sum(), given)
        moves = (slope * (given.roll(1, 1) - given)).sum(dim=0).numpy(force=True)
        by_column = np.zeros((len(total), len(moves)))
        np.add.at(by_column, owners, moves.T)
        total += (by_column**2).sum(axis=1)
    return total


def _paces(data: Data, start: State, rows: np.ndarray) -> dict[str, Tensor]:
    """Multiples of the learning rate, for the weights that do not take it as it is."""
    head, few = start.head, rows[:: -(-len(rows) // CHUNK)]
    labels = data.sample.observed(few)._replace(weight=np.ones(len(few))).rows(head)
    gradient, curvature = labels.derivatives(head, np.zeros((len(few), head.n_outputs)))
    # A full step would overshoot an output that the labels pin down, as large counts do their
    # logarithm. Its room is the longer of a row's Newton step and the width of the loss's well.
    bend = np.maximum(curvature.mean(axis=0), 1)
    room = np.maximum(gradient.std(axis=0) / bend, bend**-0.5)
    output = data.tensor(np.minimum(room, 1))
    codes = data.encoding.codes(data.sample.X, rows)
    counts = np.bincount(codes.ravel(), minlength=data.encoding.n_codes)
    trust = counts / (counts + TRUSTED_COUNT)
    return {
        "embedding": data.tensor(EMBEDDING_PACE * trust[:, None].astype(np.float32)),
        "scale": SCALE_PACE * data.tensor(start.weights["scale"] != 0),  # 0 shuts an input out
        "last": LAST_PACE * output,
        "level": output,
    }


def _batches(
    rows: np.ndarray, steps: int, size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each round's (steps, size) rows, from one shuffle after another."""
    waiting = rows[:0]
    while True:
        while len(waiting) < steps * size:
            waiting = np.concatenate([waiting, rng.permutation(rows)])
        yield waiting[: steps * size].reshape(steps, size)
        waiting = waiting[steps * size :]


def _tamed(gradient: Tensor) -> Tensor:
    """One NaN, or a square that overflows, would ruin every weight."""
    return gradient.nan_to_num().clamp_(-LARGEST_GRADIENT, LARGEST_GRADIENT)
