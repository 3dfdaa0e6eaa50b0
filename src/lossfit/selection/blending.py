"""The weights of a blend, from its members' distributions on held-out rows."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from lossfit.distributions import Distribution
from lossfit.distributions.pooling import crps_products
from lossfit.heads.context import CENSORED
from lossfit.heads.rows import Observed

METRICS = ("crps", "mse", "deviance", "gini")
MOST_HEADS = 6
BLOCKS, RESAMPLES = 40, 64
CELLS = 32
EVENNESS = 0.5  # of a resample; 1 is the Bayesian bootstrap, which is too sure of a winner
LEAST_WEIGHT = 0.15  # a lighter member adds more to the cost of predicting than to the fit


def blend_weights(
    parts: Sequence[Distribution], observed: Observed, metric: str, seed: int
) -> np.ndarray:
    """The mean of the best weights over resamples of the rows. Where the rows cannot tell two
    members apart, that shares the weight between them instead of picking one by luck."""
    blends, losses = _block_losses(parts, observed, metric)
    resampled = np.random.default_rng(seed).gamma(EVENNESS, size=(RESAMPLES, BLOCKS)) @ losses
    found = blends[np.nan_to_num(resampled, nan=np.inf).argmin(axis=1)].mean(axis=0)
    found[found < min(LEAST_WEIGHT, found.max())] = 0
    return found / found.sum()


def fewest_needed(
    parts: Sequence[Distribution], observed: Observed, metric: str, errors: float
) -> np.ndarray:
    """A mask of the fewest members whose blend is within so many standard errors of the best."""
    blends, losses = _block_losses(parts, observed, metric)
    totals = np.nan_to_num(losses.sum(axis=0), nan=np.inf)
    excess = losses - losses[:, [totals.argmin()]]
    is_near = excess.mean(axis=0) <= errors * stats.sem(excess)
    return blends[np.lexsort((totals, np.count_nonzero(blends, axis=1), ~is_near))[0]] > 0


def _block_losses(
    parts: Sequence[Distribution], observed: Observed, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """A grid of weights, (blends, parts), and their losses on each block of rows."""
    y, weight, context = observed
    blends = _simplex(len(parts), 10 if len(parts) < 5 else 5)
    in_block = np.equal.outer(np.arange(BLOCKS), np.arange(len(y)) % BLOCKS) * weight
    if CENSORED in context:  # the CRPS needs whole labels, and a log score does not
        chances = _chances(parts, y, context[CENSORED] != 0)
        return blends, in_block @ -np.log(chances @ blends.T + 1e-12)
    if metric == "crps":
        products = np.tensordot(in_block, crps_products(parts, y), 1)
        return blends, np.einsum("bij,pi,pj->bp", products, blends, blends)
    means, row_loss = np.array([part.mean() for part in parts]), _MEAN_LOSSES[metric]
    return blends, np.transpose([in_block @ row_loss(y, blend @ means) for blend in blends])


def _chances(parts: Sequence[Distribution], y: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """(rows, parts): of reaching a censored label, or else of the cell that the label lies in.
    Cells make heads with atoms and heads without comparable."""
    finished = y if censored.all() else y[~censored]
    tops = np.unique(np.quantile(finished, np.arange(1, CELLS + 1) / CELLS, method="lower"))
    edges, cell = np.concatenate([[-np.inf], tops, [np.inf]]), np.searchsorted(tops, y)
    low = np.where(censored, np.nextafter(y, -np.inf), edges[cell])
    high = np.where(censored, np.inf, edges[cell + 1])
    return np.transpose([np.maximum(part.sf(low) - part.sf(high), 0) for part in parts])


def _simplex(size: int, steps: int) -> np.ndarray:
    """All weights that are multiples of 1 / steps, starting with the first member alone."""
    picks = itertools.combinations_with_replacement(range(size), steps)
    return np.array([np.bincount(pick, minlength=size) for pick in picks]) / steps


def _deviance(y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Tweedie's, at power 1.5, less the terms in y alone."""
    root = np.sqrt(np.maximum(mean, 1e-300))
    return y / root + root


_MEAN_LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "mse": lambda y, mean: (y - mean) ** 2,
    "deviance": _deviance,
    "gini": lambda y, mean: (y.mean() - y) * stats.rankdata(mean),
}
