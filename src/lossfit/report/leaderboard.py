"""The leaderboard's cells, alike in the page, the notebook and the terminal."""

import math
from typing import TYPE_CHECKING, NamedTuple

from lossfit.report import cells

if TYPE_CHECKING:
    from lossfit.comparison import Comparison
    from lossfit.comparison.standings import Standing

_POINT = "† No distribution, so its CRPS is its absolute error: judge it by the other scores."
_BELL = "* Scored with the bell curve that it assumes, as wide as its errors."


class Row(NamedTuple):
    name: str
    mark: str  # of a footnote
    cells: list[str]
    behind: str
    tag: str
    whisker: tuple[float, float, float] | None  # low, middle and high, in percent of the scale
    is_recommended: bool


class Board(NamedTuple):
    scores: list[str]
    titles: list[str]
    rows: list[Row]
    zero: float  # its place on the whiskers' scale
    footnotes: list[str]


def of(result: Comparison) -> Board:
    ranked = result.standings
    forms = {
        name: cells.column_format(name, [standing.scores[name] for standing in ranked])
        for name in ranked[0].scores
    }
    gaps = [(s.behind.value, s.behind.margin) for s in ranked if math.isfinite(s.behind.margin)]
    # One head far behind must not squeeze the others' bars to nothing, unless it is mse.
    ends = sorted(gap + margin for gap, margin in gaps) or [0.0]
    reach = [s.behind.value + s.behind.margin for s in ranked if s.name == "mse"]
    high = min(ends[-1], max(4 * ends[len(ends) // 2], *reach, 0)) or 1.0
    low = max(min((gap - margin for gap, margin in gaps), default=0), -high)

    def place(value: float) -> float:
        return round(100 * min(max((value - low) / (high - low), 0), 1), 1)

    rows = []
    for standing in ranked:
        gap, margin, form = standing.behind.value, standing.behind.margin, forms[result.metric]
        has_bar, leads = math.isfinite(margin), standing is ranked[0]
        if 0 < margin < 1 and not float(format(margin, form)):  # "0.000 ± 0.000" says nothing
            form = f".{-math.floor(math.log10(margin))}f" if margin > 1e-6 else ".1e"
        behind = cells.cell(gap, form) + f" ± {cells.cell(margin, form) if has_bar else '?'}"
        whisker = place(gap - margin), place(gap), place(gap + margin)
        rows.append(
            Row(
                name=standing.name,
                mark=_mark(standing),
                cells=[cells.cell(standing.scores[name], form) for name, form in forms.items()],
                behind="" if leads else behind,
                tag="best" if leads else "tied" if standing.is_tied else "",
                whisker=whisker if has_bar and gap <= high else None,
                is_recommended=standing is result.recommended,
            )
        )
    footnotes = ["± is a paired 95% interval, widened for the luck of training."]
    footnotes += [note for note in (_BELL, _POINT) if any(note[0] in row.mark for row in rows)]
    return Board(list(forms), [cells.title(name) for name in forms], rows, place(0), footnotes)


def _mark(standing: Standing) -> str:
    return " †" if standing.is_point else " *" if "mse" in standing.forecast.blend else ""
