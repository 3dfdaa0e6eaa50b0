"""The watch_time head: buckets that know each video's length."""

import dataclasses
import math
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from lossfit import backend, distributions
from lossfit.backend import Array, weighted
from lossfit.distributions import Binning, Terms
from lossfit.heads import bucketing, labels, watch_time_stages
from lossfit.heads.base import Constants, Head, Target, require_range
from lossfit.heads.buckets import Buckets
from lossfit.heads.registry import register
from lossfit.heads.watch_time_stages import CLOSED, Layout

STAGES = ("first", "closing", "after")
COMPACT_BASIS = 3
BASIS_UNIT = 0.25  # logits for each unit of an output; plays are noisy, and want damped steps
MAX_BUCKETS = 512
_BUCKETS = Buckets()  # lends its softmax, to be given constants


@register
class WatchTime(Head):
    """A softmax over buckets placed by each row's video length.

    `duration` names the lengths, which are in the labels' unit; NaN or 0 means that a row has none.
    A number instead is the one length of all rows, as of an advertisement.
    `n_buckets` is about the number before the video's end, and a quarter as many follow it.
    The logits are a polynomial of `n_basis` outputs, plus up to three: for completion, for a play
    of zero, and for the time past the end. `n_basis=None` gives each bucket an output.
    """

    name = "watch_time"
    support = labels.NON_NEGATIVE
    invariances: ClassVar = ("scale",)
    duration: str | float = "duration"
    n_buckets: int = 40
    n_basis: int | None = COMPACT_BASIS

    def __post_init__(self) -> None:
        require_range("n_buckets", self.n_buckets, 2, MAX_BUCKETS, whole=True)
        if self.n_basis is not None:
            require_range("n_basis", self.n_basis, 1, 8, whole=True)
        if not isinstance(self.duration, str):
            require_range("duration, unless it names a column,", self.duration, 1e-100, 1e100)
            self.settle(invariances=())

    @property
    def reads(self) -> str | None:  # type: ignore[override]
        return self.duration if isinstance(self.duration, str) else None

    @property
    def needs_context(self) -> bool:
        return self.reads is not None

    @property
    def n_outputs(self) -> int:
        if "basis" in self.constants:
            return self.constants["basis"].shape[0]
        return sum(binning.mass.shape[0] for binning in self._binnings)

    @property
    def shaping(self) -> tuple[bool, ...]:
        if "basis" not in self.constants:
            return (False,) * self.n_outputs
        placing = 3 + int(self.constants["first_high"][0] == 0)
        return tuple(output >= placing for output in range(self.n_outputs))

    @property
    def output_names(self) -> tuple[str, ...]:
        if "basis" not in self.constants:
            return tuple(f"bucket_{k}" for k in range(self.n_outputs))
        steps = ["completion", "zero"][: 1 + int(self.constants["first_high"][0] == 0)]
        smooth = [f"shape_{k + 1}" for k in range(self.n_outputs - len(steps))]
        return (*smooth[:2], *steps, *smooth[2:])

    def check_context(self, values: np.ndarray) -> None:
        bad = (values < 0) | (values > labels.LARGEST_LABEL)
        if bad.any():
            raise ValueError(
                f"The lengths in {self.duration!r} must be positive and finite, or NaN or 0 where "
                f"unknown, but {labels.describe(values, bad)}."
            )

    def compact(self) -> Self:
        if self.n_basis is not None:
            return self
        head = dataclasses.replace(self, n_basis=COMPACT_BASIS)
        if not self.constants:
            return head
        return head.with_constants({**self.constants, **head._basis(self.constants)})

    def fit_constants(self, y: np.ndarray, weight: np.ndarray) -> Constants:
        length = self._lengths(y)
        tally = bucketing.Tally(y, weight, self.n_buckets, "auto")
        first = bucketing.fit_binning(tally, self.n_buckets, "tapered")
        layout = Layout.fitted(first, length, weight)
        place = layout.place(first, y, length)
        unit = float(np.min(length, where=length > 0, initial=layout.cuts[-1] or 1.0))
        later = watch_time_stages.later_binnings(place, weight, self.n_buckets // 4 + 2, unit)
        binnings = (first, *later)

        groups, buckets = len(layout.edge), sum(len(binning.mass) for binning in binnings)
        cell = place.group * buckets + place.number(*binnings)
        counts = np.bincount(cell, weight, groups * buckets).reshape(groups, buckets)
        # A group is placed by its rows' lengths, or by its lower end if it has none.
        lower = np.append(np.maximum(layout.cuts, unit), np.nan)
        above = np.log(np.where(length > 0, length / lower[place.group], 1.0))
        above = np.bincount(place.group, weight * above, groups) / (counts.sum(axis=1) + 1e-9)
        chances = watch_time_stages.chances(counts, layout, np.log(lower) + above, binnings)
        ranks = chances.cumsum(axis=1) - chances / 2
        mass = counts.sum(axis=1, keepdims=True) * chances / len(y) + 1e-12 * chances
        constants = {
            **layout._asdict(),
            "log_prior": np.where(chances > 0, np.log(np.maximum(chances, 1e-300)), CLOSED),
            "ranks": ranks,
            "mass": mass.sum(axis=0),
            "position": (mass * ranks).sum(axis=0) / mass.sum(axis=0),
            "skip_time": weighted.quantile(y, weight, np.array(0.25)),
        }
        for prefix, binning in zip(STAGES, binnings, strict=True):
            constants |= {f"{prefix}_{name}": x for name, x in binning._asdict().items()}
        return {**constants, **self._basis(constants)}

    def encode(self, y: Array, raw: Array) -> Target:
        binnings, y = self._binnings, backend.of(y).floating(y)
        place = self._layout.place(binnings[0], y, self._lengths(y))
        return place.number(*binnings), place.group

    def terms(self, raw: Array, target: Target) -> Terms:
        index, group = target
        return self._softmax(raw, group).terms(raw, (index,))

    def make_distribution(self, raw: Array) -> distributions.WatchTime:
        xp, length = backend.of(raw), self._lengths(raw[..., 0])
        group = self._layout.group_of(length)
        logits, stages, totals = self._softmax(raw, group)._logits(raw), [], []
        for binning in self._binnings:
            size = binning.mass.shape[0]
            own, logits = logits[..., :size], logits[..., size:]
            plain = _BUCKETS.with_constants({**binning._asdict(), "log_prior": 0 * binning.mass})
            stages.append(plain.make_distribution(own))
            totals.append(xp.logsumexp(own))
        return distributions.WatchTime(
            stages,
            xp.stack(totals),
            edge=xp.take(self.constant("edge", raw), group),
            length=xp.where(length > 0, length, math.nan),
            group=xp.like(group, raw),
            ranks=self.constants["ranks"],
            skip_time=self.constants["skip_time"],
        )

    @property
    def _binnings(self) -> list[Binning]:
        if not self.constants:
            raise ValueError(
                f"{self.name} needs its buckets first: use the head from "
                "head.fitted(y, context=lengths)."
            )
        return [
            Binning(*(self.constants[f"{stage}_{name}"] for name in Binning._fields))
            for stage in STAGES
        ]

    @property
    def _layout(self) -> Layout:
        return Layout(*(self.constants[name] for name in Layout._fields))

    def _lengths(self, template: Array) -> Array:
        """The rows' lengths, with 0 for none."""
        if self.reads is None:
            return backend.of(template).zeros_like(template) + self.duration
        length = backend.like(self.context[self.reads], template)
        return backend.of(length).where(length > 0, length, 0.0)

    def _softmax(self, raw: Array, group: Array) -> Buckets:
        """A buckets head whose prior is that of each row's length."""
        prior = backend.of(raw).take(self.constant("log_prior", raw), group)
        basis = {"basis": self.constants["basis"]} if "basis" in self.constants else {}
        return _BUCKETS.with_constants({"log_prior": prior, **basis})

    def _basis(self, constants: Mapping[str, Array]) -> Constants:
        """What each output adds to each logit: (outputs, buckets). Those that place come first."""
        if self.n_basis is None:
            return {}
        mass, rank = constants["mass"], 2 * constants["position"] - 1
        past = np.arange(len(mass)) - (len(mass) - len(constants["after_mass"]))
        is_zero = np.arange(len(mass)) < (constants["first_high"][0] == 0)
        # Made orthonormal, the smooth outputs do not repeat each other's steps.
        root = np.sqrt(mass + 0.1 / len(mass))[:, None]
        powers = np.polynomial.legendre.legvander(rank, self.n_basis)
        q, r = np.linalg.qr(root * np.column_stack([powers, np.maximum(past, 0)]))
        smooth = (q * np.sign(np.diag(r)) / root).T[1:][np.abs(np.diag(r))[1:] > 1e-6]
        steps = [step for step in (past >= 0, is_zero) if step.any()]
        return {"basis": BASIS_UNIT * np.vstack([*smooth[:2], *steps, *smooth[2:]])}
