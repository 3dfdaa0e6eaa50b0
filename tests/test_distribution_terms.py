"""Losses and their derivatives, against PyTorch's autodiff."""

import math

import numpy as np
import pytest
import torch
from distribution_cases import DF, KAPPA, LOC, MU, NEAR, SCALE, SHAPE, SHARE, SIGMA, TOTAL
from numpy.testing import assert_allclose
from scipy import stats

from lossfit import backend
from lossfit import distributions as d

LOGIT = np.array([-2.0, 0.0, 0.5, 3.0])


def pair(family):
    def build(first, second, *rest):
        logits = backend.of(first).stack([first, second])
        return d.Mixture([family(*rest[:2]), family(*rest[2:])], logits=logits)

    return build


def share(zero, one, *beta):
    return d.Hurdle(d.Hurdle(d.Beta(*beta), logit=one, at=1), logit=zero)


def compass(loc, concentration):
    return d.VonMises(loc, concentration, 360)


# The builder, its parameters, and which of them have the Fisher information for a curvature.
FAMILIES = {
    "normal": (d.Normal, (LOC, SCALE), [0, 1]),
    "laplace": (d.Laplace, (LOC, SCALE), [0, 1]),
    "student_t": (d.StudentT, (LOC, SCALE, DF / 2), [0, 1, 2]),
    "lognormal": (d.LogNormal, (LOC / 50, SIGMA), [0, 1]),
    "gamma": (d.Gamma, (MU, SHAPE), [0, 1]),
    "beta": (d.Beta, (SHARE, TOTAL), [0, 1]),
    "poisson": (d.Poisson, (MU,), [0]),
    "geometric": (d.Geometric, (MU,), [0]),
    "negative_binomial": (d.NegativeBinomial, (MU, SHAPE), [0]),
    "von_mises": (compass, (LOC, KAPPA), [0, 1]),
    "zi_gamma": (lambda t, *p: d.Hurdle(d.Gamma(*p), logit=t), (LOGIT, MU, SHAPE), [0, 1, 2]),
    "share": (share, (LOGIT, -LOGIT, SHARE, TOTAL), [0, 1, 2, 3]),
    "normals": (pair(d.Normal), (LOGIT, -LOGIT, LOC, SCALE, NEAR, SIGMA), []),
    "gammas": (pair(d.Gamma), (LOGIT, -LOGIT, MU, SHAPE, NEAR, TOTAL), []),
    "directions": (pair(compass), (LOGIT, -LOGIT, LOC, KAPPA, NEAR, SHAPE), []),
}
EXTREMES = {
    "nearly normal": (d.StudentT, (0, 1, 1e6), 1.5),
    "wild label": (d.StudentT, (0, 1e-3, 3), 1e12),
    "narrow gamma": (d.Gamma, (1, 65536), 1 + 2**-8),
    "narrow beta": (d.Beta, (0.25, 65536), 0.25 + 2**-9),
    "tiny share": (d.Beta, (1e-6, 3), 0.5),
    "large count": (d.Poisson, (1e6,), 1001000),
    "unexpected zero": (d.Poisson, (1e9,), 0),
    "unexpected count": (d.Poisson, (1e-7,), 1000),
    "nearly Poisson": (d.NegativeBinomial, (5, 1e6), 7),
    "widely spread": (d.NegativeBinomial, (1e6, 0.5), 3e6),
    "long wait": (d.Geometric, (1e8,), 3e8),
    "nearly uniform": (d.VonMises, (0, 1e-6), 1),
    "nearly a point": (d.VonMises, (0, 1e6), 2**-9),
}
every_family = pytest.mark.parametrize("name", FAMILIES)


def autodiff(build, parameters, y, dtype=torch.float64):
    leaves = [torch.tensor(p, dtype=dtype, requires_grad=True) for p in parameters]
    terms = build(*leaves).terms(torch.tensor(y, dtype=dtype))
    loss = terms.loss()
    return terms, loss.detach(), torch.autograd.grad(loss.sum(), leaves)


def single_precision(build, parameters, y):
    return build(*parameters)._map(np.float32).terms(np.float32(y))


@every_family
def test_gradient_matches_autodiff(name):
    build, parameters, _ = FAMILIES[name]
    dist = build(*parameters)
    for y in dist.quantile([0.01, 0.3, 0.6, 0.99]).T:
        terms, (native, loss, gradient) = dist.terms(y), autodiff(build, parameters, y)
        assert_allclose(terms.loss(), -dist.log_prob(y), rtol=1e-12, atol=1e-12)
        assert_allclose(terms.loss(), loss, rtol=1e-10, atol=1e-12)
        assert_allclose(terms.gradient(), np.array(gradient), rtol=1e-6, atol=1e-10)
        assert_allclose(torch.stack(native.gradient()).detach(), terms.gradient(), atol=1e-10)
        assert_allclose(torch.stack(native.curvature()).detach(), terms.curvature(), rtol=1e-7)


