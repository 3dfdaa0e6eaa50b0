"""The time that Gini and XAUC take, in units of one `np.argsort` of the predictions.

Run `python -m benchmarks.metrics`. Ten million rows need about 2 GB of memory.
"""

import argparse
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks import report
from lossfit import metrics


def cases(rows: int) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray | None]]:
    rng = np.random.default_rng(0)
    signal = rng.normal(size=rows)
    y, prediction = np.exp(signal + rng.normal(size=rows)), np.exp(signal)
    spend = (y * (rng.random(rows) < 0.2)).round(2)
    yield "No ties", y, prediction, None
    yield "Either sign", np.log(y), signal, None
    yield "80% zeros, in cents", spend, prediction, None
    yield "Five ratings", np.minimum(np.ceil(y), 5), prediction, None
    yield "Predictions tied too", spend, prediction.round(3), None
    yield "No ties, weighted", y, prediction, rng.uniform(0.5, 2, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    options = parser.parse_args()

    def seconds(work: Callable[[], object]) -> float:
        return min(timeit.repeat(work, number=1, repeat=options.repeats))

    title = f"{options.rows:,} rows, NumPy {np.__version__}"
    report.header(title, "Columns", "argsort, s", "Gini / argsort", "XAUC / argsort")
    for name, y, prediction, weight in cases(options.rows):
        unit = seconds(partial(np.argsort, prediction))
        ratios = [
            seconds(partial(metric, y, prediction, sample_weight=weight)) / unit
            for metric in (metrics.normalized_gini, metrics.xauc)
        ]
        report.row(name, *(f"{value:.2f}" for value in (unit, *ratios)))


if __name__ == "__main__":
    main()
