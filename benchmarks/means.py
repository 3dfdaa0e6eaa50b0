"""Means, totals and coverage on tables with zeros: python -m benchmarks.means

Scores are weighted where a table has weights, and averaged over several splits, since a few large
labels decide any one of them. Gaps are in standard errors, as root mean squares over the splits.
"""

import numpy as np

from benchmarks import peers, report, tables
from lossfit.metrics import normalized_gini

SPLITS = 5
TAIL = 0.05


def gap(errors: np.ndarray, weight: np.ndarray) -> float:
    """The total error in standard errors, counting the sampling of the training rows too."""
    return float(weight @ errors / np.sqrt(np.sum((weight * errors) ** 2) / 0.7))


def scores(table: tables.Table, seed: int, threads: int) -> list[float]:
    train, test = table.split(seed)
    y, weight = test.y, np.ones(len(test.y)) if test.weight is None else test.weight
    predicted = report.fitted("auto", train, threads).predict_distribution(test.X)
    ours, theirs = predicted.mean(), peers.point_model(train, test.X, threads, objective="tweedie")
    # At an atom, a label counts towards each tail by the share of the atom that lies in it.
    below, upto = predicted.cdf(np.nextafter(y, -np.inf)), predicted.cdf(y)
    level = below + (upto - below) * np.random.default_rng([seed, 1]).random(len(y))
    return [
        normalized_gini(y, ours, weight),
        normalized_gini(y, theirs, weight),
        (weight @ (y - ours) ** 2) / (weight @ (y - theirs) ** 2),
        (weight @ ours) / (weight @ y),
        np.average(level < TAIL, weights=weight),
        np.average(level > 1 - TAIL, weights=weight),
        gap(ours - y, weight),
        gap((level < TAIL) - TAIL, weight),
        gap((level > 1 - TAIL) - TAIL, weight),
    ]


def main() -> None:
    args = report.options(__doc__).parse_args()
    chosen = tables.real(None)
    if args.data:
        chosen = (tables.read(args.data, entry) for entry in tables.manifest(args.data))
    columns = ["Table", "Gini", "Tweedie's Gini", "Squared error / Tweedie's", "Total (gap)"]
    report.header(
        "`auto` beside LightGBM's Tweedie.", *columns, "Below 5% (gap)", "Above 95% (gap)"
    )
    for table in chosen:
        if table.y.min() == 0 and np.mean(table.y == 0) > 0.05:
            found = np.array([scores(table, seed, args.threads) for seed in range(SPLITS)])
            mean, gaps = found.mean(axis=0), np.sqrt((found[:, 6:] ** 2).mean(axis=0))
            shares = [f"{mean[3]:.3f}", f"{mean[4]:.1%}", f"{mean[5]:.1%}"]
            judged = (f"{share} ({size:.1f})" for share, size in zip(shares, gaps, strict=True))
            report.row(table.name, *(f"{value:.3f}" for value in mean[:3]), *judged)


if __name__ == "__main__":
    main()
