"""Text that a terminal can show, and notes and progress bars on standard error."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def plain(text: str) -> str:
    """A user's text, with any control characters spelt out so that the terminal ignores them."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def allow_any_letter() -> None:
    """Standard output's encoding may lack the letters of a column's name."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


@contextmanager
def progress_bar() -> Iterator[Callable[..., None]]:
    """Yields `show(description, done, total=None, unit="rounds")`. Silent unless on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    if not (console := Console(stderr=True)).is_terminal:
        yield lambda *_: None
        return
    columns = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,} {task.fields[unit]}"),
        TimeElapsedColumn(),
    ]
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Preparing", total=None, unit="rounds")

        def show(what: str, done: int, total: int | None = None, unit: str = "rounds") -> None:
            bar.update(task, description=what, completed=done, total=total, unit=unit)

        yield show
