"""A head as a booster's objective, with its own early stopping.

All folds share one booster, with a score column for each output and fold. A held-out row stays in
the booster's data with no gradient, so its score comes free and the features are binned once.
"""

import math
from typing import NamedTuple

import numpy as np

from lossfit.engines.base import Folds, Sample
from lossfit.heads.rows import Rows
from lossfit.heads import Head

CHECK_EVERY = 3
OFFSET_PRIOR = 20.0  # the precision that holds the held-out offset near zero


class Round(NamedTuple):
    number: int
    kept: int  # the booster drops a round in which no tree found a split
    loss: float
    head: Head
    raw: np.ndarray  # (folds × rows, outputs)


class Objective:
    def __init__(self, head: Head, sample: Sample, folds: Folds, threads: int) -> None:
        self.head, self.n_folds = head, len(folds.train)
        y, weight = np.tile(sample.y, self.n_folds), np.tile(sample.weight, self.n_folds)
        self.train = Rows(head, y, weight * folds.train.ravel(), threads)
        self.places = np.flatnonzero(folds.held_out)
        self.held_out = Rows(head, y[self.places], weight[self.places], threads)
        self.seen = (weight * (folds.train | folds.held_out).ravel()).astype(np.float32)
        self.offset = np.zeros(head.n_outputs, np.float32)
        self.best = Round(0, 0, math.inf, head, np.empty(0))
        self.rounds, self.kept, self.next_shared = 0, 0, CHECK_EVERY

    @property
    def idle(self) -> int:
        """The rounds since the held-out rows last gained."""
        return self.rounds - 1 - self.best.number if len(self.places) else 0

    def __call__(self, scores: np.ndarray, final: bool) -> tuple[np.ndarray, np.ndarray]:
        """Judge the scores so far, and give the next round's gradient and curvature."""
        raw = scores.T.reshape(self.head.n_outputs, -1).T  # folds stacked as rows, without a copy
        if self.head.shared is not None and self.rounds == self.next_shared:
            self.next_shared += CHECK_EVERY + self.rounds // 10
            # Held-out rows take part: the buckets came from them too, and would close on them.
            with np.errstate(all="ignore"):
                self.head = self.head.improved(raw.astype(np.float32), self.train.target, self.seen)
        if len(self.places) and (final or self.rounds % CHECK_EVERY == 0):
            self._judge(raw)
        elif final:
            self._keep(math.nan, raw)
        gradient, curvature = self.train.derivatives(self.head, raw)
        self.rounds += 1
        for output, cadence in enumerate(self.head.cadence):
            if self.rounds % cadence:
                gradient[:, output] = 0
        shape = (self.head.n_outputs * self.n_folds, -1)
        return gradient.T.reshape(shape).T, curvature.T.reshape(shape).T

    def _keep(self, loss: float, raw: np.ndarray) -> None:
        self.best = Round(self.rounds, self.kept, loss, self.head, raw.astype(np.float32))

    def _judge(self, raw: np.ndarray) -> None:
        held_out = raw.T.take(self.places, axis=1).T.astype(np.float32)
        if self.rounds and self.head.has_distribution:
            # Trees grow overconfident long before they stop learning. Calibration mends that, so
            # the loss is taken as it will be afterwards.
            gradient, curvature = self.held_out.derivatives(self.head, held_out, self.offset)
            pull = gradient.sum(axis=0) + OFFSET_PRIOR * self.offset
            self.offset -= 0.8 * np.clip(pull / (curvature.sum(axis=0) + OFFSET_PRIOR), -0.5, 0.5)
        loss = self.held_out.loss(self.head, held_out + self.offset)
        # Log-likelihoods are in nats; other losses have only their own size to go by.
        unit = 1.0 if self.head.has_distribution else min(abs(loss), 1) + 1e-6
        if not self.rounds or loss < self.best.loss - unit * min(1e-4, 0.1 / len(self.places)):
            self._keep(loss, raw)
