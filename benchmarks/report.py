"""What the benchmarks share: options, timing and Markdown tables."""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tables import LEVELS, Table
from lossfit import Regressor

REPEAT_FOR = 1.5  # seconds; quick runs are repeated, and the fastest counts


def options(description: str | None) -> argparse.ArgumentParser:
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="a folder of Parquet tables with a manifest.json")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    return parser


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    seconds: list[float] = []
    while sum(seconds) < REPEAT_FOR and len(seconds) < 5:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def fitted(head: Any, train: Table, threads: int, **settings: Any) -> Regressor:
    order = np.arange(len(train.y)) if train.by_time else None
    model = Regressor(head, n_jobs=threads, **settings)
    return model.fit(train.X, train.y, sample_weight=train.weight, time=order)


def our_quantiles(head: Any, train: Table, X: Any, threads: int) -> np.ndarray:
    return fitted(head, train, threads).predict_distribution(X).quantile(LEVELS)


def header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ratios(title: str, columns: dict[str, str], rows: dict[str, Sequence[float]]) -> None:
    """A table with a last row of geometric means. `columns` maps titles to number formats."""
    header(title, "Table", *columns)
    means = np.exp(np.nanmean(np.log(list(rows.values())), axis=0))
    for name, values in {**rows, "**Geometric mean**": means}.items():
        pairs = zip(values, columns.values(), strict=True)
        row(name, *("" if np.isnan(value) else format(value, style) for value, style in pairs))
