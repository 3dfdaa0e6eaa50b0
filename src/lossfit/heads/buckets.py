"""The buckets head: regression as classification."""

import dataclasses
from typing import Self

import numpy as np

from lossfit import backend
from lossfit.backend import Array
from lossfit.distributions import Binned, Binning, Terms
from lossfit.heads import refinement
from lossfit.heads.base import Constants, Target, require_choice, require_range
from lossfit.heads.binned import MAX_BUCKETS, BinnedHead
from lossfit.heads.registry import register
from lossfit.heads.smoothing import DEFAULT_WIDTHS, soft_targets

COMPACT_BASIS = 4


@register
class Buckets(BinnedHead):
    """A softmax over buckets. Outputs: one logit for each bucket.

    `smoothing` is None, "gaussian", "laplace" or "two_hot", with `width` in buckets.
    `n_basis=k` makes the logits a polynomial of k outputs, plus one output for each atom.
    `refine=True` appends outputs for a regression within each bucket.
    """

    name = "buckets"
    smoothing: str | None = None
    width: float | None = None
    refine: bool = False
    n_basis: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("smoothing", self.smoothing, (None, *DEFAULT_WIDTHS))
        if self.width is not None:
            require_range("width", self.width, 1e-3, MAX_BUCKETS)
            if self.smoothing is None:
                raise ValueError("width is the width of the smoothing; set smoothing too.")
        if self.n_basis is not None:
            require_range("n_basis", self.n_basis, 1, 64, whole=True)
        if self.refine and self.within == "uniform":
            raise ValueError("refine=True learns the shape within a bucket; drop within='uniform'.")
        if not (isinstance(self.edges, str) or self.constants or self.refine):
            # Given edges are enough for the textbook loss: uniform buckets, equally likely.
            binning = Binning.uniform(self.edges)
            self.settle(constants=self._constants(binning, binning.mass))

    @property
    def is_fitted(self) -> bool:
        return "fitted" in self.constants

    @property
    def n_outputs(self) -> int:
        tilts = self.constants["tilt_basis"].shape[0] if "tilt_basis" in self.constants else 0
        return self._n_logits + tilts

    @property
    def shaping(self) -> tuple[bool, ...]:
        # The first two polynomials place a hill; the other outputs bend it.
        return tuple(output > 1 and "basis" in self.constants for output in range(self.n_outputs))

    @property
    def output_names(self) -> tuple[str, ...]:
        names = [f"bucket_{k}" for k in range(self._n_logits)]
        if "basis" in self.constants:
            bins = self.binning.to_numpy()
            atoms = [f"atom_{value:.15g}" for value in bins.low[bins.low == bins.high]]
            names = [f"degree_{k + 1}" for k in range(len(names) - len(atoms))] + atoms
        return (*names, *(f"tilt_{k}" for k in range(self.n_outputs - len(names))))

    @property
    def _n_logits(self) -> int:
        return self.constants.get("basis", self.binning.mass).shape[0]

    def compact(self) -> Self:
        if self.n_basis is not None:
            return self
        head = dataclasses.replace(self, n_basis=COMPACT_BASIS)
        if not self.constants:
            return head
        return head.with_constants({**self.constants, **head._bases(self.binning.to_numpy())})

    def fit_constants(self, y: np.ndarray, weight: np.ndarray) -> Constants:
        binning = self.fit_binning(y, weight)
        prior = binning.mass
        if self.smoothing is not None:
            step = 2**20 // len(prior)
            chunks = [slice(start, start + step) for start in range(0, len(y), step)]
            total = sum(weight[rows] @ self._soft(binning, y[rows], y) for rows in chunks)
            prior = np.maximum(total / weight.sum(), 1e-3 * prior.min())
        constants = self._constants(binning, prior)
        return {**constants, **refinement.fit(binning, y, weight)} if self.refine else constants

    def encode(self, y: Array, raw: Array) -> Target:
        label = self._soft(self.binning, y, raw) if self.smoothing else self._index(y)
        if not self.refine:
            return (label,)
        return label, refinement.slot_of(self, refinement.fine_binning(self).bucket_of(y), raw)

    def terms(self, raw: Array, target: Target) -> Terms:
        xp, label = backend.of(raw), target[0]
        logits = self._logits(raw)
        basis = self.constant("basis", raw) if "basis" in self.constants else None
        across = None if basis is None else xp.transposed(basis)
        known: list[Array] = []

        def moments() -> list[Array]:
            """The probabilities, and the mean of each output's basis function under them."""
            if not known:
                p = xp.softmax(logits)
                known.extend([p, p if basis is None else xp.matmul(p, across)])
            return known

        def gradient() -> Array:
            if basis is None:
                wanted = label if self.smoothing else xp.one_hot(label, logits.shape[-1], raw)
            else:
                wanted = xp.matmul(label, across) if self.smoothing else xp.take(across, label)
            return moments()[1] - wanted

        def curvature() -> Array:
            p, mean = moments()
            if basis is None:
                return xp.clip(p * (1 - p), 1e-12)
            return xp.clip(xp.matmul(p, xp.transposed(basis * basis)) - mean * mean, 1e-6)

        def loss() -> Array:
            log_p = xp.log_softmax(logits)
            return -(xp.sum(label * log_p) if self.smoothing else xp.pick(log_p, label))

        coarse = Terms(loss, gradient, curvature)
        return self._refined(coarse, raw, target[1]) if self.refine else coarse

    def probabilities(self, raw: Array) -> Array:
        """Each bucket's probability; with `refine`, that of each cell within the buckets."""
        coarse = backend.of(raw).softmax(self._logits(raw))
        return (
            refinement.cell_probabilities(self, coarse, self._tilt(raw)) if self.refine else coarse
        )

    def log_probability(self, raw: Array, index: Array) -> Array:
        xp = backend.of(raw)
        log_p = xp.log_softmax(self._logits(raw))
        if not self.refine:
            return xp.pick(log_p, index)
        slot = refinement.slot_of(self, index, raw)
        bucket = slot // refinement.CELLS
        log_share, _ = refinement.log_shares(self, self._tilt(raw), bucket)
        return xp.pick(log_p, bucket) + xp.pick(log_share, slot % refinement.CELLS)

    def make_distribution(self, raw: Array) -> Binned:
        return Binned(
            refinement.fine_binning(self) if self.refine else self.binning, raw, model=self
        )

    def _refined(self, coarse: Terms, raw: Array, slot: Array) -> Terms:
        xp, bucket, cell = backend.of(raw), slot // refinement.CELLS, slot % refinement.CELLS
        log_share, position = refinement.log_shares(self, self._tilt(raw), bucket)
        share = xp.exp(log_share)
        basis = xp.take(xp.transposed(self.constant("tilt_basis", raw)), bucket)
        mean = xp.sum(share * position)

        def curvature() -> Array:
            variance = xp.sum(share * (position - mean[..., None]) ** 2)
            return xp.concat([coarse.curvature(), variance[..., None] * basis * basis])

        return Terms(
            loss=lambda: coarse.loss() - xp.pick(log_share, cell),
            gradient=lambda: xp.concat(
                [coarse.gradient(), (mean - xp.pick(position, cell))[..., None] * basis]
            ),
            curvature=curvature,
        )

    def _logits(self, raw: Array) -> Array:
        logits = raw[..., : self._n_logits] if self.refine else raw
        if "basis" in self.constants:
            xp = backend.of(raw)
            logits = xp.matmul(xp.by_column(logits), self.constant("basis", raw))
        return logits + self.constant("log_prior", raw)

    def _tilt(self, raw: Array) -> Array:
        return backend.of(raw).matmul(raw[..., self._n_logits :], self.constant("tilt_basis", raw))

    def _soft(self, binning: Binning, y: Array, raw: Array) -> Array:
        kind = str(self.smoothing)
        return soft_targets(binning, y, raw, kind, self.width or DEFAULT_WIDTHS[kind])

    def _constants(self, binning: Binning, prior: np.ndarray) -> Constants:
        return {**binning._asdict(), "log_prior": np.log(prior), **self._bases(binning)}

    def _bases(self, binning: Binning) -> Constants:
        """Matrices of shape (outputs, buckets): for the logits, and for the tilts."""
        is_atom, unit = binning.low == binning.high, np.eye(len(binning.mass))
        bases = {"tilt_basis": unit[~is_atom] if not is_atom.all() else 0 * unit[:1]}
        if self.n_basis is not None and self.n_basis + is_atom.sum() < len(is_atom):
            polynomials = _polynomials(binning.mass, ~is_atom, self.n_basis)
            bases = {
                "basis": np.vstack([polynomials[1:], unit[is_atom]]),
                "tilt_basis": polynomials[:-1],
            }
        return {name: x for name, x in bases.items() if self.refine or name == "basis"}


def _polynomials(mass: np.ndarray, counted: np.ndarray, degree: int) -> np.ndarray:
    """Polynomials of degree 0 to `degree` in the counted buckets' rank, orthonormal under their
    mass, and zero on the other buckets."""
    # The floor keeps a nearly empty bucket's logit from swinging wildly.
    weight = np.maximum(mass[counted] / mass[counted].sum(), 0.25 / counted.sum())
    weight /= weight.sum()
    rank = 2 * (np.cumsum(weight) - weight / 2) - 1
    root = np.sqrt(weight)[:, None]
    q, r = np.linalg.qr(root * np.polynomial.legendre.legvander(rank, degree))
    polynomials = np.zeros((degree + 1, len(mass)))
    polynomials[:, counted] = (q * np.sign(np.diag(r)) / root).T
    return polynomials
