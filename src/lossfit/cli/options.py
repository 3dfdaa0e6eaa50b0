"""Options that several commands share."""

import math
from typing import Annotated

from typer import Option


def column(help: str) -> object:
    return Option(metavar="COL", help=help)


Target = Annotated[str, column("The column to predict.")]
Weight = Annotated[str | None, column("Row weights. Not a feature.")]
Ignore = Annotated[list[str] | None, column("Columns to leave out. Repeatable.")]
Censored = Annotated[
    str | None, column("True where the target is only a lower bound. Not a feature.")
]
Exposure = Annotated[
    str | None, column("How long each row was at risk; the mean grows with it. Not a feature.")
]
Duration = Annotated[str | None, column("Each video's length, for the watch_time head.")]
AnglePeriod = Annotated[
    float | None, Option(metavar="N", help="The target is an angle: 360 for degrees.")
]
Order = Annotated[
    list[str] | None, Option(metavar="A,B,C", help="The target's categories, lowest first.")
]


def number(flag: str, text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{flag} takes numbers with commas between them; got {text!r}.")
