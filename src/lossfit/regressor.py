"""The scikit-learn estimator."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from lossfit import engines, heads, model_file
from lossfit.distributions import Distribution
from lossfit.engines.base import Progress
from lossfit.features import Features, Table
from lossfit.heads import Head
from lossfit.model import Model
from lossfit.selection import training
from lossfit.selection.problem import Problem


class Regressor(RegressorMixin, BaseEstimator):
    """Fits a head to a table, and predicts a whole distribution for each row.

    `head` is "auto", a head or its name, or a list of them to race and blend. `metric` is what a
    blend optimises: "crps", or the mean's "mse", "deviance" or "gini". `engine_params` go to the
    engine. `n_jobs` is the number of threads, by default all cores.
    """

    def __init__(
        self,
        head: str | Head | Sequence[str | Head] = "auto",
        engine: str = "lightgbm",
        engine_params: dict[str, Any] | None = None,
        metric: str = "crps",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.head = head
        self.engine = engine
        self.engine_params = engine_params
        self.metric = metric
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: Any = None,
        time: Any = None,
        groups: Any = None,
        *,
        progress: Progress | None = None,
    ) -> Self:
        """`eval_set` is (X, y) or (X, y, weights); it only stops, calibrates and blends. Without
        it, rows are held out at random; or the latest by `time`; or whole `groups`. `progress` is
        called as training goes, with the head's name and the rounds done."""
        if len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        problem = Problem.of(self._heads(), X, y, sample_weight, eval_set, time, groups)
        settings = training.Settings(
            engine=self.engine,
            params=dict(self.engine_params or {}),
            metric=self.metric,
            threads=_threads(self.n_jobs),
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            progress=progress or (lambda *_: None),
        )
        return self._holding(training.train(problem, settings), problem.features)

    def predict(self, X: Any, statistic: str | None = None) -> np.ndarray:
        """The mean, or else the "median" or "mode"; a point head's own estimate; or, for ordered
        categories, the median category."""
        matrix = self._matrix(X)
        return self.model_.predict(matrix, statistic, _threads(self.n_jobs))

    def predict_distribution(self, X: Any) -> Distribution:
        matrix = self._matrix(X)
        return self.model_.distribution(matrix, _threads(self.n_jobs))

    def save(self, path: model_file.Path) -> None:
        """Write one file, which `lossfit.load` reads. A failed write leaves an old file whole."""
        check_is_fitted(self)
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else None
        settings = {
            **self.get_params(deep=False),
            "head": _described(self.head),
            "random_state": seed,
        }
        del settings["n_jobs"]  # it belongs to the machine
        model_file.write(path, self.model_, self.features_, settings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _heads(self) -> list[Head] | None:
        if isinstance(self.head, str) and self.head == "auto":
            return None
        given: Any = self.head if isinstance(self.head, list | tuple) else [self.head]
        if not given or not all(isinstance(head, str | Head) for head in given):
            raise TypeError(
                "head must be 'auto', a name such as 'ziln', a head such as heads.ZILN(), or a "
                f"list of names and heads; got {self.head!r}."
            )
        compact = engines.get(self.engine).pays_per_output
        named = {name: heads.get(name) for name in given if isinstance(name, str)}
        named = {name: head.compact() if compact else head for name, head in named.items()}
        return [named[head] if isinstance(head, str) else head for head in given]

    def _matrix(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.features_.transform(Table(X))

    def _holding(self, model: Model, features: Features) -> Self:
        self.model_, self.features_ = model, features
        self.heads_ = [member.head for member in model.members]
        self.weights_ = np.array([member.weight for member in model.members])
        self.feature_importances_ = np.bincount(features.owners, model.importances())
        self.n_features_in_ = len(features.columns)
        self.__dict__.pop("feature_names_in_", None)
        if features.named:
            self.feature_names_in_ = np.array([c.name for c in features.columns], dtype=object)
        return self


def load(path: model_file.Path) -> Regressor:
    """Read a model that `Regressor.save` wrote. No code from the file is run."""
    model, features, settings = model_file.read(path)
    return Regressor(**{**settings, "head": _rebuilt(settings["head"])})._holding(model, features)


def _described(head: Any) -> Any:
    if isinstance(head, list | tuple):
        return [_described(entry) for entry in head]
    return head.to_dict() if isinstance(head, Head) else head


def _rebuilt(head: Any) -> Any:
    if isinstance(head, list):
        return [_rebuilt(entry) for entry in head]
    return heads.from_dict(head) if isinstance(head, dict) else head


def _threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        # Parallel searches limit their workers through this variable.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return int(limit) if limit.isdigit() and int(limit) else _CORES
    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(_CORES + 1 + n_jobs, 1)


_CORES = joblib.cpu_count()
