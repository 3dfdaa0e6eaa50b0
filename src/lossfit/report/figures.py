"""Plots as images that an HTML page carries within itself."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib import style
from matplotlib.figure import Figure

# Small enough to read unshrunk on a phone. Fixed margins take half the time of a fitted layout.
SIZE = (4.0, 2.7)
MARGINS = {"left": 0.165, "right": 0.96, "bottom": 0.17, "top": 0.96}
_STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "legend.fontsize": 8.5,
    "axes.edgecolor": "#8892a0",
    "axes.labelcolor": "#3d4757",
    "axes.formatter.limits": (-5, 6),
    "xtick.color": "#566070",
    "ytick.color": "#566070",
    "svg.fonttype": "none",  # the browser has the glyphs of every script
    "svg.hashsalt": "lossfit",
}


class Picture(NamedTuple):
    title: str
    caption: str
    source: str


def picture(title: str, caption: str, draw: Callable[[Any], Any], fitted: bool = False) -> Picture:
    """`draw` takes the axes. `fitted` makes room for long labels, and for a legend outside."""
    with style.context("default"), matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(SIZE, layout="constrained" if fitted else None)
        draw(figure.subplots(gridspec_kw=None if fitted else MARGINS))
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    encoded = base64.b64encode(svg.getvalue()).decode()
    return Picture(title, caption, f"data:image/svg+xml;base64,{encoded}")
