"""Our quantiles against SciPy's, and our CRPS against scoringrules', on the same parameters.

Run `python -m benchmarks.distributions`. A ratio above 1 means that lossfit is faster.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scoringrules
from scipy import stats

from lossfit import distributions, heads

LEVELS = (np.arange(20) + 0.5) / 20
SLOW_PEER_ROWS = 20  # SciPy finds von Mises quantiles one at a time; our time is then mostly set-up


class Case(NamedTuple):
    ours: distributions.Distribution
    ppf: Callable[[np.ndarray], Any] | None
    crps: Callable[[np.ndarray], Any] | None


def cases(rows: int) -> Iterator[tuple[str, Case]]:
    rng, d, sr = np.random.default_rng(0), distributions, scoringrules
    loc, scale = rng.normal(size=rows), rng.uniform(0.3, 1.5, rows)
    mu, k, share = np.exp(1 + loc), rng.uniform(0.5, 8, rows), rng.uniform(0.1, 0.9, rows)
    a, b, df, success = 3 * k * share, 3 * k * (1 - share), k + 2, k / (k + mu)
    locs, scales, weights = (
        np.stack(pair, 1) for pair in [(loc, loc + 3), (scale, 1 / scale), (share, 1 - share)]
    )
    normals = [d.Normal(locs[:, j], scales[:, j]) for j in range(2)]
    few = slice(SLOW_PEER_ROWS)
    yield from {
        "Normal": Case(
            d.Normal(loc, scale),
            stats.norm(loc, scale).ppf,
            lambda y: sr.crps_normal(y, loc, scale),
        ),
        "Laplace": Case(
            d.Laplace(loc, scale),
            stats.laplace(loc, scale).ppf,
            lambda y: sr.crps_laplace(y, loc, scale),
        ),
        "StudentT": Case(
            d.StudentT(loc, scale, df),
            stats.t(df, loc, scale).ppf,
            lambda y: sr.crps_t(y, df, loc, scale),
        ),
        "LogNormal": Case(
            d.LogNormal(loc, scale),
            stats.lognorm(scale, scale=np.exp(loc)).ppf,
            lambda y: sr.crps_lognormal(y, loc, scale),
        ),
        "Gamma": Case(
            d.Gamma(mu, k),
            stats.gamma(k, scale=mu / k).ppf,
            lambda y: sr.crps_gamma(y, k, k / mu),
        ),
        "Beta": Case(d.Beta(share, 3 * k), stats.beta(a, b).ppf, lambda y: sr.crps_beta(y, a, b)),
        "Poisson": Case(d.Poisson(mu), stats.poisson(mu).ppf, lambda y: sr.crps_poisson(y, mu)),
        "Geometric": Case(
            d.Geometric(mu),
            stats.geom(1 / (1 + mu), loc=-1).ppf,
            lambda y: sr.crps_negbinom(y, np.ones(rows), 1 / (1 + mu)),
        ),
        "NegativeBinomial": Case(
            d.NegativeBinomial(mu, k),
            stats.nbinom(k, success).ppf,
            lambda y: sr.crps_negbinom(y, k, success),
        ),
        "VonMises": Case(d.VonMises(loc[few], k[few]), stats.vonmises(k[few], loc[few]).ppf, None),
        "Mixture of 2 normals": Case(
            d.Mixture(normals, weights), None, lambda y: sr.crps_mixnorm(y, locs, scales, weights)
        ),
        "Blend of 4 heads": Case(blend(rng, rows), None, None),
    }.items()


def blend(rng: np.random.Generator, rows: int) -> distributions.Distribution:
    """Four heads' views of a long-tailed amount that is often zero."""
    y = rng.lognormal(3, 1, 5000) * (rng.random(5000) < 0.6)
    parts = []
    for unfitted in (heads.Ordinal(), heads.Buckets(), heads.ZIGamma()):
        head = unfitted.fitted(y)
        parts.append(head.distribution(rng.normal(0, 0.2, (rows, head.n_outputs))))
    parts.append(distributions.StudentT(parts[0].median(), 15, rng.uniform(2, 6, rows)))
    return distributions.Mixture(parts, [0.4, 0.25, 0.25, 0.1])


def seconds(function: Callable[[np.ndarray], Any], argument: np.ndarray, repeats: int) -> float:
    """The shortest of several runs, after one that warms the caches."""
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        function(argument)
        times.append(time.process_time() - start)
    return min(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Distribution | 20 quantiles, µs a row | SciPy ÷ ours ", end="")
    print("| CRPS, µs a row | scoringrules ÷ ours |\n| --- | ---: | ---: | ---: | ---: |")
    for name, (ours, ppf, crps) in cases(options.rows):
        y, cells = ours.sample(1, random_state=0)[:, 0], [name]
        contests = [(ours.quantile, LEVELS, ppf, LEVELS[:, None]), (ours.crps, y, crps, y)]
        for method, argument, peer, peer_argument in contests:
            taken = seconds(method, argument, options.repeats)
            ratio = f"{seconds(peer, peer_argument, options.repeats) / taken:.2f}" if peer else "–"
            cells += [f"{1e6 * taken / len(ours):.2f}", ratio]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
