"""log P(outcome ≥ y), the likelihood of a right-censored label."""

from dataclasses import dataclass
from typing import ClassVar

import mpmath
import numpy as np
import pytest
from scipy import special

from lossfit import backend, heads
from lossfit import distributions as d
from lossfit.distributions import tails
from lossfit.distributions.base import POSITIVE

torch = pytest.importorskip("torch")

EDGES = [0.0, 1.0, 2.0, 5.0, 9.0]
REAL = [-300.0, -9.0, -1.0, 0.3, 0.300001, 2.0, 9.0, 300.0]
AMOUNTS = [-1.0, 0.0, 1e-20, 0.01, 1.0, 4.0, 60.0, 1e5]
COUNTS = [-1.0, 0.0, 0.5, 1.0, 3.0, 3.2, 40.0, 1e4]
SHARES = [-1.0, 0.0, 1e-20, 0.01, 0.3, 0.5, 0.9, 0.999]


def both_ends(mu, concentration, zero, one):
    inner = d.Hurdle(d.Beta(mu, concentration, check=False), logit=one, at=1, check=False)
    return d.Hurdle(inner, logit=zero, check=False)


def mixture(loc, scale, logit):
    parts = [d.LogNormal(loc, scale, check=False), d.Gamma(scale, scale, check=False)]
    return d.Mixture(parts, logits=backend.of(loc).stack([logit, -logit]), check=False)


def buckets(*logits):
    return heads.Buckets(edges=EDGES).distribution(backend.of(logits[0]).stack(logits))


def plain(family):
    return lambda *parameters: family(*parameters, check=False)


CASES = {
    "normal": (plain(d.Normal), (0.3, 1.5), REAL),
    "laplace": (plain(d.Laplace), (0.3, 1.5), REAL),
    "student_t": (plain(d.StudentT), (0.3, 1.5, 4.0), REAL),
    "lognormal": (plain(d.LogNormal), (0.3, 0.5), AMOUNTS),
    "gamma": (plain(d.Gamma), (2.0, 0.7), AMOUNTS),
    "beta": (plain(d.Beta), (0.3, 40.0), SHARES),
    "poisson": (plain(d.Poisson), (3.0,), COUNTS),
    "geometric": (plain(d.Geometric), (3.0,), COUNTS),
    "negative_binomial": (plain(d.NegativeBinomial), (3.0, 1.5), COUNTS),
    "hurdle": (both_ends, (0.3, 4.0, 1.0, 2.0), [*SHARES[:-1], 1.0]),
    "mixture": (mixture, (0.3, 0.5, 0.4), AMOUNTS),
    "binned": (buckets, (0.3, -1.0, 0.5, 0.0), [-1.0, 0.0, 0.5, 1.0, 1.7, 5.0, 6.0, 8.99]),
}


def arrays(name):
    make, parameters, y = CASES[name]
    y = np.reshape(y, (2, 4))
    return make, [np.full(y.shape, value) for value in parameters], y


def by_torch(make, parameters, y):
    parameters = [torch.tensor(values, requires_grad=True) for values in parameters]
    found = make(*parameters)._log_at_least(torch.tensor(y))
    return found.detach(), torch.autograd.grad(found.sum(), parameters)


def by_jax(make, parameters, y):
    jax = pytest.importorskip("jax")

    def total(parameters, y):
        found = make(*parameters)._log_at_least(y)
        return found.sum(), found

    compiled = jax.jit(
        jax.grad(total, has_aux=True), compiler_options={"xla_backend_optimization_level": 0}
    )
    return compiled(parameters, y)[::-1]


def by_tensorflow(make, parameters, y):
    tf = pytest.importorskip("tensorflow")
    parameters = [tf.constant(values) for values in parameters]
    with tf.GradientTape() as tape:
        tape.watch(parameters)
        found = make(*parameters)._log_at_least(tf.constant(y))
    return found, tape.gradient(found, parameters)


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_chance_of_more_plus_the_atom(name):
    make, parameters, y = arrays(name)
    distribution = make(*parameters)
    found = distribution._log_at_least(y)
    wanted = d.Distribution._log_at_least(distribution, y)
    assert np.isfinite(found).all()
    seen = wanted > -700
    np.testing.assert_allclose(found[seen], wanted[seen], rtol=1e-7, atol=1e-8)
    if name not in ("normal", "laplace", "student_t"):
        assert (found[y <= 0] == 0).all()


