"""`lossfit compare`."""

import json
import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lossfit.cli import options, terminal


def compare(
    file: Annotated[Path, Argument(help="A table, or - for standard input.")],
    target: options.Target,
    metric: Annotated[
        str,
        Option(
            metavar="NAME", help="What ranks the heads: crps, rmse, mae, deviance, gini, xauc..."
        ),
    ] = "crps",
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    save: Annotated[
        Path | None, Option(metavar="MODEL", help="Save the recommended head, fitted to all rows.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    heads: Annotated[
        list[str] | None, Option(metavar="A,B", help="Try only these heads, and the baselines.")
    ] = None,
    engine: Annotated[str, Option(metavar="NAME", help="What fits the heads.")] = "lightgbm",
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    time: Annotated[str | None, options.column("Score on the latest rows.")] = None,
    group: Annotated[str | None, options.column("Score on whole groups. Not a feature.")] = None,
    angle_period: options.AnglePeriod = None,
    order: options.Order = None,
    censored: options.Censored = None,
    exposure: options.Exposure = None,
    duration: options.Duration = None,
) -> None:
    """Find the loss that fits a target, and what squared error costs."""
    from lossfit.cli import inputs

    for output in (report, save):
        inputs.refuse_overwriting(output, file)
    if report and save and report.resolve() == save.resolve():
        raise ValueError(f"--report and --save both name {report}. Give each its own file.")
    levels = inputs.comma_list(order)
    data = inputs.read_training(
        file, target, bool(levels), weight, ignore, time, group, censored, exposure, duration
    )
    with terminal.progress_bar() as show:
        from lossfit import comparison
        from lossfit.report.comparison import TEXT_WIDTH, to_text

        result = comparison.compare(
            data.X,
            data.y,
            **data.keywords,
            duration=data.duration,
            metric=metric,
            heads=inputs.comma_list(heads) or None,
            period=angle_period,
            order=levels or None,
            engine=engine,
            progress=lambda what, done, total: show(what, done, total, f"of {total} heads"),
        )
    # The scores come out first, so that a file which cannot be written does not cost them.
    if as_json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False), flush=True)
    else:
        text = terminal.plain(to_text(result, min(shutil.get_terminal_size().columns, TEXT_WIDTH)))
        terminal.allow_any_letter()
        print(text, end="\n\n", flush=True)
    if report is not None:
        with terminal.progress_bar() as show:
            show("Drawing the report", 0, None, "of 1 file")
            result.to_html(report)
        terminal.note(f"Wrote {report}")
    if save is not None:
        with terminal.progress_bar() as show:
            result.refit(show).save(save)
        terminal.note(f"Saved {save}")
