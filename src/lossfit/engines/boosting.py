"""Gradient boosting of a head, with early stopping, for any library that can grow a tree.

Outputs that place a distribution get a tree every round. Those that shape it get one for each
cycle of rounds, and only where a split is more than chance: learned any faster, they fit the noise
in the residuals. All folds share the boosters, with a column for each output and fold. A held-out
row stays in the data with no gradient, so its score comes free and features are binned once.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from lossfit.engines import curves, effects
from lossfit.engines.additive import Additive
from lossfit.engines.base import Folds, Sample
from lossfit.heads import Head

CYCLE = 3
REDONE_PACE = 0.5
OFFSET_PRIOR = 20.0  # the precision that holds an offset near zero
INTERCEPT_RATE = 0.3
CRAWL = 0.005  # a long fit ends once its last third has added less than this share of its gain


class Grower(Protocol):
    """Trees for some outputs. Arrays are column-major, with a column for each output and fold."""

    size: int  # the rounds that it holds

    def grow(self, gradient: np.ndarray, curvature: np.ndarray, age: int) -> np.ndarray:
        """Add a round of trees, the fit's `age`th, and return the scores of all the rounds."""
        ...

    def rewind(self, size: int) -> np.ndarray:
        """Drop the later rounds, and return the scores."""
        ...


class State(NamedTuple):
    rounds: int
    sizes: tuple[int, ...]  # of the growers
    head: Head
    intercept: np.ndarray


