"""`lossfit predict`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lossfit.cli import options, terminal

if TYPE_CHECKING:
    from lossfit import Regressor
    from lossfit.tables import Table

BATCH = 100_000
WATCH_COLUMNS = ("prob_skip", "prob_complete", "rank_score")


def predict(
    model: Annotated[Path, Argument(help="A file from lossfit fit.")],
    file: Annotated[Path, Argument(help="A table with the model's columns; - for standard input.")],
    statistic: Annotated[
        str | None, Option(metavar="NAME", help="mean (the default), median or mode.")
    ] = None,
    quantiles: Annotated[
        list[str] | None, Option(metavar="0.05,0.95", help="Add a column for each quantile.")
    ] = None,
    prob_above: Annotated[
        list[str] | None, Option(metavar="500", help="Add the chance of more than each value.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy columns to the output. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="CSV or Parquet. By default, standard output.")
    ] = None,
    exposure: Annotated[
        str | None, Option(metavar="COL", help="Exposures, if not in the column used in fitting.")
    ] = None,
) -> None:
    """Predict for each row of a table."""
    import polars as pl

    from lossfit import load
    from lossfit.cli.inputs import comma_list, model_inputs, refuse_overwriting
    from lossfit.tables import read_batches, write_batches

    out = None if out == Path("-") else out
    refuse_overwriting(out, model, file)
    fitted = load(model)
    order = fitted.heads_[0].order
    levels = {f"q{text}": options.number("--quantiles", text) for text in comma_list(quantiles)}
    limits = {f"prob_above_{text}": _limit(text, order) for text in comma_list(prob_above)}
    own_names = {"prediction", *levels, *limits, *_extras(fitted)}

    def results(tables: Iterator[Table], show: Callable[..., None]) -> Iterator[pl.DataFrame]:
        done = 0
        for table in tables:
            names = dict.fromkeys(map(table.find, comma_list(keep, table)))
            if clash := own_names & names.keys():
                raise ValueError(
                    f"Cannot keep {clash.pop()!r}: the output has its own column of that name."
                )
            X, context = model_inputs(table, fitted, exposure)
            for start in range(0, X.height, BATCH):
                show("Predicting", done + start, None, "rows")
                given = {entry: column.slice(start, BATCH) for entry, column in context.items()}
                found = _outputs(fitted, X.slice(start, BATCH), given, statistic, levels, limits)
                kept = [table.verbatim(name).slice(start, BATCH) for name in names]
                # A chance is NaN where a video has no length.
                yield pl.DataFrame([*kept, *pl.DataFrame(found).fill_nan(None)])
            done += X.height
        remarks.extend(table.notes)

    remarks: list[str] = []
    # A bar would be drawn over rows that go to the same terminal.
    quiet = out is None and sys.stdout.isatty()
    with (
        closing(read_batches(file, keep_empty_rows=True)) as tables,
        nullcontext(lambda *_: None) if quiet else terminal.progress_bar() as show,
    ):
        write_batches(results(tables, show), out)
    for remark in remarks:
        terminal.note(remark)


def _outputs(
    model: Regressor,
    X: Any,
    context: dict[str, Any],
    statistic: str | None,
    levels: dict[str, float],
    limits: dict[str, float],
) -> dict[str, Any]:
    from lossfit import heads

    if not (levels or limits or _extras(model)):
        return {"prediction": model.predict(X, statistic, **context)}
    if isinstance(head := model.heads_[0], heads.Quantile) and not (limits or statistic):
        fitted = dict(zip(head.levels, model.predict(X, "quantiles").T, strict=True))
        if not set(levels.values()) <= fitted.keys():
            raise ValueError(f"The model has only the quantiles {', '.join(map(str, fitted))}.")
        return {"prediction": fitted[0.5]} | {name: fitted[at] for name, at in levels.items()}
    distribution = model.predict_distribution(X, **context)
    outputs = {"prediction": model.model_.summary(distribution, statistic)}
    outputs |= {name: getattr(distribution, name)() for name in _extras(model)}
    if levels:
        found = model.model_.labels(distribution.quantile(list(levels.values())))
        outputs |= dict(zip(levels, found.T, strict=True))
    return outputs | {name: distribution.sf(limit) for name, limit in limits.items()}


def _extras(model: Regressor) -> tuple[str, ...]:
    """The columns that a model always adds: each is a method of its distribution."""
    return WATCH_COLUMNS if [head.name for head in model.heads_] == ["watch_time"] else ()


def _limit(text: str, order: Any) -> float:
    if order is None:
        # Commas part the values, so 1,000 would quietly ask about 1 and 0.
        if text.startswith("0") and text[1:2].isdigit():
            raise ValueError("Write --prob-above with no thousands separator, as in 1000.")
        return options.number("--prob-above", text)
    names = [str(level) for level in order]
    if text not in names:
        raise ValueError(f"--prob-above takes one of {', '.join(names)}; got {text!r}.")
    return names.index(text)
