"""Every option of the buckets head."""

import numpy as np
import pytest
import torch
from head_cases import EDGES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from lossfit.heads import Buckets, Ordinal

SMOOTHINGS = ["gaussian", "laplace", "two_hot"]


def amounts(rows=4000, seed=0):
    return np.random.default_rng(seed).lognormal(1, 1, rows)


def spend(rows=4000, seed=0):
    return amounts(rows, seed) * (np.random.default_rng(seed + 100).random(rows) < 0.4)


def zeros(head, rows=1):
    return np.zeros((rows, head.n_outputs))


def targets(head, y):
    """The weight that each label puts on each bucket."""
    raw = zeros(head, len(y))
    return head.probabilities(raw) - head.gradient(raw, np.array(y, dtype=float))


def atoms_of(head):
    return head.binning.low[head.binning.low == head.binning.high].tolist()


def test_default_buckets_have_equal_mass():
    y = amounts()
    head = Buckets(n_buckets=20).fitted(y)
    assert_array_equal(np.bincount(head.binning.bucket_of(y)), np.full(20, 200))


@pytest.mark.parametrize(("edges", "spacing"), [("width", np.linspace), ("log", np.geomspace)])
def test_regular_edges(edges, spacing):
    y = amounts()
    head = Buckets(n_buckets=10, edges=edges).fitted(y)
    assert_allclose(head.binning.cuts_at, spacing(y.min(), y.max(), 11)[1:-1], rtol=1e-6)


def test_given_edges_are_kept():
    assert_allclose(Buckets(edges=EDGES).fitted(amounts()).binning.cuts_at, EDGES[1:-1])


def test_given_edges_give_the_textbook_loss_unfitted():
    raw = np.random.default_rng(0).normal(size=(3, 3))
    head = Buckets(edges=[0, 1, 3, 7])
    assert_allclose(head.loss(raw, [0.5, 1.0, 5.0]), -np.diag(special.log_softmax(raw, axis=1)))
    assert_allclose(head.predict(raw), special.softmax(raw, axis=1) @ [0.5, 2, 5])


@pytest.mark.parametrize(
    "head", [Buckets(), Buckets(edges=EDGES, refine=True), Ordinal()], ids=repr
)
def test_a_head_without_buckets_asks_to_be_fitted(head):
    with pytest.raises(ValueError, match=r"head.fitted\(y\)"):
        head.loss(np.zeros((1, 2)), [1.0])


@pytest.mark.parametrize("edges", ["mass", "width", "log"])
def test_zero_and_a_cap_get_buckets_of_their_own(edges):
    y = np.minimum(spend(), 10.0)
    head = Buckets(edges=edges).fitted(y)
    start = head.distribution(zeros(head))
    assert atoms_of(head) == [0.0, 10.0]
    assert_allclose(start.prob_zero(), np.mean(y == 0), rtol=1e-4)
    assert_allclose(np.exp(start.log_prob(10.0)), np.mean(y == 10), rtol=1e-4)


def test_atoms_can_be_named_or_refused():
    assert atoms_of(Buckets(atoms=[0, 2.5]).fitted(spend())) == [0.0, 2.5]
    assert atoms_of(Buckets(atoms=[]).fitted(spend())) == []


def test_a_float32_label_finds_its_atom():
    y = np.where(spend() == 0, 9.99, amounts())
    head = Buckets().fitted(y)
    raw = torch.zeros(1, head.n_outputs)
    assert_allclose(head.loss(raw, torch.tensor([9.99])), -np.log(np.mean(y == 9.99)), rtol=1e-5)


@pytest.mark.parametrize("edges", ["mass", "width", "log", EDGES], ids=str)
def test_a_buckets_value_is_the_mean_of_its_labels(edges):
    y = spend()
    head = Buckets(edges=edges).fitted(y)
    index = head.binning.bucket_of(y)
    for bucket in np.unique(index):
        assert_allclose(head.binning.value[bucket], y[index == bucket].mean(), rtol=1e-4)
    assert_allclose(head.predict(zeros(head)), y.mean(), rtol=1e-3)


def test_uniform_buckets_take_their_midpoints():
    bins = Buckets(within="uniform").fitted(spend()).binning
    assert_allclose(bins.value, (bins.low + bins.high) / 2)


