"""Dask collections as partitions on workers, and a bounded sample of their rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from distributed import Client, Future

from lossfit.cluster import Inputs, is_dask
from lossfit.heads import labels

SAMPLE_ROWS, SAMPLE_CELLS, FEWEST_SAMPLE_ROWS = 400_000, 20_000_000, 20_000


class Partition(NamedTuple):
    number: int
    inputs: Future
    rows: int
    sampled: np.ndarray  # the places of its rows that are in the sample


def spread(client: Client, inputs: Inputs, seed: int) -> dict[str, list[Partition]]:
    """Each worker's partitions. Rows of weight 0 are gone, and so are empty partitions."""
    futures = client.compute(_delayed(inputs))
    rows = np.array(client.gather(client.map(_count, futures)))
    if not rows.sum():
        raise ValueError("Found 0 sample(s): there are no rows to fit.")
    width = len(inputs.X.columns) if hasattr(inputs.X, "columns") else inputs.X.shape[1]
    most = np.clip(SAMPLE_CELLS // max(width, 1), FEWEST_SAMPLE_ROWS, SAMPLE_ROWS)
    rng = np.random.default_rng(seed)
    counts = rows if rows.sum() <= most else rng.binomial(rows, most / rows.sum())
    homes, loads = client.who_has(futures), dict.fromkeys(sorted(client.nthreads()), 0)
    found: dict[str, list[Partition]] = {}
    for number in map(int, np.flatnonzero(rows)):
        # A partition stays where it is until that worker has its share.
        near = [
            w for w in homes[futures[number].key] if loads.get(w, np.inf) < rows.sum() / len(loads)
        ]
        worker = min(near or loads, key=loads.__getitem__)
        loads[worker] += rows[number]
        sampled = np.sort(rng.choice(rows[number], counts[number], replace=False))
        partition = Partition(number, futures[number], int(rows[number]), sampled)
        found.setdefault(worker, []).append(partition)
    return found


def sample(client: Client, shares: list[list[Partition]]) -> tuple[Inputs, list[np.ndarray]]:
    """The sample in the table's order, wherever it lay, and where each worker's rows are in it."""
    ordered = sorted((p for share in shares for p in share), key=lambda p: p.number)
    parts = client.gather([client.submit(taken, p.inputs, p.sampled) for p in ordered])
    numbers = np.repeat([p.number for p in ordered], [len(p.sampled) for p in ordered])
    places = [np.flatnonzero(np.isin(numbers, [p.number for p in share])) for share in shares]
    return joined(parts), places


def taken(inputs: Inputs, rows: np.ndarray) -> Inputs:
    return _each([inputs], lambda values: getattr(values[0], "iloc", values[0])[rows])


def joined(parts: Sequence[Inputs]) -> Inputs:
    return _each(parts, lambda x: pd.concat(x) if hasattr(x[0], "iloc") else np.concatenate(x))


def _each(parts: Sequence[Inputs], function: Callable[[list[Any]], Any]) -> Inputs:
    """Apply a function to each input that has rows, across the parts."""

    def one(values: list[Any]) -> Any:
        return function(values) if np.ndim(values[0]) else values[0]

    columns = (one([part[k] for part in parts]) for k in range(len(Inputs._fields) - 1))
    context = {name: one([part.context[name] for part in parts]) for name in parts[0].context}
    return Inputs(*columns, context)  # type: ignore[call-arg]


def _delayed(inputs: Inputs) -> list[Any]:
    named = {**inputs._asdict(), **inputs.context}
    del named["context"]
    lazy = {name: values for name, values in named.items() if is_dask(values)}
    for name, values in named.items():
        if name not in lazy and (name == "y" or np.ndim(values)):
            raise TypeError(f"X is a Dask collection, so {name} must be one with its partitions.")
    whole = [
        x.rechunk({1: -1}) if hasattr(x, "chunks") and x.ndim == 2 else x for x in lazy.values()
    ]
    # Optimising would merge the partitions of a narrow column, but not those of the whole frame.
    pieces = [x.to_delayed(optimize_graph=False) for x in whole]
    pieces = [own.ravel() if isinstance(own, np.ndarray) else own for own in pieces]
    for name, own in zip(lazy, pieces, strict=True):
        if len(own) != len(pieces[0]):
            raise ValueError(f"X has {len(pieces[0])} partitions, but {name} has {len(own)}.")
    fixed = {name: values for name, values in named.items() if name not in lazy}
    return [
        dask.delayed(_weighted)(
            number, list(inputs.context), **fixed, **dict(zip(lazy, own, strict=True))
        )
        for number, own in enumerate(zip(*pieces, strict=True))
    ]


def _weighted(number: int, entries: list[str], **named: Any) -> Inputs:
    for name, values in named.items():
        if np.ndim(values) and len(values) != len(named["X"]):
            raise ValueError(
                f"In partition {number}, X has {len(named['X']):,} rows, but {name} has "
                f"{len(values):,}. Take them from one frame."
            )
    context = {name: named.pop(name) for name in entries}
    inputs = Inputs(**named, context=context)
    if inputs.sample_weight is None:
        return inputs
    return taken(inputs, np.flatnonzero(labels.as_numbers(inputs.sample_weight, "sample_weight")))


def _count(inputs: Inputs) -> int:
    return len(inputs.y)
