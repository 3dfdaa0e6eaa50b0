"""From Parquet parts and the command line's options to lazy columns that Dask workers read."""

from typing import Any

import polars as pl

from lossfit import extras
from lossfit.cli.inputs import Training, comma_list
from lossfit.cli.terminal import note
from lossfit.tables import Table
from lossfit.tables.batch import Batch, Notes

with extras.needed("dask", by="--scheduler", also=("distributed", "pandas", "pyarrow")):
    import distributed
    import pandas  # noqa: F401  # without these two, Dask raises an error of its own
    import pyarrow  # noqa: F401
    from dask import dataframe as dd

CONNECT_SECONDS = 10


def connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS)
    except OSError:
        raise ValueError(
            f"No Dask scheduler answers at {address}. Start one with: dask scheduler"
        ) from None


def read_training(
    path: str, ordered: bool, ignore: list[str] | None, roles: dict[str, str | None]
) -> Training:
    """`roles` names the columns of the target, the duration and the keywords of `fit`."""
    try:
        frame = dd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise ValueError(f"--scheduler reads Parquet, but cannot read {path}: {error}") from None
    if not len(frame.columns):
        raise ValueError(f"No Parquet files match {path}.")
    frame = frame.rename(columns={name: name.strip() for name in frame.columns})
    header = Table([Batch(path, pl.DataFrame(schema=list(frame.columns)), pl.Series())], Notes())
    named = {role: header.find(name) for role, name in roles.items() if name is not None}
    target, duration = named.pop("target"), named.pop("duration", None)
    if clash := [role for role, name in named.items() if name == target]:
        raise ValueError(f"{target!r} is the target, and cannot also be the {clash[0]}.")

    labelled = frame[target].notnull()
    if dropped := int((~labelled).sum().compute()):
        note(f"Dropped {dropped:,} rows, which have no {target!r}.")
        frame = frame[labelled]
    y = frame[target].astype(str).str.removesuffix(".0") if ordered else frame[target]
    keywords: dict[str, Any] = {
        role: name if role in ("censored", "exposure") else frame[name]
        for role, name in named.items()
    }
    unused = [target, named.get("sample_weight"), named.get("groups"), *comma_list(ignore, header)]
    left_out = {header.find(name) for name in unused if name}
    left_out -= {named.get("censored"), named.get("exposure")}
    return Training(frame.drop(columns=sorted(left_out)), y, keywords, duration)
