"""Options that `fit` and `compare` share."""

from typing import Annotated

from typer import Option


def column(help: str) -> object:
    return Option(metavar="COL", help=help)


Target = Annotated[str, column("The column to predict.")]
Weight = Annotated[str | None, column("Row weights. Not a feature.")]
Ignore = Annotated[list[str] | None, column("Columns to leave out. Repeatable.")]
AnglePeriod = Annotated[
    float | None, Option(metavar="N", help="The target is an angle: 360 for degrees.")
]
Order = Annotated[
    list[str] | None, Option(metavar="A,B,C", help="The target's categories, lowest first.")
]
