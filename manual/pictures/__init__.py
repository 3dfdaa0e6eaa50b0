"""The manual's pictures, drawn from seeded, simulated labels."""

from pathlib import Path

import matplotlib
import numpy as np

from manual.pictures import families, headline, misleading, style

PICTURES = {
    draw.__name__.replace("_", "-"): draw
    for draw in (headline.readme, *misleading.PICTURES, *families.PICTURES)
}


def draw(name: str, folder: Path) -> None:
    with matplotlib.rc_context(style.SETTINGS):
        style.save(PICTURES[name](np.random.default_rng(0)), folder / f"{name}.png")
