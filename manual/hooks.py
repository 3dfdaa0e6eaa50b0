"""MkDocs hooks: formulas, links to the examples, and the lists of commands and heads."""

import inspect
import re
from pathlib import Path

import typer.main
from latex2mathml.converter import convert
from mkdocs.structure.files import File

from lossfit.cli import app
from lossfit.heads import registry

ROOT = Path(__file__).parent.parent
FORMULA = re.compile(r"^```math\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMANDS = re.compile(r"<!-- commands:.*-->")
HEADS = re.compile(r"<!-- heads:.*-->")
SPACED_LOG = '<mo lspace="0.15em" rspace="0.15em">log</mo>'


def on_files(files, config):
    for path in (ROOT / "examples").glob("*.*"):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    # Pages are written for GitHub, which draws math blocks and has examples/ beside docs/.
    markdown = markdown.replace("](../examples/", "](examples/")
    markdown = FORMULA.sub(_mathml, markdown)
    return HEADS.sub(_heads, COMMANDS.sub(_commands, markdown))


def _mathml(block):
    """Browsers draw MathML with no script."""
    mathml = convert(block[1], display="block").replace("<mi>log</mi>", SPACED_LOG)
    return f'<div class="formula">{mathml}</div>'


def _heads(_):
    """A head's signature is made when it is imported, so mkdocstrings cannot read it."""
    entries = []
    for head in registry.defaults():
        kind = type(head)
        options = ", ".join(f"{name}={getattr(head, name)!r}" for name in head.options())
        call = f"`lossfit.heads.{kind.__name__}({options})`"
        entries += [f"### `{head.name}`", call, inspect.getdoc(kind)]
    return "\n\n".join(entries)


def _commands(_):
    lines = []
    for name, command in typer.main.get_command(app).commands.items():
        lines += [f"## `lossfit {name}`", "", command.help, ""]
        lines += ["| Argument | Default | Meaning |", "| --- | --- | --- |"]
        lines += [*map(_row, command.params), ""]
    return "\n".join(lines)


def _row(parameter):
    if parameter.param_type_name == "argument":
        usage = parameter.metavar or parameter.name.upper()
    elif parameter.is_flag:
        usage = " / ".join(parameter.opts + parameter.secondary_opts)
    else:
        usage = f"{parameter.opts[0]} {parameter.metavar or parameter.type.name.upper()}"
    has_default = parameter.default is not None and parameter.default is not False
    default = "required" if parameter.required else f"`{parameter.default}`" * has_default
    return f"| `{usage}` | {default} | {parameter.help} |"