class Boosting:
    def __init__(
        self,
        head: Head,
        sample: Sample,
        folds: Folds,
        new_grower: Callable[[int, bool], Grower],  # (columns, whether they shape)
        threads: int,
    ) -> None:
        self.head, self.n_folds = head, len(folds.train)
        observed = sample.observed().tiled(self.n_folds)
        y, self.weight = observed.y, observed.weight
        self.train = observed._replace(weight=self.weight * folds.train.ravel()).rows(head, threads)
        self.places = np.flatnonzero(folds.held_out)
        self.held_out = observed.take(self.places).rows(head, threads)
        self.seen = (self.weight * (folds.train | folds.held_out).ravel()).astype(np.float32)
        shapes = np.array(head.shaping, dtype=bool)
        self.groups = [
            (np.flatnonzero(mask), new_grower(mask.sum() * self.n_folds, shaping), shaping)
            for mask, shaping in [(~shapes, False), (shapes, True)]
            if mask.any()
        ]
        self.raw = np.zeros((len(y), head.n_outputs), np.float32, "F")  # folds stacked as rows
        self.intercept, self.offset = np.zeros((2, head.n_outputs), np.float32)
        self.rounds, self.next_shared = 0, CYCLE
        self.sample, self.masks, self.first_head = sample, folds.train, head
        self.start, self.base = Additive.flat(head.n_outputs * self.n_folds), self.raw.copy("F")
        self.history = [self.state]

    @property
    def state(self) -> State:
        sizes = tuple(grower.size for _, grower, _ in self.groups)
        return State(self.rounds, sizes, self.head, self.intercept.copy())

    def until_no_gain(
        self, smooth_start: bool, most: int, patience: float, report: Callable[[int], None]
    ) -> tuple[State, np.ndarray]:
        """The state in which the held-out rows did best, and the raw outputs in it."""
        first, tolerance = self._held_out_loss(), min(1e-4, 0.1 / len(self.places))
        least = self._try_starts(first) if smooth_start else first
        best, raw, lows = self.state, self.raw.copy("F"), [least]
        while self.rounds < most and self.rounds - best.rounds < patience + best.rounds // 10:
            self._cycle(min(CYCLE, most - self.rounds))
            report(self.rounds)
            loss = self._held_out_loss()
            # A gain counts unless it is tiny beside a nat, the gain so far, and what is left.
            left = math.inf if self.head.has_distribution else abs(loss) + 1e-6
            unit = min(1.0, first - least + 1e-6, left)
            if loss < least - unit * tolerance:
                best, least = self.state, loss
                np.copyto(raw, self.raw)
            lows.append(least)
            is_crawling = lows[2 * len(lows) // 3] - least < CRAWL * unit
            if is_crawling and self.rounds > 6 * patience:
                break
        return best, raw

    def redo(
        self, since: int, until: int, most: int, rows: np.ndarray, report: Callable[[int], None]
    ) -> None:
        """Go back to a round of a single fold, and from there train on the rows of a mask."""
        self.history = [state for state in self.history if state.rounds <= since]
        self.rounds, sizes, self.head, self.intercept = self.history[-1]
        self.masks, self.next_shared = rows[None], max(self.rounds, CYCLE)
        self.train.weight = self.seen = (self.weight * rows).astype(np.float32)
        if not since:
            kept = self.start
            self._start_from(Additive.flat(len(self.offset)))
            if len(kept.curves.gain):
                self._add_curves()
            if kept.effects.tables:
                self._add_effects()
        for (outputs, grower, _), size in zip(self.groups, sizes, strict=True):
            self._take(outputs, grower.rewind(size))
        # With the length of the fit known, shorter steps cost little and fit closer.
        trees = min(round((until - self.rounds) / REDONE_PACE), most - self.rounds)
        for done in range(0, trees, CYCLE):
            self._cycle(min(CYCLE, trees - done), REDONE_PACE)
            report(self.rounds)

    def _try_starts(self, least: float) -> float:
        """Keep each part of the additive model that the held-out rows gain from."""
        for add in (self._add_curves, self._add_effects):
            before = self.head, self.start, self.base, self.offset.copy()
            if add() and (loss := self._held_out_loss()) < least:
                least = loss
            else:
                self.head, self.start, self.base, self.offset = before
                np.copyto(self.raw, self.base)
        self.history = [self.state]
        return least

    def _add_curves(self) -> bool:
        self.head, found = curves.fit(self.first_head, self.sample, self.masks)
        self._start_from(self.start._replace(curves=found))
        return len(found.gain) > 0

    def _add_effects(self) -> bool:
        found = effects.fit(self.head, self.sample, self.train, self.base)
        if found.tables:
            self._start_from(self.start._replace(effects=found))
        return len(found.tables) > 0

    def _start_from(self, start: Additive) -> None:
        by_fold = start.raw(self.sample.X).astype(np.float32)
        self.start, self.base = start, by_fold.T.reshape(len(self.offset), -1).T
        np.copyto(self.raw, self.base)

    def _cycle(self, trees: int, pace: float = 1) -> None:
        gradient, curvature = self.train.derivatives(self.head, self.raw)
        for outputs, grower, shaping in self.groups:
            slope, bend = gradient.T[outputs], curvature.T[outputs]
            if shaping:
                # With no split worth making, the trees could not move the outputs at all.
                step = _newton_step(slope.sum(axis=1), bend.sum(axis=1))
                self.intercept[outputs] += INTERCEPT_RATE * step
                slope += bend * step[:, None]
            count = 1 if shaping else trees
            for done in range(count):
                before = self.raw.T[outputs]
                step = slope if pace == 1 else pace * slope
                columns = [x.reshape(len(outputs) * self.n_folds, -1).T for x in (step, bend)]
                self._take(outputs, grower.grow(columns[0], columns[1], self.rounds + done))
                if done == count - 1:
                    break
                if self.head.has_distribution:
                    # Within a cycle the loss is taken as a parabola, which costs far less.
                    slope += bend * (self.raw.T[outputs] - before)
                else:  # such losses have kinks
                    exact = self.train.derivatives(self.head, self.raw)
                    slope, bend = (x.T[outputs] for x in exact)
        self.rounds += math.ceil(trees * pace)
        if self.head.shared is not None and self.rounds >= self.next_shared:
            self.next_shared = self.rounds + CYCLE + self.rounds // 3
            # Held-out rows take part: the buckets came from them too, and would close on them.
            self.head = self.train.improved(self.head, self.raw, self.seen)
        self.history.append(self.state)

    def _take(self, outputs: np.ndarray, scores: np.ndarray) -> None:
        for output, score in zip(outputs, scores.T.reshape(len(outputs), -1), strict=True):
            np.add(score, self.base[:, output], out=self.raw[:, output], dtype=np.float32)
            self.raw[:, output] += self.intercept[output]

    def _held_out_loss(self) -> float:
        raw = self.raw.T.take(self.places, axis=1).T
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
