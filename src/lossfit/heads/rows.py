"""A head's loss and derivatives over many rows, in single precision and cache-sized chunks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lossfit.distributions import Terms
from lossfit.heads.base import Head

CHUNK = 8192
CHUNKS_PER_THREAD = 8  # fewer do not repay starting a thread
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
        return sum(self._each(head, raw, self._summed)) / self.total

    def derivatives(self, head: Head, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and curvature: finite, and column-major."""
        return self.evaluate(head, raw, with_loss=False)[1:]

    def evaluate(
        self, head: Head, raw: np.ndarray, with_loss: bool = True
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """`loss` and `derivatives` together, which share most of their work."""
        gradient, curvature = (np.empty(raw.shape, np.float32, "F") for _ in range(2))

        def fill(terms: Terms, rows: slice) -> float:
            for out, values in [(gradient, terms.gradient()), (curvature, terms.curvature())]:
                part = np.multiply(values, self.weight[rows, None], out=out[rows])
                # One NaN would freeze an output of the booster without a word.
                if not (part.min() > -LARGEST and part.max() < LARGEST):
                    np.clip(np.nan_to_num(part), -LARGEST, LARGEST, out=part)
            return self._summed(terms, rows) if with_loss else 0.0

        return sum(self._each(head, raw, fill)) / self.total, gradient, curvature

    def _summed(self, terms: Terms, rows: slice) -> float:
        return float((terms.loss() * self.weight[rows]).sum(dtype=np.float64))

    def _each(
        self, head: Head, raw: np.ndarray, work: Callable[[Terms, slice], float]
    ) -> list[float]:
        def on(rows: slice) -> float:
            point = np.asarray(raw[rows], dtype=np.float32, order="F")
            with np.errstate(all="ignore"):
                return work(head.terms(point, tuple(part[rows] for part in self.target)), rows)

        if self.threads < 2:
            return [on(rows) for rows in self.chunks]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(on, self.chunks))
