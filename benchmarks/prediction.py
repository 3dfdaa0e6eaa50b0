"""The cost of `predict`, in bulk, on one row and on long files: python -m benchmarks.prediction"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import polars as pl

from benchmarks import report, tables
from lossfit import Regressor
from lossfit.features import Table
from lossfit.tables import write_batches

LEVELS = (3, 5, 10, 30, 100, 500)  # of the six categories among 30 columns
BLOCK = 100_000
# A child starts with its parent's peak memory, so a small process launches the one measured.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="in each streamed file")
    parser.add_argument("--only", choices=["bulk", "row", "stream"])
    args = parser.parse_args()
    if args.only in (None, "bulk"):
        bulk(args.data, args.threads)
    if args.only in (None, "row"):
        one_row(args.threads)
    if args.only in (None, "stream"):
        streaming(args.rows, args.threads)


def boosters_of(model: Regressor) -> list[lightgbm.Booster]:
    return [b.booster for member in model.model_.members for _, b in member.predictor.boosters]


def bulk(data: Path | None, threads: int) -> None:
    heads, rows = ("auto", "ordinal", "mse"), {}
    for entry in tables.real(data):
        train, test = entry.split()
        X = test.X.iloc[np.arange(20_000) % len(test.X)]
        rows[entry.name] = []
        for head in heads:
            model = report.fitted(head, train, threads)
            matrix = np.ascontiguousarray(model.features_.transform(Table(X)))
            boosters = boosters_of(model)

            def trees_alone(boosters: list = boosters, matrix: np.ndarray = matrix) -> list:
                return [booster.predict(matrix, num_threads=threads) for booster in boosters]

            whole = report.timed(lambda model=model, X=X: model.predict(X))[1]
            rows[entry.name].append(whole / report.timed(trees_alone)[1] if boosters else np.nan)
    title = "`predict` on a data frame of 20,000 rows, over its trees alone on a ready matrix."
    report.ratios(title, {f"`{head}`": ".2f" for head in heads}, rows)


def customers(rows: int) -> tuple[pl.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30 - len(LEVELS), rows)).round(4)
    codes = [rng.integers(0, levels, rows) for levels in LEVELS]
    columns = {f"n{k}": values for k, values in enumerate(x)}
    columns |= {f"c{k}": "level " + pl.Series(code).cast(pl.String) for k, code in enumerate(codes)}
    size = 0.5 * x[0] + 0.3 * x[1] * x[2] + 0.2 * codes[1] * (x[3] > 0)
    return pl.DataFrame(columns), (rng.random(rows) < 0.6) * rng.lognormal(size, 0.5)


def microseconds(*calls: Callable[[], Any]) -> np.ndarray:
    """The calls take turns, so that a slow spell of the machine falls on them all."""
    seconds = [[timeit.timeit(call, number=20) for call in calls] for _ in range(40)]
    return 1e6 * np.min(seconds, axis=0) / 20


def interval(model: Regressor, row: Any) -> np.ndarray:
    return model.predict_distribution(row).quantile([0.1, 0.9])


def one_row(threads: int) -> None:
    X, y = customers(20_000)
    frame = X.cast({pl.String: pl.Categorical}).to_pandas()
    array = Regressor("mse").fit(X, y).features_.transform(Table(X)).astype(float, order="C")
    title = (
        "Microseconds for one row of 30 columns. In brackets, over one call of `Booster.predict` "
        "with the model's largest booster, on the row in the same container."
    )
    report.header(title, "Head", "NumPy", "pandas", "Polars", "dict", "Two quantiles of a dict")
    for head in ("mse", "ziln", "ordinal", "auto"):
        calls = []
        for table in (array, frame):
            model = Regressor(head, n_jobs=threads).fit(table, y)
            largest = max(boosters_of(model), key=lightgbm.Booster.num_trees)
            bare = lightgbm.Booster(model_str=largest.model_to_string())
            if table is frame:
                levels = (column.levels for column in model.features_.columns)
                bare.pandas_categorical = [list(some) for some in levels if some]
            calls += [partial(each.predict, table[:1]) for each in (model, bare)]
        record = X.row(0, named=True)
        calls += [partial(model.predict, row) for row in (X[:1], record)]
        calls += [] if head == "mse" else [partial(interval, model, record)]
        times = microseconds(*calls)
        cells = [f"{ours:,.0f} ({ours / bare:.2f})" for ours, bare in times[:4].reshape(2, 2)]
        cells += [f"{time:,.0f}" for time in times[4:]] + [""] * (7 - len(times))
        report.row(f"`{head}`", *cells)


def write_long_file(path: Path, block: pl.DataFrame, blocks: int) -> None:
    if path.suffix == ".parquet":
        write_batches([block] * blocks, path)
        return
    if path.suffix == ".jsonl":
        first = later = block.write_ndjson().encode()
    else:
        first, later = (block.write_csv(include_header=top).encode() for top in (True, False))
    if path.suffix == ".gz":  # gzip files may be joined
        first, later = gzip.compress(first, 1), gzip.compress(later, 1)
    with path.open("wb") as stream:
        stream.writelines([first, *[later] * (blocks - 1)])


def streaming(rows: int, threads: int) -> None:
    X, y = customers(BLOCK)
    blocks = max(rows // BLOCK, 1)
    title = f"`lossfit predict` with `ziln` on {blocks * BLOCK:,} rows of 30 columns."
    report.header(title, "Input", "Output", "Peak memory (MiB)", "Rows a second")
    limits = {**os.environ, "OMP_NUM_THREADS": str(threads), "POLARS_MAX_THREADS": str(threads)}
    with tempfile.TemporaryDirectory() as folder:
        Regressor("ziln", n_jobs=threads).fit(X[:20_000], y[:20_000]).save(Path(folder, "model"))
        for name, piped, out in [
            ("rows.csv", False, "out.csv"),
            ("rows.csv.gz", True, "out.parquet"),
            ("rows.jsonl", False, "out.csv"),
            ("rows.parquet", False, "out.parquet"),
        ]:
            write_long_file(path := Path(folder, name), X, blocks)
            predict = ["predict", "model", "-" if piped else name, "--keep", "c5", "--out", out]
            command = [sys.executable, "-c", PEAK, sys.executable, "-m", "lossfit", *predict]
            start = time.perf_counter()
            with path.open("rb") as stream:
                peak = int(subprocess.check_output(command, stdin=stream, cwd=folder, env=limits))
            speed = blocks * BLOCK / (time.perf_counter() - start)
            mebibytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
            shown = f"{name} on standard input" if piped else name
            report.row(shown, out, f"{mebibytes:,.0f}", f"{speed:,.0f}")
            path.unlink()


if __name__ == "__main__":
    main()
