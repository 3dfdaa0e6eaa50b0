"""Time and memory on a large table: python -m benchmarks.scale"""

import resource
import subprocess
import sys
import time

import numpy as np

ROWS, COLUMNS = 1_000_000, 50


def table(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS), dtype=np.float32)
    signal = 0.6 * X[:, 0] + 0.4 * np.sin(2 * X[:, 1]) + 0.3 * X[:, 2] * (X[:, 3] > 0)
    return X, (rng.logistic(size=rows) < signal) * rng.lognormal(3 + signal, 1)


def fit_alone(name: str, threads: int) -> None:
    """Print the seconds and peak memory of one fit, in a process that does nothing else."""
    import lightgbm

    from lossfit import Regressor

    X, y = table(ROWS)
    start = time.perf_counter()
    if name == "plain":
        cut = int(0.85 * ROWS)
        data = lightgbm.Dataset(X[:cut], y[:cut])
        stopping = {"early_stopping_round": 30, "verbose": -1, "num_threads": threads}
        lightgbm.train(stopping, data, 3000, valid_sets=[data.create_valid(X[cut:], y[cut:])])
    else:
        Regressor(name, n_jobs=threads).fit(X, y)
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def main() -> None:
    if sys.argv[1:2] == ["--alone"]:
        return fit_alone(sys.argv[2], int(sys.argv[3]))
    from benchmarks import report

    args = report.options(__doc__).parse_args()
    found = {}
    for name in ("plain", "ordinal", "ziln", "auto"):
        command = [sys.executable, "-m", "benchmarks.scale", "--alone", name, str(args.threads)]
        found[name] = np.array(subprocess.check_output(command).split(), dtype=float)
    title = f"A fit to {ROWS:,} rows by {COLUMNS} columns, over plain LightGBM's."
    report.header(title, "Head", "Time", "Peak memory")
    for name in list(found)[1:]:
        report.row(f"`{name}`", *(f"{ratio:.2f}" for ratio in found[name] / found["plain"]))


if __name__ == "__main__":
    main()
