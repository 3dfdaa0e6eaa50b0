"""`lossfit demo`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Option

from lossfit.cli import terminal

ROWS, TRAINING_ROWS = 30_000, 20_000
HEADS = ("mse", "ziln", "zi_gamma", "ordinal", "auto")


def demo(
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the table, to try lossfit fit on.")
    ] = None,
) -> None:
    """Fit squared error beside better heads, on a made-up table of customers."""
    import numpy as np
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from lossfit import Regressor, distributions, metrics
    from lossfit.cli.customers import customers
    from lossfit.tables import write_table

    table = customers(ROWS)
    if out is not None:
        write_table(table, out)
    X, y = table.drop("spend"), table["spend"].to_numpy()
    known, new, actual = X[:TRAINING_ROWS], X[TRAINING_ROWS:], y[TRAINING_ROWS:]
    whales = np.sort(y)[-ROWS // 100 :].sum() / y.sum()
    console = Console(highlight=False)
    console.print(
        f"{ROWS:,} made-up customers. Next year {np.mean(y == 0):.0%} spend nothing, and the top "
        f"1% spend {whales:.0%} of the total. Scores are on {len(actual):,} that no model saw."
    )

    scores = Table("head", box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("CRPS", "gain", "Gini", "RMSE", "total", "P(zero)", "P(<0)", "time"):
        scores.add_column(title, justify="right")
    baseline = None
    with terminal.progress_bar() as show:
        for head in HEADS:
            start = perf_counter()
            model = Regressor(head).fit(known, y[:TRAINING_ROWS], progress=show)
            seconds, mean = perf_counter() - start, model.predict(new)
            if model.heads_[0].has_distribution:
                spend = model.predict_distribution(new)
            else:
                spend = distributions.Normal(mean, np.std(y[:TRAINING_ROWS] - model.predict(known)))
            crps = spend.crps(actual).mean()
            baseline = baseline or crps
            scores.add_row(
                head,
                f"{crps:.2f}",
                f"{1 - crps / baseline:.0%}",
                f"{metrics.normalized_gini(actual, mean):.3f}",
                f"{metrics.rmse(actual, mean):.1f}",
                f"{metrics.total_ratio(actual, mean):.2f}",
                f"{spend.prob_zero().mean():.0%}",
                f"{spend.cdf(-0.01).mean():.0%}",
                f"{seconds:.1f} s",
            )
    console.print(scores)
    console.print(
        "CRPS is the whole distribution's error in dollars (mse gets the bell curve that it "
        "assumes), and gain is its fall. Gini, RMSE and the predicted over the actual total judge "
        "the mean alone.\n"
    )
    one = spend[int(np.argsort(mean)[int(0.99 * len(mean))])]
    console.print(
        f"One promising customer, by {HEADS[-1]}: mean ${one.mean():,.0f}, median "
        f"${one.median():,.0f}, chance of nothing {one.prob_zero():.0%}, "
        f"chance of over $1,000 {one.sf(1000):.0%}.\n\nNext, on your own table:\n"
        "  lossfit fit customers.csv --target spend --save spend.lossfit\n"
        "  lossfit predict spend.lossfit new.csv --quantiles 0.05,0.95"
    )
