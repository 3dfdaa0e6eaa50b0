"""What the heads over buckets share."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Binned, Binning
from lossfit.heads import bucketing, labels
from lossfit.heads.base import Head, require_choice, require_range

MAX_BUCKETS = 4096


class Drift(NamedTuple):
    """How new labels fall in a head's buckets, beside those it was fitted on."""

    stale: bool
    psi: float  # population stability index: under 0.1 is little change, over 0.25 is much
    p_value: float  # of a G-test that the new labels fall as the fitted ones did
    outside: float  # the share of new labels beyond the buckets' ends


class BinnedHead(Head):
    """`n_buckets` counts atoms too. `edges` is "mass", "tapered", "width", "log" or a list.
    `atoms` is "auto" or a list of values. `within` is "labels" or "uniform"."""

    invariances: ClassVar = ("scale", "shift")
    n_buckets: int = 32
    edges: str | Sequence[float] = "mass"
    atoms: str | Sequence[float] = "auto"
    within: str = "labels"

    def __post_init__(self) -> None:
        require_range("n_buckets", self.n_buckets, 2, MAX_BUCKETS, whole=True)
        require_choice("within", self.within, ("labels", "uniform"))
        if isinstance(self.edges, str):
            require_choice("edges", self.edges, ("mass", "tapered", "width", "log"))
        else:
            require_range("The number of edges", np.size(self.edges), 2, MAX_BUCKETS + 1)
            Binning.uniform(self.edges)
            self.settle(edges=tuple(map(float, self.edges)), invariances=())
        if self.edges == "log":
            self.settle(support=labels.NON_NEGATIVE, invariances=("scale",))
        if isinstance(self.atoms, str):
            require_choice("atoms", self.atoms, ("auto",))
        elif np.ndim(self.atoms) != 1 or not np.isfinite(self.atoms).all():
            raise ValueError(f"atoms must be 'auto' or a list of numbers; got {self.atoms!r}.")
        else:
            require_range("The number of atoms", len(self.atoms), 0, MAX_BUCKETS)
            self.settle(atoms=tuple(map(float, self.atoms)))
            if self.atoms:  # of all values, only zero stays put when the units change
                kept = () if any(self.atoms) else ("scale",)
                self.settle(invariances=tuple(kind for kind in self.invariances if kind in kept))

    def probabilities(self, raw: Array) -> Array:
        """Each bucket's probability: (..., buckets)."""
        raise NotImplementedError

    def log_probability(self, raw: Array, index: Array) -> Array:
        raise NotImplementedError

    @property
    def binning(self) -> Binning:
        if "piece_share" not in self.constants:
            raise ValueError(
                f"{self.name} needs its buckets first: use the head from head.fitted(y)."
            )
        return Binning(*(self.constants[name] for name in Binning._fields))

    def fit_binning(self, y: np.ndarray, weight: np.ndarray) -> Binning:
        count = self.n_buckets if isinstance(self.edges, str) else len(self.edges) - 1
        tally = bucketing.Tally(y, weight, count, self.atoms)
        return bucketing.fit_binning(tally, count, self.edges, self.within == "uniform")

    def make_distribution(self, raw: Array) -> Binned:
        return Binned(self.binning, raw, model=self)

    def drift(self, y: Any, sample_weight: Any = None) -> Drift:
        """Whether the buckets have gone stale: a change that is both real and large."""
        y = self.as_numbers(y).ravel()
        weight = labels.as_weights(sample_weight, len(y))
        self.check_numbers(y, weight > 0)
        if not len(y):
            raise ValueError("There are no new labels to compare.")
        y, weight, bins = y[weight > 0], weight[weight > 0], self.binning.to_numpy()
        rows = weight.sum() ** 2 / (weight**2).sum()
        seen = np.bincount(bins.bucket_of(y), weight, len(bins.mass)) / weight.sum()
        statistic = 2 * rows * special.rel_entr(seen, bins.mass).sum()
        p_value = float(special.chdtrc(max(len(seen) - 1, 1), statistic))
        smoothed = (rows * seen + bins.mass) / (rows + 1)
        psi = float((smoothed - bins.mass) @ np.log(smoothed / bins.mass))
        outside = float(np.average((y < bins.low[0]) | (y > bins.high[-1]), weights=weight))
        return Drift((p_value < 0.01 and psi > 0.1) or outside > 0.01, psi, p_value, outside)

    def _index(self, y: Array) -> Array:
        return self.binning.bucket_of(backend.of(y).floating(y))
