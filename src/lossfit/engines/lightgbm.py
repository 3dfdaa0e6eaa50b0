"""The LightGBM engine."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

import lightgbm
import numpy as np
from lightgbm.basic import _ConfigAliases

from lossfit.engines import monotone, trees
from lossfit.engines.base import Sample
from lossfit.engines.lightgbm_row import RowScorer
from lossfit.engines.shard import Role
from lossfit.heads import Head
from lossfit.heads.boosters import safe_steps

DEFAULTS = {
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
    "linear_tree": "every leaf must hold a constant",
    "monotone_constraints": "call it monotone_constraints",
    "categorical_feature": "the columns' types say which are categories",
    "feature_pre_filter": "constant columns need it off",
    "num_threads": "use n_jobs",
    "seed": "use random_state",
    "machines": "give fit a Dask frame",
}
UNBINDING = ("zero_as_missing", "quant_train_renew_leaf", "forcedsplits_filename")
COUNTS = ("num_iterations", "early_stopping_round")


class Forest:
    def __init__(self, text: str) -> None:
        try:
            self.booster = lightgbm.Booster(model_str=text)
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(f"LightGBM cannot read the trees: {error}") from None
        self.n_features = self.booster.num_feature()
        self.n_columns = self.booster.num_model_per_iteration()

    def scores(self, X: np.ndarray, threads: int) -> np.ndarray:
        if X.shape == (1, self.n_features):
            return self._score_row(X)
        return np.asarray(self.booster.predict(X, raw_score=True, num_threads=threads))

    @cached_property
    def _score_row(self) -> RowScorer:
        return RowScorer(self.booster)

    def contributions(self, X: np.ndarray, threads: int) -> np.ndarray:
        return np.asarray(self.booster.predict(X, pred_contrib=True, num_threads=threads))

    def gains(self) -> np.ndarray:
        return self.booster.feature_importance("gain")

    def to_text(self) -> str:
        # The training parameters are not needed again, and can hold paths.
        return self.booster.model_to_string().partition("\nparameters:")[0]


class Trees(trees.Trees):
    forest = Forest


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

    def to_text(self, size: int) -> str:
        return self.booster.model_to_string(num_iteration=size)

    def _scores(self) -> np.ndarray:
        shown = []

        def look(scores: np.ndarray, _: object) -> list[Any]:
            shown.append(scores)
            return []

        self.booster.eval_train(look)  # the one public view of a booster's running scores
        return shown[0]


class _Library:
    def __init__(
        self,
        sample: Sample,
        params: dict[str, Any],
        threads: int,
        seed: int,
        team: trees.Team | None,
    ) -> None:
        self.rows = rows = team.rows if team else len(sample.y)
        self.given, self.signs = _by_main_name(params), monotone.signs(params, sample)
        if self.signs.any() and (clash := [name for name in UNBINDING if self.given.get(name)]):
            raise ValueError(f"{monotone.NAME} cannot be guaranteed with {clash[0]}.")
        self.params: dict[str, Any] = {
            **DEFAULTS,
            "learning_rate": trees.learning_rate(rows),
            "num_leaves": trees.leaves(rows, 0),
            "min_data_in_leaf": trees.least_leaf(rows),
            "min_data_per_group": int(np.clip(rows // 40, 1, 20)),
            "cat_smooth": float(np.clip(rows / 100, 1, 30)),  # trees ignore a level of fewer rows
            "min_data_in_bin": 3 if rows > 1000 else 1,
            "feature_pre_filter": False,
            "objective": "none",
            "metric": "None",
            "num_threads": threads,
            "seed": seed,
            **self.given,
        }
        self.most_rounds, patience = map(self.params.pop, COUNTS)
        self.patience = patience or math.inf
        self.rate = self.params["learning_rate"]
        categories = [column for column, levels in enumerate(sample.levels) if levels]
        binned = partial(lightgbm.Dataset, categorical_feature=categories, params=self.params)
        try:
            # Left to itself, each member would cut some columns by its own rows alone.
            common = binned(team.reference).construct() if team else None
            self.data = binned(sample.X, reference=common).construct()
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(f"LightGBM refused engine_params={params}: {error}") from None
        self.can_split = any(self.data.feature_num_bin(k) > 1 for k in range(sample.X.shape[1]))
        if team and len(team.addresses) > 1:
            self._join(team)

    def grower(self, head: Head, columns: int, role: Role) -> _Grower:
        evidence = (
            {"min_gain_to_split": trees.least_shaping_gain(self.rows)} if role.shaping else {}
        )
        params = {**safe_steps(head), **evidence, **self.params, "num_class": columns}
        if self.signs.any():
            params["monotone_constraints"] = (role.direction * self.signs).tolist()
            if not role.direction:  # no split on those columns gains anything
                worth = (self.signs == 0) * np.array(params.get("feature_contri", 1.0))
                params["feature_contri"] = worth.tolist()
        leaves = None if "num_leaves" in self.given else partial(trees.leaves, self.rows)
        return _Grower(self.data, params, leaves)

    def _join(self, team: trees.Team) -> None:
        # One network serves all the boosters of a thread, for as long as its maker lives.
        size, port = len(team.addresses), team.addresses[team.rank][1]
        machines = [f"{host}:{port}" for host, port in team.addresses]
        self.networked = lightgbm.Booster(self.params, self.data)
        self.networked.set_network(machines, local_listen_port=port, num_machines=size)
        self.params = {"tree_learner": "data", **self.params, "num_machines": size}


class LightGBM(trees.TreeEngine):
    predictor: ClassVar = Trees
    library: ClassVar = _Library


def _by_main_name(params: dict[str, Any]) -> dict[str, Any]:
    aliases = _ConfigAliases._get_all_param_aliases() if params else {}
    main = {alias: name for name, others in aliases.items() for alias in others}
    return trees.by_main_name(params, main, OWNED, COUNTS, "LightGBM")