@pytest.mark.parametrize("name", CASES)
def test_autodiff_agrees_with_central_differences(name):
    make, parameters, y = arrays(name)
    for k, found in enumerate(by_torch(make, parameters, y)[1]):
        up, down = (
            make(*(p + step * (j == k) for j, p in enumerate(parameters)))._log_at_least(y)
            for step in (1e-5, -1e-5)
        )
        np.testing.assert_allclose(found, (up - down) / 2e-5, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "library"),
    [(name, library) for name in CASES for library in (by_torch, by_tensorflow)]
    # JAX compiles each one. These reach all the array functions.
    + [(name, by_jax) for name in ("mixture", "negative_binomial", "binned")],
)
def test_every_library_agrees_in_single_precision(name, library):
    make, parameters, y = arrays(name)
    parameters, y = [p.astype(np.float32) for p in parameters], y.astype(np.float32)
    wanted, slopes = by_torch(make, [p.astype(float) for p in parameters], y.astype(float))
    found, gradients = library(make, parameters, y)
    assert np.asarray(found).dtype == np.float32
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(np.array(gradients), np.array(slopes), rtol=2e-3, atol=1e-4)


SHAPES = np.geomspace(0.01, 1e6, 25)
LEVELS = np.array([1e-30, 1e-9, 1e-3, 0.03, 0.2, 0.4, 0.5, 0.6, 0.8, 0.97, 0.999, 1 - 1e-9])


def test_the_gamma_function_matches_scipy_for_all_shapes():
    shape, level = np.meshgrid(SHAPES, LEVELS)
    x = np.clip(special.gammainccinv(shape, level), 1e-200, None)
    np.testing.assert_allclose(
        tails.log_gamma(shape, x, above=True), np.log(special.gammaincc(shape, x)), atol=1e-7
    )


def test_the_beta_function_matches_scipy_for_all_shapes():
    a, b, level = np.meshgrid(SHAPES, SHAPES, LEVELS)
    x = np.clip(special.betaincinv(a, b, level), 1e-200, 1 - 1e-12)
    np.testing.assert_allclose(
        tails.log_beta_below(a, b, x, 1 - x), np.log(special.betainc(a, b, x)), atol=1e-7
    )


def test_far_tails_match_mpmath():
    def log_of(function, *arguments):
        return float(mpmath.log(function(*arguments, regularized=True)))

    one = np.ones(1)
    found = [
        d.Gamma(3 * one, 3)._log_at_least(5000 * one),
        d.Poisson(2 * one)._log_at_least(900 * one),
        d.NegativeBinomial(2 * one, 6)._log_at_least(2000 * one),
        d.StudentT(0 * one, 1, 300)._log_at_least(1000 * one),
    ]
    wanted = [
        log_of(mpmath.gammainc, 3, 5000),
        log_of(mpmath.gammainc, 900, 0, 2),
        log_of(mpmath.betainc, 2000, 6, 0, 0.25),
        log_of(mpmath.betainc, 150, 0.5, 0, 300 / (300 + 1e6)) - np.log(2),
    ]
    np.testing.assert_allclose(np.ravel(found), wanted, rtol=1e-10)


@pytest.mark.parametrize(
    "head", [heads.Buckets(8), heads.Buckets(8, refine=True), heads.Ordinal(8)], ids=repr
)
def test_fitted_buckets_with_atoms_and_tails(head):
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(600) < 0.5, rng.choice([0.0, 2.0], 600), rng.lognormal(size=600))
    head = head.fitted(labels)
    y = np.concatenate([labels[:100], [-1.0, 0.0, 2.0, labels.max()], head.binning.high[:-1]])
    distribution = head.distribution(rng.normal(size=(len(y), head.n_outputs)))
    wanted = d.Distribution._log_at_least(distribution, y)
    np.testing.assert_allclose(distribution._log_at_least(y), wanted, atol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_an_ordinal_upper_tail_keeps_its_digits_in_single_precision(link):
    y = np.arange(1.0, 7.0)
    head = heads.Ordinal(link=link).fitted(np.tile(y, 50))
    raw = np.tile([-25.0, 0.0], (6, 1))
    wanted = head.distribution(raw)._log_at_least(y)
    assert wanted[-1] < -25
    found = head.distribution(torch.tensor(raw).float())._log_at_least(torch.tensor(y).float())
    np.testing.assert_allclose(found, wanted, rtol=1e-5)


@pytest.mark.parametrize("bound", [2.0, 6.0, 9.0, 1e6])
def test_unlikely_buckets_keep_their_gradient(bound):
    logits = [np.float32([value]) for value in (0, 0, -200, -300)]
    found, gradients = by_torch(buckets, logits, np.float32([bound]))
    assert -310 < found < -199
    assert gradients[2 if bound < 5 else 3] == pytest.approx(1)


def test_a_family_without_its_own_formula_refuses_tensors_by_name():
    @dataclass(eq=False, repr=False)
    class Exponential(d.Distribution):
        mu: object
        parameters: ClassVar = {"mu": POSITIVE}

        def terms(self, y):
            return d.Terms(lambda: y / self.mu + np.log(self.mu), None, None)

        def _cdf(self, y):
            return -np.expm1(-y / self.mu)

    assert Exponential(np.array([2.0]))._log_at_least(np.array([3.0])) == pytest.approx(-1.5)
    with pytest.raises(ValueError, match="Exponential"):
        Exponential(torch.ones(1))._log_at_least(torch.ones(1))
