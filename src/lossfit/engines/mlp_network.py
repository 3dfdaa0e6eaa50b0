"""The network's forward pass, written once for PyTorch to train and for NumPy to predict.

It is an ensemble in the manner of TabM (Gorishniy et al., 2025): members share the hidden
matrices, and each has its own input scales, biases and last layer. Folds share nothing, or each
would learn the others' held-out rows. They are the first axis of every weight.
"""

import io
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from lossfit.backend import Array
from lossfit.engines.mlp_inputs import Encoding

CHUNK_CELLS = 2**18  # in the widest layer, which then stays in the cache
RAMP_HEIGHT = 0.5

Weights = Mapping[str, Array]

_LIBRARIES = ThreadpoolController()


class Functions(NamedTuple):
    """What the array libraries spell differently."""

    silu: Callable[[Array], Array]
    embed: Callable[[Array, Array], Array]  # (folds, codes, size), (folds, rows, categories)
    concatenate: Callable[[list[Array], int], Array]


NUMPY = Functions(
    silu=lambda x: x / 2 * (1 + np.tanh(x / 2)),
    embed=lambda table, codes: table[np.arange(len(table))[:, None, None], codes],
    concatenate=np.concatenate,
)


class Size(NamedTuple):
    folds: int
    members: int
    width: int
    depth: int
    embedding: int
    outputs: int

    @classmethod
    def of(cls, weights: Weights) -> Self:
        folds, members, width, outputs = weights["last"].shape
        depth = sum(name.startswith("matrix") for name in weights)
        return cls(folds, members, width, depth, weights["embedding"].shape[-1], outputs)

    def shapes(self, encoding: Encoding) -> dict[str, tuple[int, ...]]:
        each, n_inputs = (self.folds, self.members), len(encoding.owners(self.embedding))
        shapes: dict[str, tuple[int, ...]] = {
            "embedding": (self.folds, encoding.n_codes, self.embedding),
            "scale": (*each, 1, n_inputs),
            "last": (*each, self.width, self.outputs),
            "level": (*each, 1, self.outputs),
        }
        for layer in range(self.depth):
            shapes[f"matrix{layer}"] = (self.folds, self.width if layer else n_inputs, self.width)
            shapes[f"bias{layer}"] = (*each, 1, self.width)
        return shapes


def inputs(
    weights: Weights, encoding: Encoding, numbers: Array, codes: Array, functions: Functions
) -> Array:
    """(folds, rows, inputs), in the order of `encoding.owners`."""
    low, high = encoding.ramp_ends
    risen = ((numbers[..., encoding.ramp_source] - low) / (high - low)).clip(0, 1)
    table = weights["embedding"]
    embedded = functions.embed(table, codes)
    embedded = embedded.reshape(*codes.shape[:2], codes.shape[2] * table.shape[2])
    return functions.concatenate([numbers, RAMP_HEIGHT * (risen - 0.5), embedded], -1)


def outputs(weights: Weights, given: Array, functions: Functions) -> Array:
    """From `inputs`, each member's raw outputs: (folds, members, rows, outputs)."""
    size, rows = Size.of(weights), given.shape[1]
    hidden = given[:, None] * weights["scale"]
    for layer in range(size.depth):
        stacked = hidden.reshape(size.folds, size.members * rows, hidden.shape[-1])
        mixed = stacked @ weights[f"matrix{layer}"]
        mixed = mixed.reshape(size.folds, size.members, rows, size.width)
        hidden = functions.silu(mixed + weights[f"bias{layer}"])
    return hidden @ weights["last"] / size.width**0.5 + weights["level"]


def chunks(weights: Weights, rows: int, cells: int = CHUNK_CELLS) -> list[slice]:
    size = Size.of(weights)
    widest = max(size.width, size.outputs, weights["scale"].shape[-1])
    step = max(cells // (size.folds * size.members * widest), 16)
    return [slice(start, start + step) for start in range(0, rows, step)]


@dataclass(frozen=True)
class Network:
    """The mean raw outputs of all folds and members."""

    encoding: Encoding
    weights: Weights
    bounds: np.ndarray  # (2, outputs): no row gets a raw output beyond those of the fitted rows
    gains: np.ndarray

    def raw(self, X: np.ndarray, threads: int) -> np.ndarray:
        size = Size.of(self.weights)
        raw = np.zeros((len(X), size.outputs))
        # In double precision a row's outputs do not depend on the rows beside it.
        weights = {n: x if n == "embedding" else x.astype(float) for n, x in self.weights.items()}

        def fill(rows: slice) -> None:
            parts = self.encoding.numbers(X[rows]).astype(float), self.encoding.codes(X[rows])
            numbers, codes = (np.broadcast_to(x, (size.folds, *x.shape)) for x in parts)
            given = inputs(weights, self.encoding, numbers, codes, NUMPY)
            raw[rows] = outputs(weights, given, NUMPY).mean(axis=(0, 1))

        # Threads take whole chunks, so their number changes no sum.
        with _LIBRARIES.limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
            parts = chunks(weights, len(X))
            list((pool.map if threads > 1 and len(parts) > 1 else map)(fill, parts))
        return raw.clip(self.bounds[0], self.bounds[1], out=raw)

    def importances(self) -> np.ndarray:
        return self.gains

    def to_bytes(self) -> bytes:
        """NumPy's .npy format, once for the arrays' names and then for each array."""
        arrays = {**self.encoding._asdict(), "bounds": self.bounds, "gains": self.gains}
        arrays |= self.weights
        stream = io.BytesIO()  # an .npz archive would hold the time, and equal models would differ
        for array in (np.array(list(arrays)), *arrays.values()):
            np.lib.format.write_array(stream, np.ascontiguousarray(array), allow_pickle=False)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, n_features: int, n_outputs: int) -> Self:
        stream = io.BytesIO(content)
        arrays = {str(name): _read(stream) for name in _read(stream)}
        if not all(x.dtype.kind in "if" and np.isfinite(x).all() for x in arrays.values()):
            raise ValueError("the network holds values that are not finite numbers")
        encoding = Encoding(*(arrays.pop(name) for name in Encoding._fields))
        encoding.check(n_features)
        size = Size.of(arrays)._replace(outputs=n_outputs)
        shapes = {**size.shapes(encoding), "bounds": (2, n_outputs), "gains": (n_features,)}
        if min(size) < 1 or shapes != {name: x.shape for name, x in arrays.items()}:
            raise ValueError("the network does not match the columns and the head")
        bounds, gains = arrays.pop("bounds"), arrays.pop("gains")
        return cls(encoding, arrays, bounds, gains)


def _read(stream: io.BytesIO) -> np.ndarray:
    """Unlike `np.load`, this allocates no more than the stream holds, whatever a header claims."""
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
