"""The watch_time head against its rivals: python -m benchmarks.watch_time [--data DIR]"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from benchmarks import peers, report, tables
from lossfit import heads, metrics

RIVALS = ("mse", "weighted_logistic", "buckets")
WINDOW = 3.0  # seconds after the video's end


def lectures(rows: int = 30_000, seed: int = 0) -> tables.Table:
    """Long videos that never loop, left after a share of their length, timed in whole seconds."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 6)), columns=[f"x{k}" for k in range(6)])
    length = np.round(rng.lognormal(6, 0.8, rows))
    interest = 0.8 * X.x0 + 0.6 * np.sin(2 * X.x1) + 0.5 * X.x2 * (X.x3 > 0)
    share = np.exp(interest - 0.3 * np.log(length / 400) - 0.8 + rng.normal(size=rows))
    bounces = rng.random(rows) < special.expit(X.x4 - 1.5)
    y = np.minimum(np.where(bounces, rng.exponential(8, rows), share * length), length)
    return tables.Table("lectures", X.assign(duration=length), np.round(y))


def with_lengths(folder: Path | None) -> Iterator[tuple[tables.Table, str]]:
    for entry in tables.manifest(folder) if folder else []:
        if entry.get("duration_column"):
            yield tables.read(folder, entry), entry["duration_column"]
    yield lectures(), "duration"


def measure(table: tables.Table, duration: str, threads: int, seed: int) -> None:
    train, test = table.split(seed)
    length, y = test.X[duration].to_numpy(), test.y
    known = length > 0
    observed = np.mean(((y >= length) & (y <= length + WINDOW))[known])
    best = min(
        tables.crps(y, peers.quantile_models(train, test.X, threads, rate)) for rate in (0.1, 0.05)
    )
    title = f"{table.name}: {observed:.4f} of the plays end within {WINDOW:g} s after the video."
    columns = ["Window", "Total / actual", "XAUC, mean", "XAUC, median", "CRPS / quantile models"]
    report.header(title, "Engine", "Head", *columns)
    for engine in ("lightgbm", "mlp"):
        for head in (heads.WatchTime(duration), *RIVALS):
            name = getattr(head, "name", head)
            print(f"{table.name}: {engine}, {name}", file=sys.stderr)
            model = report.fitted(head, train, threads, engine=engine)
            mean, window, of_median, crps = model.predict(test.X), "", "", ""
            if model.heads_[0].has_distribution:
                dist = model.predict_distribution(test.X)
                inside = dist.cdf(length + WINDOW) - dist.cdf(np.nextafter(length, 0))
                window = f"{inside[known].mean():.4f}"
                of_median = f"{metrics.xauc(y, dist.median()):.4f}"
                crps = f"{tables.crps(y, dist.quantile(tables.LEVELS)) / best:.3f}"
            error = np.std(mean - y) / np.sqrt(len(y)) / y.mean()
            total = f"{mean.sum() / y.sum():.3f} ± {error:.3f}"
            of_mean = f"{metrics.xauc(y, mean):.4f}"
            report.row(engine, f"`{name}`", window, total, of_mean, of_median, crps)


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--seed", type=int, default=0, help="picks the rows and the split")
    args = parser.parse_args()
    for table, duration in with_lengths(args.data):
        measure(table, duration, args.threads, args.seed)


if __name__ == "__main__":
    main()
