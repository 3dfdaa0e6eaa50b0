"""`lossfit export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lossfit.cli import options, terminal


def export(
    model: Annotated[Path, Argument(help="A file from lossfit fit.")],
    out: Annotated[Path, Option(metavar="FILE", help="The ONNX file to write.")],
    quantiles: Annotated[
        list[str] | None, Option(metavar="0.05,0.95", help="Add an output for each quantile.")
    ] = None,
) -> None:
    """Write a model as one ONNX graph, from its raw columns to its predictions."""
    from lossfit import load
    from lossfit.cli.inputs import comma_list, refuse_overwriting
    from lossfit.export import write

    refuse_overwriting(out, model)
    levels = [options.number("--quantiles", text) for text in comma_list(quantiles)]
    fitted = load(model)
    ends = write(out, fitted.model_, fitted.features_, fitted.context_columns_, levels)
    terminal.note(f"Wrote {out}.")
    for side, names in ends.items():
        terminal.note(f"{side.capitalize()}: {', '.join(names)}")
