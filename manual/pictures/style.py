"""The look that all pictures share. Labels are grey, a head is blue, and its rival orange."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

from lossfit.report.canvas import INK

GREY, BLUE, ORANGE, GREEN, PALE = "#c5ccd6", "#2563eb", "#d9640a", "#0f8a6a", "#dbe6fc"
SETTINGS = {
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.handlelength": 1.3,
    "legend.labelspacing": 0.3,
    "legend.borderaxespad": 0.1,
    "figure.constrained_layout.wspace": 0.07,
    "lines.linewidth": 1.8,
    **dict.fromkeys(
        ["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], INK
    ),
}
GAP = 1e-9  # keeps an atom at the end of a range out of the bins


def panels(*titles, size=(7.4, 2.6), **sharing):
    figure = Figure(size, dpi=180, layout="constrained")
    axes = figure.subplots(1, len(titles), **sharing)
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title)
    return figure, axes


def constant_fit(head, y):
    """The distribution that zero raw outputs stand for."""
    fitted = head.fitted(y)
    return fitted.distribution(np.zeros(fitted.n_outputs))


def constant_estimate(head, y):
    fitted = head.fitted(y)
    return float(fitted.predict(np.zeros(fitted.n_outputs)))


def bins(low, high, count=48):
    return np.linspace(low + GAP, high - GAP, count + 1)


def histogram(ax, y, edges, xlabel, headroom=1.5):
    shares = np.histogram(y, edges)[0] / len(y)
    ax.stairs(shares, edges, fill=True, color=GREY, linewidth=0)
    ax.set(xlabel=xlabel, ylim=(0, headroom * shares.max()), yticks=[])
    ax.spines["left"].set_visible(False)


def curve(ax, distribution, edges, label=None, colour=BLUE):
    """The chance of each bin, to be read against `histogram`."""
    middles = (edges[:-1] + edges[1:]) / 2
    chances = np.diff(distribution.cdf(edges))
    chances += chances < -0.5  # on a circle, the cdf falls from 1 to 0 somewhere
    ax.plot(middles, chances, color=colour, label=label)


def atom(ax, at, chance, what, side="left", height=0.9):
    """A value with a chance of its own, which is not to the scale of the bins."""
    place = ax.get_xaxis_transform()
    ax.plot([at, at], [0, height], "-o", color=BLUE, markevery=[1], markersize=5, transform=place)
    text = f"  {chance:.0%} {what}  "
    ax.text(at, height, text, color=BLUE, ha=side, va="center", transform=place)


def mark(ax, at, label=None, colour=ORANGE, height=0.68):
    ax.axvline(at, ymax=height, color=colour, linestyle=(0, (3, 1.2)), label=label)


def dots(ax, x, y, count=500):
    ax.plot(x[:count], y[:count], ".", color="#555b64", markersize=3, markeredgewidth=0, zorder=1)


def save(figure, path):
    """As a PNG whose few colours are the inks and their tints."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    inks = np.array([to_rgb(ink) for ink in (INK, BLUE, ORANGE, GREEN)])
    tints = [1 - strength * (1 - inks) for strength in (1, 0.75, 0.5, 0.25)]
    greys = 1 - np.outer([0.87, 0.62, 0.37, 0.12], 1 - inks[0])  # for the edges of letters
    colours = np.vstack([*tints, greys, *map(to_rgb, (GREY, PALE, "white"))])
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.round(255 * colours).astype(np.uint8).tobytes())
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(palette=palette, dither=Image.Dither.NONE).save(path, optimize=True)
