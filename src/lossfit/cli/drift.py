"""`lossfit drift`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lossfit.cli import options


def drift(
    model: Annotated[Path, Argument(help="A file from lossfit fit.")],
    file: Annotated[Path, Argument(help="New rows with their labels; - for standard input.")],
    target: Annotated[
        str | None, options.column("Labels, if not where they were in fitting.")
    ] = None,
    weight: options.Weight = None,
    censored: options.Censored = None,
    exposure: options.Exposure = None,
    rate: Annotated[float, Option(metavar="P", help="The most chance of a false alarm.")] = 0.01,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Check a model on new labels. The exit status is 1 if a refit is due."""
    from lossfit import load
    from lossfit.cli import inputs
    from lossfit.tables import read_table

    fitted, table = load(model), read_table(file)
    if not (target := target or fitted.target_name_):
        raise ValueError("The model does not know its target's name: give --target.")
    y = inputs.read_labels(table, table.find(target), ordered=fitted.heads_[0].order is not None)
    used = y.is_not_null()
    others = [table.find(name) for name in (target, weight, censored) if name]
    X, keywords = inputs.model_inputs(table, fitted, exposure, used, others)
    if censored or "censored" in fitted.context_columns_:
        if not (censored := censored or fitted.context_columns_["censored"]):
            raise ValueError("The model was fitted on censored labels: give --censored.")
        keywords["censored"] = inputs.read_censored(table, table.find(censored), used)
    if weight is not None:
        keywords["sample_weight"] = table.column(weight, "number")
    inputs.labelled(table, y.name, y)
    keywords = {name: column.filter(used) for name, column in keywords.items()}
    found = fitted.drift(X.filter(used), y.filter(used), rate=rate, **keywords)
    if as_json:
        summary = {"refit_due": found.refit_due, "rows": found.rows, "rate": found.rate}
        print(json.dumps({**summary, "checks": [c._asdict() for c in found.checks]}, indent=2))
    else:
        print(found)
    raise Exit(int(found.refit_due))
