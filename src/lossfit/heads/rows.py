"""A head's loss and derivatives over many rows, in single precision and cache-sized chunks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lossfit.heads.base import Head

CHUNK = 16_384
CHUNKS_PER_THREAD = 4  # fewer do not repay starting a thread
LARGEST = 1e12  # of a gradient or curvature, so that squares and sums stay finite


class Rows:
    """Labels, encoded once, and their weights."""

    def __init__(self, head: Head, y: np.ndarray, weight: np.ndarray, threads: int = 1) -> None:
        with np.errstate(over="ignore"):
            self.target = head.encode(y, np.zeros((len(y), head.n_outputs), np.float32, "F"))
        self.weight = weight.astype(np.float32)
        self.total = float(weight.sum())
        self.chunks = [slice(start, start + CHUNK) for start in range(0, len(y), CHUNK)]
        self.threads = min(threads, len(self.chunks) // CHUNKS_PER_THREAD)

    def loss(self, head: Head, raw: np.ndarray) -> float:
        """The weighted mean loss."""

        def of(rows: slice) -> float:
            terms = head.terms(_single(raw[rows]), tuple(part[rows] for part in self.target))
            return float((terms.loss() * self.weight[rows]).sum(dtype=np.float64))

        return sum(self._each(of)) / self.total

    def derivatives(
        self, head: Head, raw: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and curvature at `raw + offset`: finite, and column-major."""
        gradient, curvature = (np.empty(raw.shape, np.float32, "F") for _ in range(2))

        def fill(rows: slice) -> None:
            point = np.add(raw[rows], offset, dtype=np.float32, order="F")
            terms = head.terms(point, tuple(part[rows] for part in self.target))
            for out, values in [(gradient, terms.gradient()), (curvature, terms.curvature())]:
                part = np.multiply(values, self.weight[rows, None], out=out[rows])
                # One NaN would freeze an output of the booster without a word.
                if not (part.min() > -LARGEST and part.max() < LARGEST):
                    np.clip(np.nan_to_num(part), -LARGEST, LARGEST, out=part)

        self._each(fill)
        return gradient, curvature

    def _each(self, work: Callable[[slice], object]) -> list:
        def quietly(rows: slice) -> object:
            with np.errstate(all="ignore"):
                return work(rows)

        if self.threads < 2:
            return [quietly(rows) for rows in self.chunks]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(quietly, self.chunks))


def _single(raw: np.ndarray) -> np.ndarray:
    return np.asarray(raw, dtype=np.float32, order="F")
