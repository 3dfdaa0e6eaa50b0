"""The scikit-learn estimator."""

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from lossfit import cluster, engines, heads, model_file, sources
from lossfit.distributions import Distribution
from lossfit.drift import Drift, Forecast, judge
from lossfit.engines.base import Progress
from lossfit.features import as_table
from lossfit.heads import Head
from lossfit.heads.context import CENSORED, EXPOSURE, Context, require_honoured
from lossfit.selection import training
from lossfit.selection.problem import Problem, weighted_rows

if TYPE_CHECKING:
    from lossfit.explanation import Explanation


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
        censored: Any = None,
        exposure: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """`eval_set` is (X, y) or (X, y, weights); it only stops, calibrates and blends. Without
        it, rows are held out at random; or the latest by `time`; or whole `groups`. `progress` is
        called as training goes, with the head's name and the rounds done.

        `censored` marks labels that are only lower bounds. The mean is in proportion to `exposure`.
        Each is an array, or the name of a column of X, which is then no feature."""
        if len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        context = sources.given(censored=censored, exposure=exposure)
        inputs = cluster.Inputs(X, y, sample_weight, time, groups, context)
        settings = training.Settings(
            engine=self.engine,
            params=dict(self.engine_params or {}),
            metric=self.metric,
            threads=_threads(self.n_jobs),
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            progress=progress or (lambda *_: None),
        )
        if cluster.is_dask(X):
            model, problem = cluster.train(self._heads(), inputs, eval_set, settings, self.n_jobs)
        else:
            problem = Problem.of(
                self._heads(), X, y, sample_weight, eval_set, time, groups, context
            )
            model = training.train(problem, settings)
        name = None if hasattr(y, "chunks") else getattr(y, "name", None)  # not a Dask array's key
        target = name if isinstance(name, str) and name else None
        return self._holding(
            model_file.Contents(model, problem.features, problem.context_columns, target, {})
        )

    def predict(self, X: Any, statistic: str | None = None, *, exposure: Any = None) -> np.ndarray:
        """The mean, or else the "median" or "mode"; a point head's own estimate; or, for ordered
        categories, the median category. The quantile head also gives "quantiles", a column for each
        of its levels. X may also be one row as a dict, or a list of dicts."""
        if cluster.is_dask(X):
            return cluster.predict(self, X, statistic, exposure)
        raws, context = self._outputs(X, exposure)
        return self.model_.predict(raws, context, statistic, _threads(self.n_jobs))

    def predict_distribution(self, X: Any, *, exposure: Any = None) -> Distribution:
        """Each row's distribution, with its quantiles, chances, modes and scores."""
        if cluster.is_dask(X):
            raise TypeError(
                "Distributions are held in memory. For a Dask frame, call predict_distribution "
                "within X.map_partitions, and return the statistics that you need."
            )
        outputs = self._outputs(X, exposure)
        return self.model_.distribution(*outputs)

    def drift(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        censored: Any = None,
        exposure: Any = None,
        rate: float = 0.01,
    ) -> Drift:
        """Whether the buckets and calibration still fit these new labels. `rate` bounds the chance
        of a false alarm. Give `censored=False` if all are finished, unlike those of the fit."""
        context = self._sources(sources.given(censored=censored, exposure=exposure), labelled=True)
        table, new, _ = weighted_rows(self.heads_, X, y, sample_weight, context, self.features_)
        raws = self.model_.raws(self.features_.transform(table), _threads(self.n_jobs))
        forecast = Forecast(self.heads_, raws, self.weights_.tolist())
        return judge(forecast, new, self.model_.baseline, rate)

    def explain(self, X: Any) -> "Explanation":
        """Each feature's contribution to each named output, from the boosters' SHAP values."""
        from lossfit.explanation import explain

        check_is_fitted(self)
        matrix = self.features_.transform(as_table(X, self.features_.named))
        return explain(self.model_, self.features_, matrix, _threads(self.n_jobs))

    def to_onnx(
        self, path: model_file.Path, quantiles: Sequence[float] = (), prob_zero: bool | None = None
    ) -> None:
        """Write one ONNX graph from the feature columns to "prediction", these quantiles, and the
        chance of zero: by default where the model has one."""
        from lossfit.export import write

        check_is_fitted(self)
        write(path, self.model_, self.features_, self.context_columns_, quantiles, prob_zero)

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
        fitted = self.model_, self.features_, self.context_columns_, self.target_name_
        model_file.write(path, model_file.Contents(*fitted, settings))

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

    def _outputs(self, X: Any, exposure: Any) -> tuple[list[np.ndarray], Context]:
        """Each member's raw outputs, and the rows' context."""
        wanted = self._sources(sources.given(exposure=exposure), labelled=False)
        table = as_table(X, self.features_.named)
        context = sources.read(table, wanted, features=self.features_) if wanted else {}
        return self.model_.raws(self.features_.transform(table), _threads(self.n_jobs)), context

    def _sources(self, given: dict[str, Any], labelled: bool) -> dict[str, Any]:
        if not hasattr(self, "model_"):  # the full check takes as long as predicting a row
            check_is_fitted(self)
        if not (given or self.context_columns_):
            return {}
        if EXPOSURE in given and EXPOSURE not in self.context_columns_:
            raise ValueError("The model was fitted with no exposure, so it cannot take one.")
        for name in given:
            require_honoured(self.heads_[0], name)
        wanted = {**self.context_columns_, **given}
        return {name: source for name, source in wanted.items() if labelled or name != CENSORED}

    def _holding(self, contents: model_file.Contents) -> Self:
        model, features, self.context_columns_, self.target_name_, _ = contents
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
    return model_file.read(path, _regressor_of)


def _regressor_of(contents: model_file.Contents) -> Regressor:
    settings = {**contents.settings, "head": _rebuilt(contents.settings["head"])}
    return Regressor(**settings)._holding(contents)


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
