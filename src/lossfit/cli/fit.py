"""`lossfit fit`."""

from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lossfit.cli import options, terminal

if TYPE_CHECKING:
    from lossfit import Regressor


def fit(
    # As text, since a path would lose a slash of s3://.
    file: Annotated[str, Argument(help="A table, such as a CSV file; - for standard input.")],
    target: options.Target,
    save: Annotated[Path, Option(metavar="MODEL", help="Where to write the model.")],
    head: Annotated[
        str, Option(metavar="NAME", help="auto, or a head such as ziln, ordinal, buckets or mse.")
    ] = "auto",
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An option of the head. Repeatable.")
    ] = None,
    engine: Annotated[
        str, Option(metavar="NAME", help="lightgbm, xgboost, or mlp for a neural network.")
    ] = "lightgbm",
    metric: Annotated[
        str, Option(metavar="NAME", help="What auto optimises: crps, mse, deviance or gini.")
    ] = "crps",
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    time: Annotated[str | None, options.column("Validate on the latest rows.")] = None,
    group: Annotated[str | None, options.column("Validate on whole groups. Not a feature.")] = None,
    angle_period: options.AnglePeriod = None,
    order: options.Order = None,
    censored: options.Censored = None,
    exposure: options.Exposure = None,
    duration: options.Duration = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster, from Parquet.")
    ] = None,
) -> None:
    """Fit a model to a table, and save it."""
    from lossfit.cli import inputs

    inputs.refuse_overwriting(save, Path(file))
    levels = inputs.comma_list(order)
    # Before the file is read, so that a mistake in the options shows at once.
    chosen = inputs.chosen_head(head, option, angle_period, levels, duration)
    with ExitStack() as stack:
        if scheduler is None:
            columns = weight, ignore, time, group, censored, exposure, duration
            data = inputs.read_training(Path(file), target, bool(levels), *columns)
        else:
            from lossfit.cli import parts

            stack.enter_context(parts.connect(scheduler))
            roles = {"target": target, "sample_weight": weight, "time": time, "groups": group}
            roles |= {"censored": censored, "exposure": exposure, "duration": duration}
            data = parts.read_training(file, bool(levels), ignore, roles)
        if data.duration != duration:  # the header spells it otherwise
            chosen = inputs.chosen_head(head, option, angle_period, levels, data.duration)
        rows, show = len(data.y), stack.enter_context(terminal.progress_bar())
        from lossfit import Regressor

        start = perf_counter()
        model = Regressor(chosen, engine, metric=metric)
        model.fit(data.X, data.y, **data.keywords, progress=show)
    model.save(save)
    _describe(model, rows, perf_counter() - start)
    terminal.note(f"Saved {save}")


def _describe(model: Regressor, rows: int, seconds: float) -> None:
    shares: dict[str, float] = {}
    for member, share in zip(model.heads_, model.weights_, strict=True):
        shares[member.name] = shares.get(member.name, 0) + share
    blend = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    names = [column.name for column in model.features_.columns]
    ranked = sorted(zip(-model.feature_importances_, names, strict=True))[:5]
    strongest = ", ".join(f"{name} {-share:.0%}" for share, name in ranked if share)
    terminal.note(f"Fitted {rows:,} rows by {len(names):,} columns in {seconds:.1f} s.")
    terminal.note(f"Heads: {blend}")
    terminal.note(f"Strongest columns: {strongest or 'none; every row gets the same prediction'}")
