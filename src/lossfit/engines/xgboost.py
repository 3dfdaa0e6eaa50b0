"""The XGBoost engine."""

import json
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import ThreadpoolController

from lossfit import extras
from lossfit.engines import monotone, trees
from lossfit.engines.base import Sample
from lossfit.engines.shard import Role
from lossfit.heads import Head
from lossfit.heads.boosters import safe_steps

with extras.needed("xgboost", by="engine='xgboost'"):
    import xgboost

DEFAULTS = {
    "num_boost_round": 3000,
    "early_stopping_rounds": 9,
    "reg_lambda": 5.0,
    "grow_policy": "lossguide",
    "max_depth": 0,
    "max_bin": 256,
    "max_cat_threshold": 4,  # XGBoost does not smooth rare levels, so large sets of them fit noise
}
ALIASES = {
    "eta": "learning_rate",
    "gamma": "min_split_loss",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "n_estimators": "num_boost_round",
    "n_jobs": "nthread",
    "random_state": "seed",
}
DROPOUT = ("rate_drop", "one_drop", "skip_drop", "sample_type", "normalize_type")
OWNED = {
    **dict.fromkeys(("objective", "scale_pos_weight"), "the head is the objective"),
    **dict.fromkeys(("num_target", "num_class"), "the head sets the number of outputs"),
    **dict.fromkeys(("base_score", "boost_from_average"), "a fitted head starts from zero"),
    **dict.fromkeys(
        ("booster", "process_type", "updater", "updater_seq", *DROPOUT),
        "early stopping needs earlier trees to stay as they are",
    ),
    **dict.fromkeys(
        ("enable_categorical", "feature_types"), "the columns' types say which are categories"
    ),
    "eval_metric": "early stopping uses the head's loss",
    "tree_method": "features are binned once, for 'hist'",
    "multi_strategy": "each output has trees of its own",
    "nthread": "use Regressor's n_jobs",
    "seed": "use Regressor's random_state",
}
COUNTS = ("num_boost_round", "early_stopping_rounds")
LARGEST = np.float32(1e38)  # XGBoost refuses infinities, and puts a cut at twice the largest value
# XGBoost's time and model size grow with a category's levels, so all rarer ones share this code.
# The smooth start still tells them apart.
RARE_LEVEL = 1000

# A booster's own count of threads cannot be changed while another thread predicts with it.
_OPENMP = ThreadpoolController().select(user_api="openmp")


class Forest:
    def __init__(self, text: str) -> None:
        with _as_value_error("cannot read the trees"):
            self.booster = xgboost.Booster(model_file=bytearray(text.encode()))
        sizes = json.loads(self.booster.save_config())["learner"]["learner_model_param"]
        self.n_features, self.n_columns = int(sizes["num_feature"]), int(sizes["num_target"])
        self.ceilings = _ceilings(self.booster.feature_types)

    def scores(self, X: np.ndarray, threads: int) -> np.ndarray:
        with _OPENMP.limit(limits=threads):
            scores = self.booster.inplace_predict(
                X.clip(-LARGEST, self.ceilings), predict_type="margin", validate_features=False
            )
        return scores.astype(float)

    def contributions(self, X: np.ndarray, threads: int) -> np.ndarray:
        with _OPENMP.limit(limits=threads):
            kinds, X = self.booster.feature_types, X.clip(-LARGEST, self.ceilings)
            data = xgboost.DMatrix(X, feature_types=kinds, enable_categorical=True)
            return self.booster.predict(data, pred_contribs=True)

    def gains(self) -> np.ndarray:
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{column}", 0.0) for column in range(self.n_features)])

    def to_text(self) -> str:
        return self.booster.save_raw("json").decode()


class Trees(trees.Trees):
    forest = Forest


class _Grower:
    def __init__(
        self,
        data: xgboost.DMatrix,
        params: dict[str, Any],
        leaves: Callable[[int], int] | None,
        least_share: float,
    ) -> None:
        """Unless `params` says otherwise, a leaf holds `least_share` of the curvature."""
        self.data, self.params, self.leaves, self.least_share = data, params, leaves, least_share
        self.follows_curvature = "min_child_weight" not in params
        self.booster, self.size = xgboost.Booster(params, [data]), 0

    def grow(self, gradient: np.ndarray, curvature: np.ndarray, age: int) -> np.ndarray:
        if self.leaves:
            self._keep_near("max_leaves", self.leaves(age))
        if self.follows_curvature:
            totals = xgboost.collective.allreduce(
                curvature.sum(axis=0).astype(float), xgboost.collective.Op.SUM
            )
            self._keep_near("min_child_weight", self.least_share * totals.min() + 1e-30)
        self.booster.boost(self.data, self.size, grad=gradient, hess=curvature)
        self.size += 1
        return self._scores()

    def rewind(self, size: int) -> np.ndarray:
        self.size = size
        if not size:  # to XGBoost, a slice of no rounds means all of them
            self.booster = xgboost.Booster(self.params, [self.data])
            return np.zeros((self.data.num_row(), self.params["num_target"]), np.float32)
        self.booster = self.booster[:size]
        return self._scores()

    def to_text(self, size: int) -> str:
        return self.booster[:size].save_raw("json").decode()

    def _keep_near(self, name: str, value: float) -> None:
        if not 0.8 * value < self.params.get(name, 0) < 1.25 * value:
            self.params[name] = value
            self.booster.set_param({name: value})

    def _scores(self) -> np.ndarray:
        return self.booster.predict(self.data, output_margin=True, validate_features=False)


