"""`compare`."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from lossfit import engines
from lossfit.comparison import assumptions, columns, scoring, standings, wording
from lossfit.comparison.contenders import BASELINES, Contender, admitted, contenders
from lossfit.comparison.forecasts import Forecast, forecast
from lossfit.comparison.result import Comparison
from lossfit.comparison.task import Task
from lossfit.heads import Head
from lossfit.regressor import Regressor

Report = Callable[[str, int, int], None]  # (what is being done, the heads done, all the heads)


def compare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    time: Any = None,
    groups: Any = None,
    censored: Any = None,
    exposure: Any = None,
    duration: str | None = None,
    metric: str = "crps",
    heads: Sequence[str | Head] | None = None,
    period: float | None = None,
    order: Sequence[Any] | None = None,
    engine: str = "lightgbm",
    engine_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: Report | None = None,
) -> Comparison:
    """Fit every head that suits `y`, score them on rows that none of them saw, and recommend one.

    `metric` ranks the heads. `heads` replaces the choice of them; the baselines always run.
    `period` makes the labels angles, and `order` lists their categories, lowest first. With `time`
    the latest rows are scored, and with `groups` whole groups. `censored` and `exposure` are as in
    `Regressor.fit`. `duration` names the column of video lengths, and enters `watch_time`.
    """
    engines.get(engine)
    task = Task.of(
        X,
        y,
        sample_weight,
        time,
        groups,
        period,
        order,
        duration,
        censored=censored,
        exposure=exposure,
    )
    metric = scoring.ranking_metric(metric, task)
    entered, left_out = admitted(contenders(task, heads, metric), task)
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    rng = np.random.default_rng(seed)
    screening = columns.screen(task, {str(getattr(time, "name", None)), str(duration)}, rng)
    task = task.without(screening.identifiers)
    rounds = task.rounds(rng)
    new_model = partial(
        _new_model,
        engine=engine,
        engine_params=engine_params,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    judge = scoring.Judge(task, rounds, rng)
    fitted, failures, remarks = _fit_all(entered, judge, new_model, progress or (lambda *_: None))

    ranked = standings.standings(fitted, judge, metric)
    best = standings.recommended(ranked, metric)
    # A baseline's bell curve is no witness to the shape of the rows.
    witnesses = [s for s in ranked if not s.is_point and s.name not in BASELINES]
    witness = min(witnesses, key=lambda s: (s is not best, s.scores["crps"]), default=None)
    said_of_best = [remarks.pop(best.name)] if best.name in remarks else []
    return Comparison(
        metric=metric,
        standings=ranked,
        recommended=best,
        judge=judge,
        checks=[check for standing in ranked if (check := assumptions.check(standing, judge))],
        peaks=None if witness is None else assumptions.peaks(witness, judge),
        screening=screening,
        method=wording.method(judge, rounds),
        failures=failures,
        warnings=screening.warnings + said_of_best,
        notes=[*screening.notes, *left_out, *remarks.values()],
        new_model=new_model,
    )


def _new_model(contender: Contender, **settings: Any) -> Regressor:
    return Regressor(contender.head, metric=contender.metric, **settings)


def _fit_all(
    entered: list[Contender],
    judge: scoring.Judge,
    new_model: Callable[[Contender], Regressor],
    progress: Report,
) -> tuple[list[tuple[Contender, Forecast]], dict[str, str], dict[str, str]]:
    """The forecasts, the reasons why some are missing, and what the fits warned of."""
    fitted, errors = [], {}
    remarks: dict[str, str] = {}
    for done, contender in enumerate(entered):
        progress(f"Fitting {contender.name}", done, len(entered))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                fitted.append((contender, forecast(contender, judge, new_model)))
            except Exception as error:  # whatever sinks one head must not sink the rest
                errors[contender.name] = error
        for warning in caught:
            if warning.category is UserWarning:
                remarks.setdefault(contender.name, f"{contender.name}: {warning.message}")
    progress("Scoring", len(entered), len(entered))
    if not any(contender.can_serve for contender, _ in fitted):
        if errors:
            raise next(iter(errors.values()))
        raise ValueError("heads names only baselines that cannot predict this target; add a head.")
    failures = {name: str(error) or type(error).__name__ for name, error in errors.items()}
    return fitted, failures, remarks
