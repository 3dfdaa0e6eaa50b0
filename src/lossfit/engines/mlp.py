"""The MLP engine. It trains with PyTorch; its models predict without."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lossfit import extras
from lossfit.engines.base import Finished, Fit, Folds, Progress, Sample
from lossfit.engines.mlp_inputs import Encoding
from lossfit.engines.mlp_network import Network, Size
from lossfit.engines.mlp_options import Options
from lossfit.engines.mlp_screening import telling_columns
from lossfit.heads import Head

if TYPE_CHECKING:
    from lossfit.engines.mlp_training import Data, State

EMBEDDING_SIZE, MOST_EMBEDDED = 8, 512  # inputs for one category, and for all of them
FINISHING_ROUNDS, FINISHING_RATE = 0.15, 0.5  # of the best round's
CELLS_PER_THREAD = 30_000  # in a batch's hidden layer; on fewer, a thread costs more than it saves


class MLP:
    predictor: ClassVar[Any] = Network
    pays_per_output: ClassVar[bool] = False

    def __init__(
        self, sample: Sample, params: dict[str, Any], threads: int, seed: int, progress: Progress
    ) -> None:
        self.options = options = Options.of(params, len(sample.y))
        with extras.needed("torch", by="Training with engine='mlp'"):
            from lossfit.engines import mlp_training

        self.sample, self.seed, self.progress = sample, seed, progress
        self.device = mlp_training.find_device(options.device)
        cells = options.members * options.batch_size * options.width
        self.threads = int(np.clip(cells // CELLS_PER_THREAD, 1, threads))
        self._prepared: tuple[np.ndarray, Data, np.ndarray] | None = None

    @staticmethod
    def refusal(head: Head, params: dict[str, Any]) -> str | None:
        return None

    def fit(self, head: Head, folds: Folds) -> Fit:
        from lossfit.engines.mlp_training import State, Training, session

        def report(rounds: int) -> None:
            self.progress(head.name, rounds)

        trained, options = folds.train.max(axis=0), self.options
        with session(self.threads, self.device):
            data, read = self._data(folds.train)
            weights = self._first_weights(data.encoding, read, head.n_outputs)
            best = State(0, options.learning_rate, head, weights)
            raw = np.zeros((len(folds.held_out_rows), head.n_outputs), np.float32)
            if len(raw) and weights["scale"].size and np.ptp(self.sample.y[trained]):
                training = Training(data, best, folds.train, options, self.seed)
                best, raw = training.until_no_gain(folds, report)

        def finish(rows: np.ndarray | None) -> Finished:
            if not best.rounds:
                return self._constant(head)
            with session(self.threads, self.device):
                if rows is None:
                    return self._finished(data, best, trained)
                start = best._replace(rate=FINISHING_RATE * best.rate)
                masks = np.tile(rows, (len(folds.train), 1))
                training = Training(data, start, masks, options, self.seed + 1)
                state = training.for_rounds(math.ceil(FINISHING_ROUNDS * best.rounds), report)
                return self._finished(data, state, rows)

        return Fit(best.head, best.rounds, raw, finish)

    def _data(self, train: np.ndarray) -> tuple[Data, np.ndarray]:
        """With the columns that each fold reads, which its held-out rows have no say in."""
        from lossfit.engines.mlp_training import Data

        if self._prepared is None or not np.array_equal(self._prepared[0], train):
            sample = self.sample
            read = np.array([telling_columns(sample, np.flatnonzero(mask)) for mask in train])
            levels = {int(c): sample.levels[c] for c in np.flatnonzero(read.any(axis=0))}
            encoding = Encoding.fit(sample.X, levels, np.flatnonzero(train.any(axis=0)))
            self._prepared = train, Data(sample, encoding, self.device), read
        return self._prepared[1:]

    def _first_weights(
        self, encoding: Encoding, read: np.ndarray, outputs: int
    ) -> dict[str, np.ndarray]:
        """With a last layer of zeros, the network starts as the head's best constant."""
        options, folds, rng = self.options, len(read), np.random.default_rng(self.seed)
        embedding = int(np.clip(MOST_EMBEDDED // max(len(encoding.levels), 1), 1, EMBEDDING_SIZE))
        size = Size(folds, options.members, options.width, options.depth, embedding, outputs)
        weights = {
            name: np.zeros(shape, np.float32) for name, shape in size.shapes(encoding).items()
        }
        # Each member sees each column with a sign of its own, which is what sets them apart.
        signs = rng.choice([-1, 1], (folds, size.members, 1, self.sample.X.shape[1]))
        weights["scale"][...] = (signs * read[:, None, None])[..., encoding.owners(embedding)]
        columns = read[:, np.unique(encoding.owners(embedding))].sum(axis=1)[:, None, None]
        for layer in range(size.depth):
            matrix, bias = weights[f"matrix{layer}"], weights[f"bias{layer}"]
            variance = 2 / size.width if layer else 1 / columns.clip(1)
            matrix[...] = rng.normal(0, np.sqrt(variance), matrix.shape)
            bias[...] = rng.normal(0, 0.1 if layer else 0.5, bias.shape)
        # The ramps start unused, so that the network is smooth until the data ask for more.
        first_ramp = len(encoding.numeric) + len(encoding.gappy)
        weights["matrix0"][:, first_ramp : first_ramp + len(encoding.ramp_source)] = 0
        return weights

    def _finished(self, data: Data, state: State, rows: np.ndarray) -> Finished:
        from lossfit.engines.mlp_training import gains

        unbounded = np.repeat([[-np.inf], [np.inf]], state.head.n_outputs, axis=1)
        network = Network(data.encoding, state.weights, unbounded, np.empty(0))
        raw = network.raw(self.sample.X, self.threads)
        network = replace(
            network,
            bounds=np.array([raw.min(axis=0), raw.max(axis=0)]),
            gains=gains(data, state, raw, np.flatnonzero(rows), self.seed),
        )
        return Finished(state.head, network, raw)

    def _constant(self, head: Head) -> Finished:
        """The smallest network: it reads no column, and gives zeros."""
        (rows, columns), outputs = self.sample.X.shape, head.n_outputs
        encoding = Encoding.fit(self.sample.X, {}, np.arange(0))
        shapes = Size(1, 1, 1, 1, 1, outputs).shapes(encoding)
        weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        network = Network(encoding, weights, np.zeros((2, outputs)), np.zeros(columns))
        return Finished(head, network, np.zeros((rows, outputs)))
