"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import os
import sys
import warnings

import typer

from lossfit import __version__
from lossfit.cli import compare, demo, drift, evaluate, export, fit, predict, terminal

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    compare.compare,
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    drift.drift,
    export.export,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _about(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Regression for targets that squared error gets wrong. Start with: lossfit demo"""
    if version:
        print(f"lossfit {__version__}")
        raise typer.Exit


def main() -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: terminal.note(f"Warning: {message}")
        try:
            app()
        except BrokenPipeError:  # as in `lossfit predict ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (ValueError, TypeError, OSError) as error:
            terminal.note(f"Error: {_described(error)}")
            sys.exit(2)


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)
