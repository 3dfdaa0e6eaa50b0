"""A head's loss and derivatives over many rows, in single precision and cache-sized chunks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np

from lossfit.distributions import Distribution, Terms
from lossfit.heads.base import Head
from lossfit.heads.censoring import imputed
from lossfit.heads.context import CENSORED, Context, taken

CHUNK = 8192
CHUNKS_PER_THREAD = 8  # fewer do not repay starting a thread
LARGEST = 1e12  # of a gradient or curvature, so that squares and sums stay finite


class Observed(NamedTuple):
    """Checked labels, with their weights and context."""

    y: np.ndarray
    weight: np.ndarray
    context: Context

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.y[rows], self.weight[rows], taken(self.context, rows))

    def tiled(self, times: int) -> Self:
        return self if times == 1 else self.take(np.tile(np.arange(len(self.y)), times))

    def rows(self, head: Head, threads: int = 1) -> Rows:
        return Rows(head, self.y, self.weight, threads, self.context)

    def distribution(self, head: Head, raw: np.ndarray) -> Distribution:
        return head.distribution(raw, context=head.own(self.context))

    def completed(self, distribution: Distribution) -> Self:
        """With each lower bound replaced by a draw from what `distribution` has beyond it."""
        context = dict(self.context)
        if (censored := context.pop(CENSORED, None)) is None:
            return self
        return type(self)(imputed(distribution, self.y, censored), self.weight, context)


class Rows:
    """Labels, encoded once, with their weights and context."""

    def __init__(
        self,
        head: Head,
        y: np.ndarray,
        weight: np.ndarray,
        threads: int = 1,
        context: Context | None = None,
    ) -> None:
        self.y, self.context = y, head.own(context)
        raw = np.zeros((len(y), head.n_outputs), np.float32, "F")
        with np.errstate(over="ignore", divide="ignore"):
            self.target = head.carrying(self.context).encode(y, raw)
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

    def improved(self, head: Head, raw: np.ndarray, weight: np.ndarray) -> Head:
        """A head whose shared parameters fit these raw outputs better."""
        head, target = head.carrying(self.context), self.target
        with np.errstate(all="ignore"):
            if CENSORED in self.context:  # a step of EM
                filled = imputed(head.distribution(raw), self.y, self.context[CENSORED])
                target = head.encode(filled, raw)
            return head.improved(raw, target, weight).carrying({})

    def _summed(self, terms: Terms, rows: slice) -> float:
        return float((terms.loss() * self.weight[rows]).sum(dtype=np.float64))

    def _each(
        self, head: Head, raw: np.ndarray, work: Callable[[Terms, slice], float]
    ) -> list[float]:
        def on(rows: slice) -> float:
            point = np.asarray(raw[rows], dtype=np.float32, order="F")
            given = head.carrying(taken(self.context, rows)) if self.context else head
            target = tuple(part[rows] for part in self.target)
            with np.errstate(all="ignore"):
                return work(given.observed(point, self.y[rows], target), rows)

        if self.threads < 2:
            return [on(rows) for rows in self.chunks]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(on, self.chunks))
