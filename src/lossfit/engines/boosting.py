"""Gradient boosting of a head, with early stopping, for any library that can grow a tree.

Outputs that place a distribution get a tree every round. Those that shape it get one for each
cycle of rounds, and only where a split is more than chance: learned any faster, they fit the noise
in the residuals. Every decision is made here, once, however many machines hold the rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lossfit.engines import curves, effects, trend
from lossfit.engines.additive import Additive
from lossfit.engines.base import Folds, Sample
from lossfit.engines.shard import Shard
from lossfit.heads import Head

CYCLE = 3
REDONE_PACE = 0.5
OFFSET_PRIOR = 20.0  # the precision that holds an offset near zero
INTERCEPT_RATE = 0.3
CRAWL = 0.005  # a long fit ends once its last third has added less than this share of its gain


class State(NamedTuple):
    rounds: int
    sizes: tuple[int, ...]  # of the growers
    head: Head
    intercept: np.ndarray


class Boosting:
    def __init__(
        self, head: Head, sample: Sample, folds: Folds, shard: Shard, signs: np.ndarray
    ) -> None:
        self.signs = signs  # of each column's monotone constraint
        self.head, self.first_head, self.sample, self.shard = head, head, sample, shard
        self.masks, self.places = folds.train, np.flatnonzero(folds.held_out)
        self.held_out = shard.observed.take(self.places).rows(head, shard.train.threads)
        counted = (folds.train | folds.held_out).ravel()
        self.seen = (shard.observed.weight * counted).astype(np.float32)
        self.intercept, self.offset = np.zeros((2, head.n_outputs), np.float32)
        self.rounds, self.next_shared = 0, CYCLE
        self.start, self.fit_curves = Additive.flat(head.n_outputs * shard.n_folds), curves.fit
        self.history, self.best_raw = [self.state], np.zeros_like(shard.raw)

    @property
    def state(self) -> State:
        return State(self.rounds, self.shard.sizes, self.head, self.intercept.copy())

    def until_no_gain(
        self, smooth_start: bool, most: int, patience: float, report: Callable[[int], None]
    ) -> State:
        """The state in which the held-out rows did best. `best_raw` has the raw outputs in it."""
        first, tolerance = self._held_out_loss(), min(1e-4, 0.1 / len(self.places))
        least = self._try_starts(first) if smooth_start else first
        best, lows = self.state, [least]
        np.copyto(self.best_raw, self.shard.raw)
        while self.rounds < most and self.rounds - best.rounds < patience + best.rounds // 10:
            self._cycle(min(CYCLE, most - self.rounds))
            report(self.rounds)
            loss = self._held_out_loss()
            # A gain counts unless it is tiny beside a nat, the gain so far, and what is left.
            left = math.inf if self.head.has_distribution else abs(loss) + 1e-6
            unit = min(1.0, first - least + 1e-6, left)
            if loss < least - unit * tolerance:
                best, least = self.state, loss
                np.copyto(self.best_raw, self.shard.raw)
            lows.append(least)
            is_crawling = lows[2 * len(lows) // 3] - least < CRAWL * unit
            if is_crawling and self.rounds > 6 * patience:
                break
        return best

    def redo(
        self, since: int, until: int, most: int, rows: np.ndarray, report: Callable[[int], None]
    ) -> None:
        """Go back to a round of a single fold, and from there train on the rows of a mask."""
        self.history = [state for state in self.history if state.rounds <= since]
        self.rounds, sizes, self.head, self.intercept = self.history[-1]
        self.masks, self.next_shared = rows[None], max(self.rounds, CYCLE)
        self.shard.train_on(rows)
        self.seen = self.shard.train.weight
        if not since:
            kept = self.start
            self._start_from(Additive.flat(len(self.offset)))
            if len(kept.curves.gain):
                self._add_curves()
            if kept.effects.tables:
                self._add_effects()
        self.shard.rewind(sizes, self.intercept)
        # With the length of the fit known, shorter steps cost little and fit closer.
        trees = min(round((until - self.rounds) / REDONE_PACE), most - self.rounds)
        for done in range(0, trees, CYCLE):
            self._cycle(min(CYCLE, trees - done), REDONE_PACE)
            report(self.rounds)

    def _try_starts(self, least: float) -> float:
        """Keep each part of the additive model that the held-out rows gain from."""
        for add in (self._add_curves, self._try_trend, self._add_effects):
            before = self.head, self.start, self.offset.copy(), self.fit_curves
            if add() and (loss := self._held_out_loss()) < least:
                least = loss
            else:
                self.head, start, self.offset, self.fit_curves = before
                self._start_from(start)
        self.history = [self.state]
        return least

    def _add_curves(self) -> bool:
        self.head, found = self.fit_curves(self.first_head, self.sample, self.masks, self.signs)
        self._start_from(self.start._replace(curves=found))
        return len(found.gain) > 0

    def _try_trend(self) -> bool:
        """Curves that all the components share, in place of those of each output."""
        if not trend.suits(self.head):
            return False
        self.fit_curves, self.offset = trend.fit, np.zeros_like(self.offset)
        return self._add_curves()

    def _add_effects(self) -> bool:
        found = effects.fit(self.head, self.sample, self.shard.train, self.shard.base)
        if found.tables:
            self._start_from(self.start._replace(effects=found))
        return len(found.tables) > 0

    def _start_from(self, start: Additive) -> None:
        if start is not self.start:
            self.start = start
            self.shard.start_from(start)

    def _cycle(self, trees: int, pace: float = 1) -> None:
        # With no split worth making, the trees could not move the shaping outputs at all.
        step = _newton_step(*self.shard.measure(self.head)) * np.array(self.head.shaping)
        self.intercept += INTERCEPT_RATE * step
        self.shard.grow(self.intercept, step, trees, pace, self.rounds)
        self.rounds += math.ceil(trees * pace)
        if self.head.shared is not None and self.rounds >= self.next_shared:
            self.next_shared = self.rounds + CYCLE + self.rounds // 3
            # Held-out rows take part: the buckets came from them too, and would close on them.
            self.head = self.shard.train.improved(self.head, self.shard.raw, self.seen)
        self.history.append(self.state)

    def _held_out_loss(self) -> float:
        raw = self.shard.raw.T.take(self.places, axis=1).T
        if not self.head.has_distribution:
            return self.held_out.loss(self.head, raw)
        # Trees grow overconfident long before they stop learning. Calibration mends that, so the
        # loss is taken as it will be afterwards.
        for _ in range(4):
            loss, gradient, curvature = self.held_out.evaluate(self.head, raw + self.offset)
            slope, bend = gradient.sum(axis=0), curvature.sum(axis=0)
            step = 0.8 * _newton_step(slope + OFFSET_PRIOR * self.offset, bend + OFFSET_PRIOR)
            self.offset += step / max(1, 2 * np.abs(step).max())
            if np.abs(step).max() < 0.1:  # near enough for a parabola to give the rest
                return loss + float(step @ (slope + bend * step / 2)) / self.held_out.total
        return loss


def _newton_step(slope: np.ndarray, bend: np.ndarray) -> np.ndarray:
    return np.clip(-slope / (bend + 1), -1, 1)
