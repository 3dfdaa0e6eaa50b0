"""Self-contained HTML pages: no scripts, and nothing to fetch."""

import os
from typing import Any

import jinja2

from lossfit import __version__
from lossfit.atomic import atomic_write
from lossfit.report import cells

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lossfit.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=__version__, cells=cells, **values)


def write(path: str | os.PathLike[str], page: str) -> None:
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="replace"))
