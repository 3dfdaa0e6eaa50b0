"""`lossfit fit`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Argument, Option

from lossfit.cli import options, terminal


def fit(
    file: Annotated[Path, Argument(help="A table, such as a CSV file; - for standard input.")],
    target: options.Target,
    save: Annotated[Path, Option(metavar="MODEL", help="Where to write the model.")],
    head: Annotated[
        str, Option(metavar="NAME", help="auto, or a head such as ziln, ordinal, buckets or mse.")
    ] = "auto",
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An option of the head. Repeatable.")
    ] = None,
    engine: Annotated[
        str, Option(metavar="NAME", help="lightgbm, or mlp for a neural network.")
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
) -> None:
    """Fit a model to a table, and save it."""
    from lossfit.cli import inputs

    inputs.refuse_overwriting(save, file)
    levels = inputs.comma_list(order)
    # Before the file is read, so that a mistake in the options shows at once.
    chosen = inputs.chosen_head(head, option, angle_period, levels, duration)
    data = inputs.read_training(
        file, target, bool(levels), weight, ignore, time, group, censored, exposure, duration
    )
    if data.duration != duration:  # the header spells it otherwise
        chosen = inputs.chosen_head(head, option, angle_period, levels, data.duration)
    with terminal.progress_bar() as show:
        from lossfit import Regressor

        start = perf_counter()
        model = Regressor(chosen, engine, metric=metric)
        model.fit(data.X, data.y, **data.keywords, progress=show)
    model.save(save)

    shares: dict[str, float] = {}
    for member, share in zip(model.heads_, model.weights_, strict=True):
        shares[member.name] = shares.get(member.name, 0) + share
    blend = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    names = [column.name for column in model.features_.columns]
    ranked = sorted(zip(-model.feature_importances_, names, strict=True))[:5]
    strongest = ", ".join(f"{name} {-share:.0%}" for share, name in ranked if share)
    seconds = perf_counter() - start
    terminal.note(f"Fitted {data.X.height:,} rows by {len(names):,} columns in {seconds:.1f} s.")
    terminal.note(f"Heads: {blend}")
    terminal.note(f"Strongest columns: {strongest or 'none; every row gets the same prediction'}")
    terminal.note(f"Saved {save}")
