"""What the engines of boosted trees share. Each library supplies a `Library` and a `Forest`."""

import difflib
import json
import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from lossfit.engines import monotone
from lossfit.engines.additive import Additive
from lossfit.engines.base import Finished, Fit, Folds, Progress, Sample
from lossfit.engines.boosting import Boosting, State
from lossfit.engines.shard import Grower, Role, Shard
from lossfit.heads import Head
from lossfit.heads.base import require_range

REDONE_FROM, REDONE_UNTIL = 0.5, 1.1  # of the best round; earlier trees need no more rows
FEW_ROUNDS = 12
MAX_LEAVES = 255
CELLS_PER_THREAD = 30_000  # on fewer, a thread costs more than it saves
CENTRING_ROWS = 2000


class Team(NamedTuple):
    """Processes that grow each tree together, each from rows of its own."""

    rank: int
    addresses: list[tuple[str, int]]  # each member's host, and a port that it may listen on
    rows: int  # of all the members
    reference: np.ndarray  # the same sample of features on every member, for common bins


class Forest(Protocol):
    """A finished booster, with a column for each of its outputs and each fold."""

    n_features: int
    n_columns: int

    def __init__(self, text: str) -> None:
        """Raises a ValueError if the library cannot read the text."""

    def scores(self, X: np.ndarray, threads: int) -> np.ndarray: ...

    def contributions(self, X: np.ndarray, threads: int) -> np.ndarray:
        """SHAP values, which reshape to (rows, columns, features + 1). The last is the base."""
        ...

    def gains(self) -> np.ndarray: ...

    def to_text(self) -> str: ...


class Library(Protocol):
    """A sample's features, binned by one library, and the parameters for its trees."""

    can_split: bool
    most_rounds: int
    patience: float
    rate: float
    signs: np.ndarray  # of each column's monotone constraint

    def __init__(
        self, sample: Sample, params: dict[str, Any], threads: int, seed: int, team: Team | None
    ) -> None:
        """With a team, this joins it for the rest of the process's life."""

    def grower(self, head: Head, columns: int, role: Role) -> Grower: ...


