"""What `compare` returns."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from lossfit.comparison import wording
from lossfit.comparison.assumptions import Check, Peaks
from lossfit.comparison.columns import Screening
from lossfit.comparison.contenders import Contender
from lossfit.comparison.scoring import Judge
from lossfit.comparison.standings import Standing
from lossfit.engines.base import Progress
from lossfit.regressor import Regressor


@dataclass(eq=False, repr=False)
class Comparison:
    """The heads' scores and what they mean. Print it, or show it in a notebook."""

    metric: str
    standings: list[Standing]  # best first
    recommended: Standing
    judge: Judge
    checks: list[Check]
    peaks: Peaks | None
    screening: Screening
    method: str
    failures: dict[str, str]  # the reason, by the name of each head that could not be scored
    warnings: list[str]
    notes: list[str]
    new_model: Callable[[Contender], Regressor]

    @property
    def best_head(self) -> Any:
        """What to pass to `Regressor`: a name, or a head where it needs a period or an order."""
        return self.recommended.contender.head

    @property
    def best_name(self) -> str:
        """The recommended head's name in the leaderboard."""
        return self.recommended.name

    @cached_property
    def best_model(self) -> Regressor:
        """The recommended head, fitted to all rows when first asked for."""
        return self.refit()

    @property
    def leaderboard(self) -> pl.DataFrame:
        """One row for each head, best first. `behind` ± `margin` is its gap to the first."""
        rows = [
            {
                "head": standing.name,
                **standing.scores,
                "behind": standing.behind.value,
                "margin": standing.behind.margin,
                "tied": standing.is_tied,
            }
            for standing in self.standings
        ]
        return pl.DataFrame(rows).fill_nan(None)

    @property
    def horizon(self) -> float | None:
        """Where labels and predictions were capped for scoring, if any were censored."""
        return None if self.judge.horizon == math.inf else self.judge.horizon

    @property
    def importances(self) -> dict[str, float]:
        """Each column's share of the recommended head's gain in fit."""
        shares = self.recommended.forecast.importances.tolist()
        return dict(zip(self.judge.task.table.names, shares, strict=True))

    @cached_property
    def verdict(self) -> list[str]:
        """Paragraphs on what the recommended head gains, and which heads tie with it."""
        return wording.verdict(self.standings, self.recommended, self.judge, self.metric)

    @cached_property
    def diagnosis(self) -> list[str]:
        """Paragraphs on the target's shape."""
        paragraphs = [wording.shape(self.judge)]
        if self.peaks is not None:
            paragraphs.append(wording.mean_as_outcome(self.peaks))
        return [" ".join(sentences) for sentences in paragraphs]

    @property
    def code(self) -> str:
        """The lines that use the recommended head."""
        model = self.new_model(self.recommended.contender)
        return wording.code(self.recommended, model, self.judge.task, self.screening.identifiers)

    def refit(self, progress: Progress | None = None) -> Regressor:
        """A new model of the recommended head, fitted to all rows."""
        task, model = self.judge.task, self.new_model(self.recommended.contender)
        X, keywords = task.as_given()
        model.fit(X, task.labels, **keywords, progress=progress)
        model.target_name_ = task.name
        return model

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        rows = self.leaderboard.to_dicts()
        return {
            "target": self.judge.task.target,
            "metric": self.metric,
            "best_head": self.best_name,
            "rows": len(self.judge.task.y),
            "scored_rows": len(self.judge.y),
            "horizon": self.horizon,
            "leaderboard": [{k: None if x == math.inf else x for k, x in r.items()} for r in rows],
            "verdict": self.verdict,
            "diagnosis": self.diagnosis,
            "unlikely_mean_share": self.peaks and self.peaks.unlikely_mean,
            "assumptions": [check._asdict() for check in self.checks],
            "importances": self.importances,
            "identifiers": self.screening.identifiers,
            "leaks": self.screening.leaks,
            "failures": self.failures,
            "warnings": self.warnings,
            "notes": self.notes,
            "code": self.code,
        }

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write the report as one self-contained file, or with no path return its text."""
        from lossfit.report import comparison

        return comparison.to_html(self, path)

    def __repr__(self) -> str:
        from lossfit.report import comparison

        return comparison.to_text(self)

    def _repr_html_(self) -> str:
        from lossfit.report import comparison

        return comparison.to_notebook(self)
