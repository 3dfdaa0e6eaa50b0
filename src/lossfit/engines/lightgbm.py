"""The LightGBM engine."""

import difflib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self, cast

import lightgbm
import numpy as np
from lightgbm.basic import _ConfigAliases

from lossfit.engines.additive import Additive
from lossfit.engines.base import Finished, Fit, Folds, Progress, Sample
from lossfit.engines.boosting import Boosting, State
from lossfit.heads import Head
from lossfit.heads.base import require_range
from lossfit.lightgbm import safe_steps

DEFAULTS = {
    "learning_rate": 0.2,
    "num_iterations": 3000,
    "early_stopping_round": 9,
    "lambda_l2": 5.0,
    "cat_l2": 30.0,
    "force_col_wise": True,  # timing both layouts, as LightGBM would, costs more than it saves
    "deterministic": True,
    "verbosity": -1,
}
OWNED = {
    "objective": "the head is the objective",
    "num_class": "the head sets the number of outputs",
    "metric": "early stopping uses the head's loss",
    "boosting": "early stopping needs earlier trees to stay as they are",
    "monotone_constraints": "it would bind every output, not the prediction",
    "categorical_feature": "the columns' types say which are categories",
    "feature_pre_filter": "constant columns need it off",
    "num_threads": "use n_jobs",
    "seed": "use random_state",
}
REDONE_FROM, REDONE_UNTIL = 0.5, 1.1  # of the best round; earlier trees need no more rows
FEW_ROUNDS = 12
MAX_LEAVES = 255
CELLS_PER_THREAD = 30_000  # on fewer, a thread costs more than it saves


