"""The LightGBM engine."""

import difflib
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import lightgbm
import numpy as np
from lightgbm.basic import _ConfigAliases

from lossfit.engines.base import Fit, Folds, Progress, Sample
from lossfit.engines.boosting import Objective
from lossfit.heads import Head
from lossfit.lightgbm import safe_steps

DEFAULTS = {
    "learning_rate": 0.15,
    "num_iterations": 3000,
    "early_stopping_round": 12,
    "lambda_l2": 5.0,
    "cat_l2": 30.0,
    "cat_smooth": 30.0,
    "min_data_per_group": 20,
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
GROWTH_ROUNDS = 40  # a fit that goes on this long has more structure than its trees can hold
MAX_LEAVES = 255
CELLS_PER_THREAD = 30_000  # on fewer, a thread costs more than it saves


@dataclass(frozen=True)
class Trees:
    """A booster with a column for each output and fold. Its raw outputs are the folds' mean."""

    booster: lightgbm.Booster
    n_outputs: int

    def raw(self, X: np.ndarray, threads: int) -> np.ndarray:
        if not len(X) or not self.booster.num_trees():
            return np.zeros((len(X), self.n_outputs))
        threads = min(threads, 1 + len(X) // 256)
        scores = np.asarray(self.booster.predict(X, raw_score=True, num_threads=threads))
        return scores.reshape(len(X), self.n_outputs, -1).mean(axis=2)

    def importances(self) -> np.ndarray:
        return self.booster.feature_importance("gain")

    def to_bytes(self) -> bytes:
        # The training parameters are not needed again, and can hold paths.
        return self.booster.model_to_string().partition("\nparameters:")[0].encode()

    @classmethod
    def from_bytes(cls, content: bytes, n_features: int, n_outputs: int) -> Self:
        try:
            booster = lightgbm.Booster(model_str=content.decode())
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(f"LightGBM cannot read the trees: {error}") from None
        if booster.num_feature() != n_features or booster.num_model_per_iteration() % n_outputs:
            raise ValueError("the trees do not match the columns and the head")
        return cls(booster, n_outputs)


class LightGBM:
    predictor: ClassVar = Trees

    def __init__(
        self, sample: Sample, params: dict[str, Any], threads: int, seed: int, progress: Progress
    ) -> None:
        rows, columns = sample.X.shape
        self.sample, self.progress, self.given = sample, progress, _by_main_name(params)
        self.threads = int(np.clip(rows * columns // CELLS_PER_THREAD, 1, threads))
        self.params: dict[str, Any] = {
            **DEFAULTS,
            "num_leaves": int(np.clip(math.sqrt(rows) / 8, 4, MAX_LEAVES // 2)),
            "min_data_in_leaf": int(np.clip(rows // 40, 1, 10)),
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

    def fit(self, head: Head, folds: Folds, rounds: int | None = None) -> Fit:
        objective = Objective(head, self.sample, folds, self.threads)
        most = self.most_rounds if rounds is None else min(rounds, self.most_rounds)
        booster, best = self._boost(objective, most), objective.best
        # Going through text drops the rounds after the best, and lets go of the training data.
        kept = {"num_iteration": best.kept} if best.kept else {"start_iteration": most + 1}
        trees = Trees(lightgbm.Booster(model_str=booster.model_to_string(**kept)), head.n_outputs)
        raw = best.raw.T.reshape(head.n_outputs, objective.n_folds, -1).mean(axis=1).T
        return Fit(best.head, trees, best.number, raw, best.raw[objective.places])

    def _boost(self, objective: Objective, rounds: int) -> lightgbm.Booster:
        head, leaves = objective.head, self.params["num_leaves"]
        columns = head.n_outputs * objective.n_folds
        params = {**safe_steps(head), **self.params, "num_class": columns}
        booster = lightgbm.Booster(params, self.data)

        def derivatives(scores: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            gradient, curvature = objective(scores, final=objective.rounds == rounds)
            return (gradient, curvature) if columns > 1 else (gradient[:, 0], curvature[:, 0])

        # Each call shows the scores of the rounds before it, so the last only lets them be judged.
        for done in range(rounds + 1):
            if done and done % GROWTH_ROUNDS == 0 and "num_leaves" not in self.given:
                grown = min(leaves * (1 + done // GROWTH_ROUNDS), MAX_LEAVES)
                booster.reset_parameter({"num_leaves": grown})
            if not booster.update(fobj=derivatives) or not done:  # the first round always stays
                objective.kept += 1
            self.progress(head.name, done)
            if objective.idle >= self.patience:
                break
        return booster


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
    return {main[name]: value for name, value in params.items()}