@pytest.mark.parametrize("head", [Buckets(), Buckets(refine=True), Ordinal()], ids=repr)
def test_a_label_beyond_the_edges_counts_in_the_last_bucket(head):
    y = amounts()
    head = head.fitted(y)
    raw, far = zeros(head, 2), np.array([y.max(), 100 * y.max()])
    loss, gradient = head.loss(raw, far), head.gradient(raw, far)
    assert loss[0] == loss[1]
    assert_array_equal(gradient[0], gradient[1])
    assert head.predict(-0.1 * gradient[1]) > head.predict(raw[1])


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_smoothing_never_leaks_from_or_into_the_zero_bucket(smoothing):
    y = spend()
    head = Buckets(smoothing=smoothing, width=3).fitted(y)
    weight = targets(head, y)
    assert_allclose(weight.sum(axis=1), 1)
    assert_allclose(weight[:, 0], y == 0, atol=1e-12)
    assert ((weight[y > 0] > 1e-3).sum(axis=1) > 1).all()
    assert_allclose(head.distribution(zeros(head)).prob_zero(), np.mean(y == 0))


@pytest.mark.parametrize(("name", "kernel"), [("gaussian", stats.norm), ("laplace", stats.laplace)])
def test_smoothing_integrates_its_kernel_with_a_width_in_buckets(name, kernel):
    edges = np.arange(10.0, 31.0, 2)
    expected = np.diff(kernel(13.3, 1.5 * 2).cdf(edges))
    head = Buckets(edges=edges, smoothing=name, width=1.5)
    assert_allclose(targets(head, [13.3])[0], expected / expected.sum(), atol=1e-12)


def test_two_hot_keeps_each_labels_value():
    head = Buckets(smoothing="two_hot").fitted(amounts())
    y = np.linspace(head.binning.value[0], head.binning.value[-1], 500)
    weight = targets(head, y)
    assert (weight > 1e-12).sum(axis=1).max() == 2
    assert_allclose(weight @ head.binning.value, y)


@pytest.mark.parametrize("n_basis", [None, 3])
@pytest.mark.parametrize("smoothing", [None, "gaussian"])
@pytest.mark.parametrize("edges", ["mass", "width", "log"])
def test_refined_buckets_start_with_no_gradient(edges, smoothing, n_basis):
    y, weight = spend(600), np.random.default_rng(0).uniform(0.5, 2, 600)
    head = Buckets(edges=edges, smoothing=smoothing, n_basis=n_basis, refine=True).fitted(y, weight)
    gradient = np.average(head.gradient(zeros(head, len(y)), y), axis=0, weights=weight)
    assert_allclose(gradient, 0, atol=5e-5)  # empty buckets keep a trace of mass


def best_constant(head, y):
    def objective(constant):
        raw = np.tile(constant, (len(y), 1))
        return head.loss(raw, y).mean(), head.gradient(raw, y).mean(axis=0)

    return optimize.minimize(objective, zeros(head)[0], jac=True, method="L-BFGS-B").x


def test_refine_finds_a_mean_within_a_bucket():
    y = np.random.default_rng(0).uniform(0, 100, 4000)
    group = y[(y > 28) & (y < 34)]
    plain, refined = (Buckets(n_buckets=4, refine=on).fitted(y) for on in (False, True))
    assert plain.predict(best_constant(plain, group)) == pytest.approx(37.5, abs=1)
    assert refined.predict(best_constant(refined, group)) == pytest.approx(group.mean(), abs=0.3)


def test_a_basis_has_k_outputs_and_one_for_each_atom():
    y = np.minimum(spend(), 10.0)
    assert Buckets(n_basis=3).fitted(y).n_outputs == 3 + 2
    assert Buckets().fitted(y).compact().n_outputs == 4 + 2
    assert Buckets(n_basis=3).fitted([1.0, 2.0, 3.0]).n_outputs == 3


def test_a_basis_makes_the_logits_a_polynomial_in_the_buckets_rank():
    head = Buckets(n_buckets=20, n_basis=2).fitted(amounts())
    logits = np.log(head.probabilities(np.array([0.7, -0.4])))
    assert_allclose(np.diff(logits, 3), 0, atol=1e-9)
    assert np.abs(np.diff(logits, 2)).min() > 1e-3


def test_drift_tells_when_the_edges_are_stale():
    head = Buckets().fitted(spend())
    same, dearer = head.drift(spend(seed=1)), head.drift(3 * spend(seed=1))
    assert not same.stale
    assert dearer.stale
    assert same.psi < 0.1 < dearer.psi
    assert not head.drift(spend(30, seed=2)).stale  # a small sample is noisy, not changed
    beyond = head.drift(np.append(spend(980, seed=3), np.full(20, 1e6)))
    assert beyond.stale
    assert beyond.outside == pytest.approx(0.02)
    with pytest.raises(ValueError, match="no new labels"):
        head.drift([])
