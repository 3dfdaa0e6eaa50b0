"""Redraw docs/images: `python -m manual.pictures [NAME ...]`."""

import sys
from pathlib import Path

from manual.pictures import PICTURES, draw

for name in sys.argv[1:] or PICTURES:
    draw(name, Path(__file__).parents[2] / "docs" / "images")
