"""A comparison as a page, a notebook cell, or text."""

import os
import textwrap
from typing import TYPE_CHECKING, Any

from lossfit.report import leaderboard

if TYPE_CHECKING:
    from lossfit.comparison import Comparison

TEXT_WIDTH = 100


def to_html(result: Comparison, path: str | os.PathLike[str] | None) -> str | None:
    from lossfit.report import html

    board = leaderboard.of(result)
    page = html.render("comparison.html", result=result, board=board, **_pictures(result))
    if path is None:
        return page
    html.write(path, page)
    return None


def to_notebook(result: Comparison) -> str:
    from lossfit.report import html

    return html.render("notebook.html", result=result, board=leaderboard.of(result))


def to_text(result: Comparison, width: int = TEXT_WIDTH) -> str:
    def wrapped(*paragraphs: str, indent: str = "") -> str:
        options: dict[str, Any] = {"subsequent_indent": indent, "break_on_hyphens": False}
        return "\n".join(textwrap.fill(text, width, **options) for text in paragraphs)

    board = leaderboard.of(result)
    verdicts = {"holds": "holds for", "roughly": "roughly holds for", "fails": "fails for"}
    assumptions = [
        f"{words} {', '.join(heads)}"
        for verdict, words in verdicts.items()
        if (heads := [check.head for check in result.checks if check.verdict == verdict])
    ]
    blocks = [
        wrapped(*result.diagnosis),
        _text_table(board),
        wrapped(f"{result.method} {' '.join(board.footnotes)}"),
        wrapped(f"The assumed shape {'; '.join(assumptions)}.") if assumptions else "",
        wrapped(
            *(f"Note: {note}" for note in result.notes),
            *(f"Failed: {name}: {reason}" for name, reason in result.failures.items()),
            *(f"Warning: {warning}" for warning in result.warnings),
            indent="  ",
        ),
        wrapped(f"Use {result.best_name}. {' '.join(result.verdict)}"),
        textwrap.indent(result.code, "    "),
    ]
    return "\n\n".join(filter(None, blocks))


def _text_table(board: leaderboard.Board) -> str:
    lines = [["head", board.titles[0], "behind", "", *board.titles[1:]]]
    lines += [[r.name + r.mark, r.cells[0], r.behind, r.tag, *r.cells[1:]] for r in board.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(size) if place in (0, 3) else cell.rjust(size)
            for place, (cell, size) in enumerate(zip(line, widths, strict=True))
        )
        for line in lines
    )


def _pictures(result: Comparison) -> dict[str, Any]:
    from lossfit.report import comparison_pictures as pictures

    return {
        "target": pictures.target(result),
        "assumptions": [
            (check, pictures.assumption(result, check.head)) for check in result.checks
        ],
        "ranking": pictures.ranking(result),
        "examples": pictures.examples(result),
        "importance": pictures.importance(result),
    }
