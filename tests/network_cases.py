"""Fitted heads and batches for the tests of networks, with NumPy's answers to compare with."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
from head_cases import CASES, labels_for
from numpy.testing import assert_allclose

from lossfit import backend, heads

ROWS = 48
DEFAULTS = CASES[: len(heads.names())]
NAMED = [heads.get(name) for name in heads.names()]  # some of these need context
# With the defaults, these reach every formula.
OPTIONS = [
    heads.Buckets(smoothing="gaussian", refine=True, n_basis=3),
    heads.Buckets(smoothing="two_hot", n_buckets=12),
    heads.Ordinal(link="probit"),
]
# Each head, and whether some of its labels are censored.
WITH_CONTEXT = [(case, False) for case in NAMED if case.reads]
WITH_CONTEXT += [(case, True) for case in NAMED + OPTIONS if case.takes_censoring]


class Expectile(heads.Head):
    """A user's head, with no gradient of its own."""

    name = "test_expectile"

    def row_loss(self, raw, y):
        error = y - raw[..., 0]
        return backend.of(raw).where(error > 0, 0.9 * error**2, 0.1 * error**2)

    def estimate(self, raw):
        return raw[..., 0]


class Batch(NamedTuple):
    head: heads.Head
    raw: np.ndarray
    y: np.ndarray
    weight: np.ndarray  # a third of them 0


@cache
def batch_for(case, rows=ROWS):
    return _batch(case, rows, None)


@cache
def context_batch_for(case, censor):
    """A batch, and its rows' context by name."""
    rng = np.random.default_rng(1)
    context = {case.reads: rng.integers(1, 17, 400) / 2} if case.reads else {}
    batch = _batch(case, ROWS, context)
    if censor:
        context["censored"] = (rng.random(400) < 0.4).astype(float)
    return batch, {name: x[:ROWS] for name, x in context.items()}


def _batch(case, rows, context):
    """Values that single precision holds exactly. Raw outputs run from zero to far out."""
    rng, y = np.random.default_rng(0), labels_for(case, max(rows, 400)).astype(np.float32)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "variant='youtube'")
        head = case.fitted(y, context=context)
    if head.shared is not None:
        head = head.with_shared(rng.normal(0, 0.2, head.shared.shape).astype(np.float32))
    size = np.resize([0.0, 0.3, 1.0, 3.0], rows)[:, None]
    raw = size * rng.normal(size=(rows, head.n_outputs))
    weight = rng.uniform(0.5, 2, rows) * (np.arange(rows) % 3 > 0)
    return Batch(head, *(x.astype(np.float32).astype(float) for x in (raw, y[:rows], weight)))


def shared_gradient(head, raw, y, weight):
    return head.terms(raw, head.encode(y, raw)).shared_gradient(weight)


def assert_close(found, expected, tolerance=2e-3):
    """By default, to what single precision allows. NaN never matches."""
    found, expected = backend.to_numpy(found), backend.to_numpy(expected)
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 10, equal_nan=False)