class _Library:
    def __init__(
        self,
        sample: Sample,
        params: dict[str, Any],
        threads: int,
        seed: int,
        team: trees.Team | None,
    ) -> None:
        self.rows = team.rows if team else len(sample.y)
        self.given = trees.by_main_name(params, _main_names(), OWNED, COUNTS, "XGBoost")
        self.signs = monotone.signs(params, sample)
        self.params: dict[str, Any] = {
            **DEFAULTS,
            "learning_rate": trees.learning_rate(self.rows),
            "max_leaves": trees.leaves(self.rows, 0),
            "tree_method": "hist",
            "base_score": 0.0,
            "disable_default_eval_metric": True,
            "nthread": threads,
            "seed": seed,
            **self.given,
        }
        self.most_rounds, patience = map(self.params.pop, COUNTS)
        if not isinstance(sets := self.params.get("interaction_constraints", ""), str):
            self.params["interaction_constraints"] = json.dumps(sets)  # a list must hold names
        self.patience = patience or math.inf
        self.rate = self.params["learning_rate"]
        self.can_split = _varies(team.reference if team else sample.X)
        if params:
            with _as_value_error(f"refused engine_params={params}"):
                xgboost.Booster(self.params).save_config()
        if team and len(team.addresses) > 1:
            self._join(team)
        kinds = ["c" if levels else "q" for levels in sample.levels]
        binned = partial(
            xgboost.QuantileDMatrix,
            feature_types=kinds,
            enable_categorical=True,
            max_bin=self.params["max_bin"],
            nthread=threads,
        )
        self.data = self.unconstrained = binned(X := sample.X.clip(-LARGEST, _ceilings(kinds)))
        if self.signs.any():  # no parameter keeps a column out of a tree for certain
            self.unconstrained = binned(np.where(self.signs, np.float32(np.nan), X))

    def grower(self, head: Head, columns: int, role: Role) -> _Grower:
        evidence = {"min_split_loss": trees.least_shaping_gain(self.rows)} if role.shaping else {}
        params = {**safe_steps(head), **evidence, **self.params, "num_target": columns}
        if self.signs.any():
            params["monotone_constraints"] = tuple((role.direction * self.signs).tolist())
        data = self.data if role.direction else self.unconstrained
        leaves = None if "max_leaves" in self.given else partial(trees.leaves, self.rows)
        return _Grower(data, params, leaves, trees.least_leaf(self.rows) / self.rows)

    def _join(self, team: trees.Team) -> None:
        host, port = team.addresses[0]
        if team.rank == 0:
            self.tracker = xgboost.RabitTracker(len(team.addresses), host, port, sortby="task")
            self.tracker.start()
        with warnings.catch_warnings(action="ignore"):  # the tracker may not be listening yet
            xgboost.collective.init(
                dmlc_tracker_uri=host,
                dmlc_tracker_port=port,
                dmlc_task_id=f"{team.rank:06}",
                dmlc_retry=8,
            )


class XGBoost(trees.TreeEngine):
    predictor: ClassVar = Trees
    library: ClassVar = _Library


def _ceilings(kinds: Sequence[str] | None) -> np.ndarray:
    return np.where(np.equal(kinds or "q", "c"), RARE_LEVEL, LARGEST).astype(np.float32)


def _varies(X: np.ndarray) -> bool:
    gaps = np.isnan(X)
    differs = np.fmin.reduce(X, axis=0) < np.fmax.reduce(X, axis=0)
    return bool((differs | (gaps.any(axis=0) & ~gaps.all(axis=0))).any())


@cache
def _main_names() -> dict[str, str]:
    """XGBoost lists its parameters only in the settings of a booster."""
    settings = xgboost.Booster({"tree_method": "hist"}).save_config()
    names = {*re.findall(r'"(\w+)":"', settings), *OWNED, *COUNTS, "verbosity"}
    state = {"name", "num_feature", "num_trees", "rng_state"}
    return {name: name for name in sorted(names - state)} | ALIASES


@contextmanager
def _as_value_error(what: str) -> Iterator[None]:
    try:
        yield
    except xgboost.core.XGBoostError as error:
        # The message starts with a time and a source file, and ends with a stack.
        cause = re.sub(r"^\[.*?\] \S+ ", "", str(error).partition("Stack trace")[0]).strip()
        raise ValueError(f"XGBoost {what}: {cause}") from None
