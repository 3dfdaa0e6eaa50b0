"""Time and memory on large tables: python -m benchmarks.scale [--only heads|growth]"""

import itertools
import resource
import subprocess
import sys
import time

import numpy as np

ROWS, COLUMNS = 1_000_000, 50
GROWTH_ROWS, GROWTH_COLUMNS, CATEGORIES = (1_000_000, 10_000_000), 30, 3


def table(rows: int, columns: int = COLUMNS) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    signal = 0.6 * X[:, 0] + 0.4 * np.sin(2 * X[:, 1]) + 0.3 * X[:, 2] * (X[:, 3] > 0)
    return X, (rng.logistic(size=rows) < signal) * rng.lognormal(3 + signal, 1)


def frame(rows: int) -> tuple[object, np.ndarray]:
    """As a file is read: float64, and some columns of categories."""
    import pandas as pd

    X, y = table(rows, GROWTH_COLUMNS)
    columns = {f"x{k}": X[:, k].astype(float) for k in range(CATEGORIES, GROWTH_COLUMNS)}
    for k in range(CATEGORIES):
        codes = np.clip(10 * X[:, k] + 50, 0, 99).astype(np.int8)
        columns[f"c{k}"] = pd.Categorical.from_codes(codes, [f"level {n}" for n in range(100)])
    return pd.DataFrame(columns, copy=False), y


def fit_alone(name: str, threads: int, frame_rows: int) -> None:
    """Print the seconds and peak GiB of one fit, in a process that does nothing else."""
    import lightgbm

    from lossfit import Regressor

    X, y = frame(frame_rows) if frame_rows else table(ROWS)
    start = time.perf_counter()
    if name == "plain":
        cut = int(0.85 * ROWS)
        data = lightgbm.Dataset(X[:cut], y[:cut])
        stopping = {"early_stopping_round": 30, "verbose": -1, "num_threads": threads}
        lightgbm.train(stopping, data, 3000, valid_sets=[data.create_valid(X[cut:], y[cut:])])
    else:
        Regressor(name, n_jobs=threads).fit(X, y)
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def measured(name: str, threads: int, frame_rows: int = 0) -> np.ndarray:
    command = [sys.executable, "-m", "benchmarks.scale", "--alone", name, threads, frame_rows]
    return np.array(subprocess.check_output(list(map(str, command))).split(), dtype=float)


def main() -> None:
    if sys.argv[1:2] == ["--alone"]:
        return fit_alone(sys.argv[2], *map(int, sys.argv[3:]))
    from benchmarks import report

    parser = report.options(__doc__)
    parser.add_argument("--only", choices=["heads", "growth"])
    args = parser.parse_args()
    if args.only != "growth":
        plain = measured("plain", args.threads)
        title = f"A fit to {ROWS:,} rows by {COLUMNS} columns, over plain LightGBM's."
        report.header(title, "Head", "Time", "Peak memory")
        for name in ("ordinal", "ziln", "auto"):
            report.row(f"`{name}`", *(f"{x:.2f}" for x in measured(name, args.threads) / plain))
    if args.only != "heads":
        title = f"A fit to a pandas frame of {GROWTH_COLUMNS} columns, which the peak includes."
        report.header(title, "Head", "Rows", "Seconds", "Peak GiB")
        for name, rows in itertools.product(("auto", "ordinal"), GROWTH_ROWS):
            found = measured(name, args.threads, rows)
            report.row(f"`{name}`", f"{rows:,}", *(f"{x:.1f}" for x in found))


if __name__ == "__main__":
    main()
