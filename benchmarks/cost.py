"""Memory at scale, and the cost of predicting: python -m benchmarks.cost"""

import argparse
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

    args: argparse.Namespace = report.options(__doc__).parse_args()
    found = {}
    for name in ("plain", "ordinal", "ziln", "auto"):
        command = [sys.executable, "-m", "benchmarks.cost", "--alone", name, str(args.threads)]
        found[name] = np.array(subprocess.check_output(command).split(), dtype=float)
    title = f"A fit to {ROWS:,} rows by {COLUMNS} columns, over plain LightGBM's."
    report.header(title, "Head", "Time", "Peak memory")
    for name in list(found)[1:]:
        report.row(f"`{name}`", *(f"{ratio:.2f}" for ratio in found[name] / found["plain"]))

    from benchmarks import tables

    heads, rows = ("auto", "ordinal", "mse"), {}
    for entry in tables.real(args.data):
        train, test = entry.split()
        X = test.X.iloc[np.arange(50_000) % len(test.X)]
        rows[entry.name] = []
        for head in heads:
            model = report.fitted(head, train, args.threads)
            matrix = np.ascontiguousarray(model._matrix(X))
            boosters = [b for member in model.model_.members for _, b in member.predictor.boosters]

            def trees_alone(boosters: list = boosters, matrix: np.ndarray = matrix) -> list:
                return [booster.predict(matrix, num_threads=args.threads) for booster in boosters]

            whole = report.timed(lambda model=model, X=X: model.predict(X))[1]
            rows[entry.name].append(whole / report.timed(trees_alone)[1] if boosters else np.nan)
    title = "`predict` on a data frame of 50,000 rows, over its trees alone on a ready matrix."
    report.ratios(title, {f"`{head}`": ".2f" for head in heads}, rows)


if __name__ == "__main__":
    main()
