"""The shape of a target, and the heads that suit it."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from lossfit import heads
from lossfit.backend import peaks, weighted
from lossfit.engines import trend
from lossfit.engines.base import Sample
from lossfit.heads import Head, survival
from lossfit.heads.binned import BinnedHead
from lossfit.heads.context import CENSORED, EXPOSURE
from lossfit.heads.rows import Observed

FEW_LEVELS = 12
ROWS_FOR_A_FREE_SHAPE = 3000  # fewer cannot pin down a shape that bends row by row
ROWS_FOR_A_FINE_SHAPE = 20_000
MOST_UNSEEN = 0.02  # the share of censored labels beyond all finished ones that buckets can bear


@dataclass(frozen=True)
class Shape:
    rows: int
    levels: int
    zeros: float  # their share of the weight
    is_non_negative: bool
    is_amount: bool  # and reaching down towards zero, which is then a real floor
    is_share: bool
    is_count: bool  # whole numbers, and small enough for that to matter
    lean: float  # the upper tail's length over the lower one's, leaving out zeros
    log_lean: float  # the same for the logarithms of non-negative labels
    peaks: int

    @classmethod
    def of(cls, y: np.ndarray, weight: np.ndarray) -> Self:
        values, mass, _ = weighted.tally(y, weight)
        is_non_negative = bool(values[0] >= 0 and values[-1] > 0)
        rest = values != 0 if is_non_negative else np.ones(len(values), bool)
        tails = weighted.quantile(values[rest], mass[rest], np.array([0.01, 0.5, 0.99]))
        is_whole = is_non_negative and values[-1] < 1e15 and bool((values % 1 == 0).all())
        rest_rows = int(np.count_nonzero(y)) if is_non_negative else len(y)
        return cls(
            rows=len(y),
            levels=len(values),
            zeros=float(mass[values == 0].sum()),
            is_non_negative=is_non_negative,
            is_share=is_non_negative and bool(values[-1] == 1 and mass[-1] > 0.005),
            is_count=is_whole and bool(tails[1] <= 30),
            is_amount=is_non_negative and bool(values[0] < 0.75 * tails[1]),
            lean=_lean(tails),
            log_lean=_lean(np.log(tails)) if is_non_negative else 1.0,
            peaks=peaks.count(values[rest], mass[rest], rest_rows),
        )


def racing(observed: Observed, metric: str) -> list[Head]:
    """The heads that `auto` tries."""
    y, weight, context = observed
    if CENSORED in context:
        _, y, weight = survival.completed(y, weight, context[CENSORED])
    shape = Shape.of(y, weight)
    if EXPOSURE in context:
        heads.ZIGamma().check_numbers(observed.y)
        return _extrapolating(shape, y.min() > 0)
    if CENSORED not in context:
        return candidates(shape, metric)
    # Few labels show the upper tail, so several families compete to say what it is like.
    families = _families(shape, metric)
    if shape.is_non_negative and not shape.is_share:
        amounts = _extrapolating(shape, y.min() > 0)
        families = amounts + [head for head in families if head not in amounts]
    if _unseen_share(observed) > MOST_UNSEEN:
        return families if shape.is_count or shape.lean > 2 else [*families, heads.Normal()]
    return candidates(shape, metric) if shape.levels <= FEW_LEVELS else [heads.Ordinal(), *families]


def for_moving_peaks(chosen: list[Head], sample: Sample, rows: np.ndarray) -> list[Head]:
    """With a mixture in place of Student's t, if the labels have one peak only when pooled."""
    if heads.StudentT() not in chosen or sample.context:
        return chosen
    _, residuals, weight = trend.of(sample, rows[None], np.zeros(len(sample.levels), int))
    if peaks.count(residuals, weight, len(residuals)) == 1:
        return chosen
    return [heads.Mixture() if head == heads.StudentT() else head for head in chosen]


def warn_of_unseen_tail(chosen: list[Head], observed: Observed) -> None:
    binned = [head.name for head in chosen if isinstance(head, BinnedHead)]
    if binned and (share := _unseen_share(observed)) > MOST_UNSEEN:
        warnings.warn(
            f"About {share:.0%} of the true labels lie beyond every finished one. The {binned[0]} "
            "head can only guess how far, so its means and high quantiles are guesses too. A "
            "family such as lognormal or zi_gamma carries its own shape into that tail.",
            stacklevel=5,
        )


def _unseen_share(observed: Observed) -> float:
    y, weight, context = observed
    return survival.unseen_share(y, weight, context[CENSORED] != 0) if CENSORED in context else 0


def _extrapolating(shape: Shape, is_positive: bool) -> list[Head]:
    """Families of non-negative labels, which reach where no label lies and grow with exposure."""
    if shape.is_count:
        return [heads.NegativeBinomial()]
    return [heads.Gamma(), heads.LogNormal()] if is_positive else [heads.ZIGamma(), heads.ZILN()]


def candidates(shape: Shape, metric: str) -> list[Head]:
    """The ordinal head suits any target. The others cover what it misses."""
    ordinal = heads.Ordinal()
    if shape.levels <= 2:
        return [heads.Ordinal(row_scale=False)]
    if shape.levels <= FEW_LEVELS:
        return [ordinal, heads.Buckets()]
    found: list[Head] = [ordinal, *_families(shape, metric)]
    if shape.rows >= ROWS_FOR_A_FREE_SHAPE:
        # On the ordinal head's own buckets, the two blend at no cost.
        bends = 4 if shape.rows < ROWS_FOR_A_FINE_SHAPE else 6
        found.append(heads.Buckets(n_buckets=ordinal.n_buckets, edges=ordinal.edges, n_basis=bends))
    return found


def _families(shape: Shape, metric: str) -> list[Head]:
    if shape.is_count:
        return [heads.NegativeBinomial()]
    if shape.is_share:
        return [heads.Beta()]
    if shape.is_amount and (shape.lean > 2 or shape.zeros > 0.05):
        # The gamma's mean is the sturdier, and the log-normal's tail the longer.
        if shape.log_lean > 0.9 and metric == "crps":
            return [heads.ZILN() if shape.zeros else heads.LogNormal()]
        return [heads.ZIGamma() if shape.zeros else heads.Gamma()]
    if metric != "crps":
        return [heads.Normal()]
    return [heads.StudentT() if shape.peaks == 1 and 2 / 3 < shape.lean < 1.5 else heads.Mixture()]


def _lean(tails: np.ndarray) -> float:
    lower, upper = np.diff(tails)
    return float(upper / lower) if lower > 0 else np.inf if upper > 0 else 1.0
