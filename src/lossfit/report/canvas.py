"""What all plots share: axes, colours, and labels that stay text."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

ACTUAL = "#b8c0cc"
INK = "#1c2430"
_COLOURS = ("#2563eb", "#d9640a", "#0f8a6a", "#9340bf", "#c22f55", "#6b7280")
LONGEST_LABEL = 28


def axes(ax: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours() -> Iterator[str]:
    return itertools.cycle(_COLOURS)


def label(text: object) -> str:
    """A user's text, cut to fit. Matplotlib reads `$x$` as a formula, and SVG refuses controls."""
    shown = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", str(text))
    if len(shown) > LONGEST_LABEL:
        shown = shown[: LONGEST_LABEL - 1] + "…"
    return shown.replace("$", r"\$")


def legend(ax: Any, handles: dict[str, Any], **placement: Any) -> None:
    """Named explicitly, since Matplotlib hides artists whose labels start with an underscore."""
    shown = ax.legend(handles.values(), ["."] * len(handles), frameon=False, **placement)
    for text, name in zip(shown.get_texts(), handles, strict=True):
        text.set_text(name)


def percent(axis: Any) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