@every_family
def test_curvature_is_positive_and_the_information_where_known(name):
    build, parameters, exact = FAMILIES[name]
    dist = build(*parameters)
    scores, step = np.linspace(-5, 5, 20000 if isinstance(dist, d.Hurdle) else 1000, retstep=True)
    y, weight = dist.quantile(stats.norm.cdf(scores)).T, stats.norm.pdf(scores) * step
    terms = build(*(np.broadcast_to(p, y.shape) for p in parameters)).terms(y)
    curvature, squares = weight @ terms.curvature(), weight @ np.square(terms.gradient())
    assert (curvature > 0).all()
    assert_allclose(curvature[exact], squares[exact], rtol=0.05)
    assert (curvature > squares / 1.1).all()  # so a Newton step never overshoots on average


@every_family
def test_single_precision_stays_single(name):
    build, parameters, _ = FAMILIES[name]
    y = build(*parameters).quantile(0.7)
    exact, terms = build(*parameters).terms(y), single_precision(build, parameters, y)
    found = np.array([terms.loss(), *terms.gradient(), *terms.curvature()])
    assert found.dtype == np.float32
    expected = [exact.loss(), *exact.gradient(), *exact.curvature()]
    assert_allclose(found, expected, rtol=2e-3, atol=2e-5)


@pytest.mark.parametrize("name", EXTREMES)
def test_single_precision_at_extreme_parameters(name):
    build, parameters, y = EXTREMES[name]
    exact, terms = build(*parameters).terms(np.float64(y)), single_precision(build, parameters, y)
    _, loss, gradient = autodiff(build, parameters, y, torch.float32)
    assert_allclose([terms.loss(), loss], exact.loss(), rtol=1e-4)
    assert_allclose(terms.curvature(), exact.curvature(), rtol=1e-2)
    assert np.isfinite(gradient).all()
    # Links are logarithmic, so errors count in proportion to each parameter.
    size = np.maximum(parameters, 1e-3)
    assert_allclose(size * terms.gradient(), size * exact.gradient(), rtol=1e-3, atol=1e-3)


def test_gradient_where_a_count_meets_its_mean():
    for build, parameters in [(d.Poisson, (3.0,)), (d.NegativeBinomial, (3.0, 2.0))]:
        for y in (2.0, 3.0):
            expected = build(*parameters).terms(np.float64(y)).gradient()
            assert_allclose(autodiff(build, parameters, y)[2], expected, atol=1e-10)


def test_unused_branch_of_a_hurdle_has_no_gradient():
    def ziln(logit, mu, sigma):
        return d.Hurdle(d.LogNormal(mu, sigma), logit=logit)

    _, loss, gradient = autodiff(ziln, (-math.log(3), 0.0, 1.0), 0.0)
    assert loss == pytest.approx(0.2877, abs=1e-4)
    assert_allclose(gradient, [0.25, 0, 0])


def test_vanishing_mixture_weight():
    dist = d.Mixture([d.Normal(0, 1), d.Normal(50, 1)], [0, 1])
    assert dist.log_prob(0) == pytest.approx(-1250.92, abs=0.005)
    assert_allclose([dist.mean(), dist.median(), dist.mode(), dist.std()], [50, 50, 50, 1])
    _, loss, gradient = autodiff(pair(d.Normal), (-1e4, 0, 0, 1, 50, 1), 0.0, torch.float32)
    assert loss == pytest.approx(1250.92, abs=0.005)
    assert_allclose(gradient, [0, 0, 0, 0, 50, -2499], rtol=1e-5)


@pytest.mark.parametrize(("concentration", "log_density"), [(1e-6, -1.8379), (1e6, 5.9888)])
def test_extreme_concentration(concentration, log_density):
    dist = d.VonMises(1.0, concentration)
    assert dist.log_prob(1.0) == pytest.approx(log_density, abs=1e-4)
    _, loss, gradient = autodiff(d.VonMises, (1.0, concentration), 1.0, torch.float32)
    assert loss == pytest.approx(-log_density, abs=1e-4)
    assert_allclose(gradient, dist.terms(np.float64(1)).gradient(), rtol=1e-3)
    assert np.mean(dist.cdf(dist.sample(2000, random_state=0)) < 0.3) == pytest.approx(
        0.3, abs=0.04
    )
    assert dist.cdf(dist.quantile(0.9)) == pytest.approx(0.9)
