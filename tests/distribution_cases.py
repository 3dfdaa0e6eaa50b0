"""The distributions that the sweeps run over, each with an outside oracle where there is one."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scoringrules as sr
from scipy import stats

from lossfit import distributions as d
from lossfit.distributions.binning import pieces_with_mean, tail_pieces

LOC, SCALE = np.array([-3.0, 0.0, 0.4, 250.0]), np.array([0.05, 1.0, 2.5, 40.0])
SIGMA, DF = np.array([0.1, 0.6, 1.0, 1.5]), np.array([2.6, 4.0, 11.0, 800.0])
MU, SHAPE = np.array([0.07, 1.3, 9.5, 420.0]), np.array([0.6, 1.0, 7.0, 30.0])
SHARE, TOTAL = np.array([0.1, 0.5, 0.7, 0.93]), np.array([6.0, 1.6, 9.0, 300.0])
KAPPA, CHANCE = np.array([0.05, 2.0, 30.0, 900.0]), np.array([0.0, 0.13, 0.57, 0.91])
NEAR, NARROW = np.array([1.0, 2.0, 4.0, 9.0]), np.array([0.5, 1.0, 0.8, 3.0])
PAIR = np.stack([SHARE, 1 - SHARE], axis=1)
EDGES = np.array([-2.0, 0.0, 1.0, 4.0, 10.0])
ROWS = 4


class Case(NamedTuple):
    dist: d.Distribution
    scipy: Any = None
    crps: Callable[[np.ndarray], np.ndarray] | None = None


def chances(buckets: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).dirichlet(np.full(buckets, 4.0), ROWS)


def spend_binning(cells: int, per_bucket: int) -> d.Binning:
    """An atom at 0, uneven pieces up to 12, an atom at 5 among them, and a tail beyond."""
    rng = np.random.default_rng(cells)
    cuts = np.concatenate([np.linspace(0, 5, cells + 1)[:-1], np.linspace(5, 12, cells + 1)])
    means = cuts[:-1] + np.diff(cuts) * rng.uniform(0.3, 0.7, 2 * cells)
    low, high, share = (part.ravel() for part in pieces_with_mean(cuts[:-1], cuts[1:], means))
    runs = [np.arange(k, k + 2 * per_bucket) for k in range(0, 4 * cells, 2 * per_bucket)]
    buckets = [(low[run], high[run], share[run]) for run in runs]
    buckets.insert(len(runs) // 2, ([5.0], [5.0], [1.0]))
    buckets = [([0.0], [0.0], [1.0]), *buckets, tail_pieces(12.0, 14.0, np.inf)]
    index = np.repeat(np.arange(len(buckets)), [len(bucket[0]) for bucket in buckets])
    return d.Binning.assembled(*map(np.concatenate, zip(*buckets, strict=True)), index)


def binned(binning: d.Binning, seed: int) -> d.Binned:
    return d.Binned(binning, chances(len(binning.low), seed))


STARS = np.arange(1.0, 6.0)
RATINGS = d.Binning.assembled(STARS, STARS, np.ones(5), np.arange(5))
FINE, COARSE = spend_binning(24, 3), spend_binning(6, 2)
NORMALS = d.Mixture([d.Normal(NEAR, NARROW), d.Normal(-NEAR, 0.7)], PAIR)
A, B = SHARE * TOTAL, (1 - SHARE) * TOTAL

ON_A_LINE = {
    "normal": Case(
        d.Normal(LOC, SCALE), stats.norm(LOC, SCALE), lambda y: sr.crps_normal(y, LOC, SCALE)
    ),
    "laplace": Case(
        d.Laplace(LOC, SCALE), stats.laplace(LOC, SCALE), lambda y: sr.crps_laplace(y, LOC, SCALE)
    ),
    "student_t": Case(
        d.StudentT(LOC, SCALE, DF), stats.t(DF, LOC, SCALE), lambda y: sr.crps_t(y, DF, LOC, SCALE)
    ),
    "lognormal": Case(
        d.LogNormal(np.log(MU), SIGMA),
        stats.lognorm(SIGMA, scale=MU),
        lambda y: sr.crps_lognormal(y, np.log(MU), SIGMA),
    ),
    "gamma": Case(
        d.Gamma(MU, SHAPE),
        stats.gamma(SHAPE, scale=MU / SHAPE),
        lambda y: sr.crps_gamma(y, SHAPE, SHAPE / MU),
    ),
    "beta": Case(d.Beta(SHARE, TOTAL), stats.beta(A, B), lambda y: sr.crps_beta(y, A, B)),
    "poisson": Case(d.Poisson(MU / 8), stats.poisson(MU / 8), lambda y: sr.crps_poisson(y, MU / 8)),
    "geometric": Case(
        d.Geometric(MU),
        stats.geom(1 / (1 + MU), loc=-1),
        lambda y: sr.crps_negbinom(y, np.ones(ROWS), 1 / (1 + MU)),
    ),
    "negative_binomial": Case(
        d.NegativeBinomial(MU, SHAPE),
        stats.nbinom(SHAPE, SHAPE / (SHAPE + MU)),
        lambda y: sr.crps_negbinom(y, SHAPE, SHAPE / (SHAPE + MU)),
    ),
    "histogram": Case(
        d.Binned(EDGES, np.tile([0.1, 0.4, 0.3, 0.2], (ROWS, 1))),
        stats.rv_histogram(([1, 4, 3, 2], EDGES), density=False)(np.zeros(ROWS)),
    ),
    "binned": Case(binned(FINE, 0)),
    "ratings": Case(binned(RATINGS, 1)),
    "ziln": Case(d.Hurdle(d.LogNormal(np.log(MU), SIGMA), CHANCE)),
    "zi_gamma": Case(d.Hurdle(d.Gamma(MU, SHAPE), CHANCE)),
    "atom_within": Case(d.Hurdle(d.Normal(0.4, SCALE), CHANCE)),
    "share": Case(d.Hurdle(d.Hurdle(d.Beta(SHARE, TOTAL), 0.21, at=1), CHANCE)),
    "normals": Case(
        NORMALS,
        crps=lambda y: sr.crps_mixnorm(
            y, np.stack([NEAR, -NEAR], 1), np.stack([NARROW, np.full(ROWS, 0.7)], 1), PAIR
        ),
    ),
    "gammas": Case(d.Mixture([d.Gamma(NEAR, SHAPE), d.Gamma(3 * NEAR, 20)], PAIR)),
    "counts": Case(d.Mixture([d.Poisson(NEAR), d.NegativeBinomial(8 * NEAR, SHAPE)], PAIR)),
    "counts_and_density": Case(
        d.Mixture([d.Poisson(NEAR), d.Normal(NEAR, 2), binned(RATINGS, 2)], [0.5, 0.3, 0.2])
    ),
    "blend": Case(
        d.Mixture(
            [
                binned(FINE, 3),
                binned(COARSE, 4),
                d.Hurdle(d.Gamma(NEAR, SHAPE), CHANCE),
                binned(FINE, 5),
                d.StudentT(NEAR, 2, DF),
            ],
            chances(5, 6),
        )
    ),
    "nested": Case(d.Mixture([NORMALS, d.Hurdle(d.LogNormal(1, SIGMA), CHANCE)], [0.4, 0.6])),
}
ON_A_CIRCLE = {
    "von_mises": Case(d.VonMises([350, 5, 180, -20], KAPPA, 360)),
    "directions": Case(
        d.Mixture([d.VonMises(350, KAPPA, 360), d.VonMises([20, 160, 100, 5], 8, 360)], PAIR)
    ),
}
ALL = ON_A_LINE | ON_A_CIRCLE


def quadrature(row: d.Distribution, *kinks: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights over one row's range, cut wherever its cdf jumps or bends sharply."""
    tails = np.logspace(-13, -2, 45)
    cuts = row.quantile(np.concatenate([tails, np.linspace(0.01, 0.99, 99), 1 - tails]))
    cuts = np.concatenate([cuts, kinks, [0, 1], FINE.piece_low, COARSE.piece_low, EDGES, STARS])
    if row._whole:
        cuts = np.append(cuts, np.arange(cuts.max()))
    points, weights = np.polynomial.legendre.leggauss(8)
    low, high = np.array(list(pairwise(np.unique(cuts)))).T[..., None]
    return (low + (high - low) * (points + 1) / 2).ravel(), ((high - low) * weights / 2).ravel()