@dataclass(frozen=True)
class Trees:
    """An additive start, and boosters whose folds are averaged."""

    forest: ClassVar[type[Forest]]
    boosters: list[tuple[list[int], Forest]]  # each with the outputs that it adds to
    start: Additive
    n_features: int
    centres: np.ndarray | None = None  # the mean of the start's parts; older files have none

    def raw(self, X: np.ndarray, threads: int) -> np.ndarray:
        raw, threads = self.start.raw(X), min(threads, 1 + len(X) // 256)
        for outputs, booster in self.boosters if len(X) else []:
            scores, folds = booster.scores(X, threads), booster.n_columns // len(outputs)
            if len(X) == 1:  # arrays take longer to set up than these sums
                row = scores.ravel().tolist()
                for place, output in enumerate(outputs):
                    raw[0, output] += sum(row[place * folds : (place + 1) * folds]) / folds
            else:
                raw[:, outputs] += scores.reshape(len(X), len(outputs), folds).mean(axis=2)
        return raw

    def contributions(self, X: np.ndarray, threads: int) -> np.ndarray:
        """(rows, features + 1, outputs), which add up to `raw`. The last is the base."""
        start, centres = self.start, self.centres
        if centres is None:
            centres = start.parts(np.full((1, self.n_features), np.nan, np.float32))[0]
        found = np.zeros((len(X), self.n_features + 1, len(start.curves.level)))
        found[:, start.columns] = start.parts(X) - centres
        found[:, -1] = start.curves.level + centres.sum(axis=0)
        for outputs, booster in self.boosters:
            shape = len(X), len(outputs), -1, self.n_features + 1
            by_fold = booster.contributions(X, threads).reshape(shape)
            found[:, :, outputs] += by_fold.mean(axis=2, dtype=float).swapaxes(1, 2)
        return found

    def importances(self) -> np.ndarray:
        gains = (booster.gains() for _, booster in self.boosters)
        return sum(gains, self.start.importances(self.n_features))

    def to_bytes(self) -> bytes:
        boosters = [{"outputs": own, "model": booster.to_text()} for own, booster in self.boosters]
        centres = {} if self.centres is None else {"centres": self.centres.tolist()}
        return json.dumps({**self.start.to_dict(), **centres, "boosters": boosters}).encode()

    @classmethod
    def from_bytes(cls, content: bytes, n_features: int, n_outputs: int) -> Self:
        saved, boosters = json.loads(content), []
        for entry in saved["boosters"]:
            booster = cls.forest(entry["model"])
            outputs = np.arange(n_outputs)[entry["outputs"]].tolist()
            if booster.n_features != n_features or not outputs or booster.n_columns % len(outputs):
                raise ValueError("the trees do not match the columns and the head")
            boosters.append((outputs, booster))
        start, centres = Additive.from_dict(saved, n_features, n_outputs), saved.get("centres")
        if centres is not None:
            centres = np.array(centres, float).reshape(len(start.columns), n_outputs)
        return cls(boosters, start, n_features, centres)


class TreeEngine:
    predictor: ClassVar[Any]  # a subclass of Trees
    library: ClassVar[type[Library]]
    pays_per_output: ClassVar = True

    def __init__(
        self, sample: Sample, params: dict[str, Any], threads: int, seed: int, progress: Progress
    ) -> None:
        self.sample, self.progress = sample, progress
        self.smooth_start = params.get("smooth_start", True)
        self.threads = useful_threads(sample, threads)
        self.binned = self.library(sample, library_params(params), self.threads, seed, None)

    @staticmethod
    def refusal(head: Head, params: dict[str, Any]) -> str | None:
        return monotone.refusal(head, params)

    def fit(self, head: Head, folds: Folds) -> Fit:
        shard = Shard(head, self.sample, folds.train, self.binned, self.threads)
        return self.boosted(head, folds, shard)

    def boosted(self, head: Head, folds: Folds, shard: Shard) -> Fit:
        def report(rounds: int) -> None:
            self.progress(head.name, rounds)

        boosting = Boosting(head, self.sample, folds, shard, self.binned.signs)
        best, most = boosting.state, self.binned.most_rounds
        can_learn = self.binned.can_split and len(boosting.places)
        if can_learn:
            best = boosting.until_no_gain(self.smooth_start, most, self.binned.patience, report)

        def finish(rows: np.ndarray | None) -> Finished:
            if rows is not None and can_learn:
                until = min(round(best.rounds * REDONE_UNTIL), most)
                # A short fit is mostly its curves, and later rows may differ from the start.
                afresh = best.rounds <= FEW_ROUNDS or folds.by_time
                since = 0 if afresh else round(best.rounds * REDONE_FROM)
                boosting.redo(since, until, most, rows, report)
                return self._finished(boosting, boosting.state, shard.raw)
            return self._finished(boosting, best, boosting.best_raw)

        return Fit(best.head, best.rounds, boosting.best_raw[boosting.places], finish)

    def _finished(self, boosting: Boosting, state: State, raw: np.ndarray) -> Finished:
        # Going through text drops the later rounds, and lets go of the data.
        forests = boosting.shard.forests(state.sizes)
        boosters = [(outputs, self.predictor.forest(text)) for outputs, text in forests]
        # A split's gain is that of a whole step, of which the trees took a part.
        rate, folds = min(self.binned.rate, 1), boosting.shard.n_folds
        start = boosting.start.finished(folds, state.intercept, 1 / (rate * (2 - rate)))
        few = slice(None, None, -(-len(self.sample.y) // CENTRING_ROWS))
        centres = np.average(start.parts(self.sample.X[few]), 0, self.sample.weight[few])
        trees = self.predictor(boosters, start, self.sample.X.shape[1], centres)
        raw = raw.T.reshape(len(raw.T), folds, -1).mean(axis=1).T if folds > 1 else raw
        return Finished(state.head, trees, raw)


def library_params(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name != "smooth_start"}


def by_main_name(
    params: dict[str, Any],
    main: dict[str, str],
    owned: dict[str, str],
    counts: tuple[str, ...],
    library: str,
) -> dict[str, Any]:
    """`main` has the main name of every name that the library knows. Left to itself, a library
    would let a default under the main name win over the user's alias, and pass a misspelt name."""
    params = {name: value for name, value in params.items() if name != monotone.NAME}
    for name in params:
        if name not in main:
            near = difflib.get_close_matches(str(name), main, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"{library} has no parameter {name!r}.{hint}")
        if main[name] in owned:
            raise ValueError(f"engine_params cannot set {name!r}: {owned[main[name]]}.")
        if main[name] in counts:
            require_range(name, params[name], 0, 10**6, whole=True)
    return {main[name]: value for name, value in params.items()}


def useful_threads(sample: Sample, threads: int) -> int:
    return int(np.clip(sample.X.size // CELLS_PER_THREAD, 1, threads))


def leaves(rows: int, age: int) -> int:
    """Small trees first: they waste least on noise. A long fit has earned larger ones."""
    return min(int(max(math.sqrt(rows) / 12, 4) * (1 + age / 25)), MAX_LEAVES)


def learning_rate(rows: int) -> float:
    """Short steps guard against noise, of which a vast table leaves little."""
    return 0.2 * min(max(rows / 1e6, 1) ** 0.3, 2)


def least_leaf(rows: int) -> int:
    return int(np.clip(rows // 40, 1, 10))


def least_shaping_gain(rows: int) -> float:
    """A split's gain is a chi-squared statistic, and larger tables offer more to chance."""
    return 0.7 * math.log(rows)