@dataclass(frozen=True)
class Trees:
    """Each booster has a column for each of its outputs and each fold; folds are averaged."""

    boosters: list[tuple[list[int], lightgbm.Booster]]
    start: Additive
    n_features: int

    def raw(self, X: np.ndarray, threads: int) -> np.ndarray:
        raw, threads = self.start.raw(X), min(threads, 1 + len(X) // 256)
        for outputs, booster in self.boosters if len(X) else []:
            scores = np.asarray(booster.predict(X, raw_score=True, num_threads=threads))
            raw[:, outputs] += scores.reshape(len(X), len(outputs), -1).mean(axis=2)
        return raw

    def importances(self) -> np.ndarray:
        gains = (booster.feature_importance("gain") for _, booster in self.boosters)
        return sum(gains, self.start.importances(self.n_features))

    def to_bytes(self) -> bytes:
        # The training parameters are not needed again, and can hold paths.
        boosters = [
            {"outputs": outputs, "model": booster.model_to_string().partition("\nparameters:")[0]}
            for outputs, booster in self.boosters
        ]
        return json.dumps({**self.start.to_dict(), "boosters": boosters}).encode()

    @classmethod
    def from_bytes(cls, content: bytes, n_features: int, n_outputs: int) -> Self:
        saved, boosters = json.loads(content), []
        for entry in saved["boosters"]:
            try:
                booster = lightgbm.Booster(model_str=entry["model"])
            except lightgbm.basic.LightGBMError as error:
                raise ValueError(f"LightGBM cannot read the trees: {error}") from None
            outputs = np.arange(n_outputs)[entry["outputs"]].tolist()
            columns = booster.num_model_per_iteration()
            if booster.num_feature() != n_features or not outputs or columns % len(outputs):
                raise ValueError("the trees do not match the columns and the head")
            boosters.append((outputs, booster))
        return cls(boosters, Additive.from_dict(saved, n_features, n_outputs), n_features)


class _Grower:
    def __init__(
        self, data: lightgbm.Dataset, params: dict[str, Any], leaves: Callable[[int], int] | None
    ) -> None:
        self.booster, self.size = lightgbm.Booster(params, data), 0
        self.leaves, self.current = leaves, params["num_leaves"]

    def grow(self, gradient: np.ndarray, curvature: np.ndarray, age: int) -> np.ndarray:
        if self.leaves and not 0.8 < (leaves := self.leaves(age)) / self.current < 1.25:
            self.booster.reset_parameter({"num_leaves": leaves})
            self.current = leaves
        pair = (gradient, curvature) if gradient.shape[1] > 1 else (gradient[:, 0], curvature[:, 0])
        self.booster.update(fobj=lambda *_: pair)
        self.size = self.booster.current_iteration()  # a round with no split is not kept
        return self._scores()

    def rewind(self, size: int) -> np.ndarray:
        for _ in range(self.size - size):
            self.booster.rollback_one_iter()
        self.size = size
        return self._scores()

    def _scores(self) -> np.ndarray:
        shown = []

        def look(scores: np.ndarray, _: object) -> list[Any]:
            shown.append(scores)
            return []

        self.booster.eval_train(look)  # the one public view of a booster's running scores
        return shown[0]


class LightGBM:
    predictor: ClassVar = Trees
    pays_per_output: ClassVar = True

    def __init__(
        self, sample: Sample, params: dict[str, Any], threads: int, seed: int, progress: Progress
    ) -> None:
        rows, columns = sample.X.shape
        params = dict(params)
        self.smooth_start = params.pop("smooth_start", True)
        self.sample, self.progress, self.given = sample, progress, _by_main_name(params)
        self.threads = int(np.clip(rows * columns // CELLS_PER_THREAD, 1, threads))
        self.params: dict[str, Any] = {
            **DEFAULTS,
            "num_leaves": _leaves(rows, 0),
            "min_data_in_leaf": int(np.clip(rows // 40, 1, 10)),
            "min_data_per_group": int(np.clip(rows // 40, 1, 20)),
            "cat_smooth": float(np.clip(rows / 100, 1, 30)),  # trees ignore a level of fewer rows
            "min_data_in_bin": 3 if rows > 1000 else 1,
            "feature_pre_filter": False,
            "objective": "none",
            "metric": "None",
            "num_threads": self.threads,
            "seed": seed,
            **self.given,
        }
        self.most_rounds = self.params.pop("num_iterations")
        self.patience = self.params.pop("early_stopping_round") or math.inf
        categories = [column for column, levels in enumerate(sample.levels) if levels]
        try:
            self.data = lightgbm.Dataset(
                sample.X, categorical_feature=categories, params=self.params
            ).construct()
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(f"LightGBM refused engine_params={params}: {error}") from None
        self.can_split = any(self.data.feature_num_bin(column) > 1 for column in range(columns))

    def fit(self, head: Head, folds: Folds) -> Fit:
        def new_grower(columns: int, shaping: bool) -> _Grower:
            # A split's gain is a chi-squared statistic, and larger tables offer more to chance.
            evidence = {"min_gain_to_split": 0.7 * math.log(len(self.sample.y))} if shaping else {}
            params = {**safe_steps(head), **evidence, **self.params}
            leaves = None if "num_leaves" in self.given else partial(_leaves, len(self.sample.y))
            return _Grower(self.data, {**params, "num_class": columns}, leaves)

        def report(rounds: int) -> None:
            self.progress(head.name, rounds)

        boosting = Boosting(head, self.sample, folds, new_grower, self.threads)
        best, raw = boosting.state, boosting.raw
        can_learn = self.can_split and len(boosting.places)
        if can_learn:
            best, raw = boosting.until_no_gain(
                self.smooth_start, self.most_rounds, self.patience, report
            )

        def finish(rows: np.ndarray | None) -> Finished:
            if rows is None or not can_learn:
                return self._finished(boosting, best, raw)
            until = min(round(best.rounds * REDONE_UNTIL), self.most_rounds)
            # A short fit is mostly its curves, and later rows may differ from the start.
            afresh = best.rounds <= FEW_ROUNDS or folds.by_time
            since = 0 if afresh else round(best.rounds * REDONE_FROM)
            boosting.redo(since, until, self.most_rounds, rows, report)
            return self._finished(boosting, boosting.state, boosting.raw)

        return Fit(best.head, best.rounds, raw[boosting.places], finish)

    def _finished(self, boosting: Boosting, state: State, raw: np.ndarray) -> Finished:
        boosters = []
        for (outputs, grower, _), size in zip(boosting.groups, state.sizes, strict=True):
            if size:  # going through text drops the later rounds, and lets go of the data
                text = cast(_Grower, grower).booster.model_to_string(num_iteration=size)
                boosters.append((outputs.tolist(), lightgbm.Booster(model_str=text)))
        # A split's gain is that of a whole step, of which the trees took a part.
        rate = min(self.params["learning_rate"], 1)
        start = boosting.start.finished(boosting.n_folds, state.intercept, 1 / (rate * (2 - rate)))
        by_fold = raw.T.reshape(len(raw.T), boosting.n_folds, -1)
        trees = Trees(boosters, start, self.sample.X.shape[1])
        return Finished(state.head, trees, by_fold.mean(axis=1).T)


def _leaves(rows: int, age: int) -> int:
    """Small trees first: they waste least on noise. A long fit has earned larger ones."""
    return min(int(max(math.sqrt(rows) / 12, 4) * (1 + age / 25)), MAX_LEAVES)


def _by_main_name(params: dict[str, Any]) -> dict[str, Any]:
    """LightGBM would let a default under the main name win over the user's alias, and says
    nothing of a misspelt name."""
    if not params:
        return {}
    aliases = _ConfigAliases._get_all_param_aliases()
    main = {alias: name for name, others in aliases.items() for alias in others}
    for name in params:
        if name not in main:
            near = difflib.get_close_matches(str(name), main, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"LightGBM has no parameter {name!r}.{hint}")
        if main[name] in OWNED:
            raise ValueError(f"engine_params cannot set {name!r}: {OWNED[main[name]]}.")
        if main[name] in ("num_iterations", "early_stopping_round"):
            require_range(name, params[name], 0, 10**6, whole=True)
    return {main[name]: value for name, value in params.items()}
