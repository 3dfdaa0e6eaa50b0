"""Far tails, extreme parameters, and mistakes."""

import mpmath as mp
import numpy as np
import pytest
from distribution_cases import ALL, FINE, binned
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from lossfit import distributions as d
from lossfit.distributions.lookup import Lookup


def incomplete_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def t_tail(df, z):
    return incomplete_beta(mp.mpf(df) / 2, 0.5, df / (df + mp.mpf(z) ** 2)) / 2


@pytest.mark.parametrize(
    ("dist", "y", "exact"),
    [
        (d.Normal(1, 2), 61, lambda: mp.ncdf(-30)),
        (d.Laplace(1, 2), 601, lambda: mp.exp(-300) / 2),
        (d.LogNormal(0, 1), 1e12, lambda: mp.ncdf(-mp.log(1e12))),
        (d.Gamma(2, 0.5), 1600, lambda: mp.gammainc(0.5, 400, regularized=True)),
        (d.Beta(0.2, 50), 0.999, lambda: incomplete_beta(40, 10, 1 - mp.mpf(0.999))),
        (d.Poisson(3), 120, lambda: mp.gammainc(121, 0, 3, regularized=True)),
        (d.Geometric(3), 900, lambda: mp.mpf(0.75) ** 901),
        (d.NegativeBinomial(3, 2), 600, lambda: incomplete_beta(601, 2, mp.mpf(3) / 5)),
        (d.Hurdle(d.LogNormal(0, 1), 0.75), 1e9, lambda: mp.ncdf(-mp.log(1e9)) / 4),
        (d.Mixture([d.Normal(0, 1), d.Laplace(0, 1)]), 200, lambda: mp.exp(-200) / 4),
        (d.Binned([0, 1, 2], [1, 1e-40]), 1.5, lambda: 5e-41),
        (
            d.VonMises(0, 40),
            2,
            lambda: (
                mp.quad(lambda x: mp.exp(40 * mp.cos(x)), mp.linspace(2, mp.pi, 9))
                / (2 * mp.pi * mp.besseli(0, 40))
            ),
        ),
    ],
)
def test_far_tail_agrees_with_mpmath(dist, y, exact):
    with mp.workdps(40):
        assert_allclose(dist.sf(y), float(exact()), rtol=1e-9)


@pytest.mark.parametrize("df", [0.3, 1, 2.5, 17, 300])
def test_student_t_agrees_with_mpmath_everywhere(df):
    z = np.array([1e-9, 0.3, 1, 2.5, 6, 30] + [1e3, 1e12] * (df < 20))
    with mp.workdps(40):
        exact = [float(t_tail(df, x)) for x in z]
    assert_allclose(d.StudentT(0, 1, df).sf(z), exact, rtol=1e-9)


def test_student_t_with_few_degrees_of_freedom():
    dist = d.StudentT(2, 1, [0.4, 0.8, 1, 2])
    assert_array_equal(dist.mean(), 2)
    assert_array_equal(dist.std(), np.inf)
    exact = [
        float(2 * mp.quad(lambda x, df=df: t_tail(df, x) ** 2, [0, 1, 1e3, 1e9, mp.inf]))
        for df in (0.8, 1, 2)
    ]
    assert_allclose(dist.crps(2), [np.inf, *exact], rtol=1e-4)


@pytest.mark.parametrize("mu", [1e-4, 0.5, 30, 1e5])
@pytest.mark.parametrize("k", [0.02, 0.5, 1.5, 40, 1e6])
def test_negative_binomial_crps_is_its_sum(mu, k):
    mu = min(mu, 2000 * k)  # keeps the sum short
    dist = d.NegativeBinomial(mu, k)
    first, last = dist.quantile([1e-12, 1 - 1e-10])
    counts, y = np.arange(first, last + 1), dist.quantile(0.9) + 1
    assert_allclose(dist.crps(y), ((dist.cdf(counts) - (counts >= y)) ** 2).sum(), rtol=2e-5)


@pytest.mark.parametrize(
    "dist", [d.Poisson(1e9), d.NegativeBinomial(1e7, 0.3), d.NegativeBinomial(2, 1e-3)]
)
def test_counts_of_any_size(dist):
    levels = np.array([1e-9, 0.3, 0.999, 1 - 1e-9])
    found = dist.quantile(levels)
    assert (dist.cdf(found) >= levels - 1e-13).all()
    assert (dist.cdf(found - 1) < levels).all()
    assert dist.expect(lambda y: y) == pytest.approx(dist.mean(), rel=1e-2)
    ((low, high),) = dist.highest_density(0.9)
    assert low % 1 == high % 1 == 0
    assert dist.cdf(high) - dist.cdf(low - 1) >= 0.9 - 1e-9


@pytest.mark.parametrize(
    "components",
    [
        [d.Normal(0, 1e-9), d.Normal(1e9, 1e3)],
        [d.Normal(1e9, 1), d.Laplace(1e9 + 5, 1)],
        [d.StudentT(0, 1, 0.5), d.Normal(3, 0.01)],
        [d.Gamma(1, 0.05), d.LogNormal(0, 5)],
        [d.Beta(0.01, 3), d.Beta(0.5, 1e5)],
        [d.Poisson(1e6), d.Geometric(0.1)],
        [d.Hurdle(d.Gamma(1, 1), 1), d.Hurdle(d.Gamma(1, 1), 0.999)],
        [d.Binned([0, 1], [1]), d.Binned([5, 6], [1])],
    ],
)
def test_mixture_quantiles_of_very_different_components(components):
    dist = d.Mixture(components, [0.3, 0.7])
    levels = np.array([1e-8, 1e-3, 0.1, 0.299, 0.3, 0.301, 0.6, 0.9999, 1 - 1e-8])
    slack = 1e-5 * np.minimum(levels, 1 - levels)
    for found in (dist.quantile(levels), np.array([dist.quantile(level) for level in levels])):
        assert (dist.cdf(np.nextafter(found, np.inf)) >= levels - slack).all()
        assert (dist.cdf(np.nextafter(found, -np.inf)) <= levels + slack).all()


def test_mixture_quantiles_land_exactly_on_atoms():
    dist = ALL["blend"].dist
    for row in map(dist.__getitem__, range(len(dist))):
        for atom in (0.0, 5.0):
            jump = row.cdf(atom) - np.exp(row.log_prob(atom)) * np.array([0.999, 0.5, 0])
            assert_array_equal(row.quantile(jump), atom)


def test_mixture_over_one_binning_is_the_average_of_its_chances():
    first, second = binned(FINE, 0), binned(d.Binning(*map(np.copy, FINE)), 1)
    dist = d.Mixture([first, second], [0.25, 0.75])
    average = d.Binned(FINE, 0.25 * first.raw + 0.75 * second.raw)
    assert_allclose(dist.quantile([0.3, 0.9]), average.quantile([0.3, 0.9]), rtol=1e-13)
    assert_allclose(dist.crps(3), average.crps(3), rtol=1e-13)
    assert_allclose(dist.params["weights"][0], [0.25, 0.75])


def test_unused_component_lends_neither_atoms_nor_infinities():
    parts = [d.Hurdle(d.StudentT(0, 1, 1.5), 0.5), d.Normal(0, 1)]
    dist = d.Mixture(parts, [[0, 1], [0.5, 0.5]])
    assert_allclose(dist.log_prob(0), [-0.5 * np.log(2 * np.pi), np.log(0.25)])
    assert_allclose(dist.std(), [1, np.inf])


@pytest.mark.parametrize("even", [False, True])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1), (0, 1e-60), (-5, 1e60)])
def test_lookup_is_a_sorted_search(even, shift, scale):
    rng = np.random.default_rng(0)
    knots = np.sort(shift + scale * np.round(rng.standard_cauchy(300), 1))
    values = np.concatenate([knots, shift + scale * rng.standard_cauchy(5700)]).reshape(3, -1).T
    expected = np.maximum(np.searchsorted(knots, values, side="right") - 1, 0)
    with np.errstate(over="ignore"):
        assert_array_equal(Lookup(knots, even)(values), expected)


ROW = d.Normal([0, 1], 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: d.Normal(np.nan, 1), "loc must be finite"),
        (lambda: d.Normal(np.zeros((3, 1)), np.ones(3)), "one for each row"),
        (lambda: d.Laplace(0, [1, -2]), "scale must be positive.*-2"),
        (lambda: d.StudentT(0, 1, 0), "df must be positive"),
        (lambda: d.LogNormal(0, np.inf), "sigma must be positive and finite"),
        (lambda: d.Gamma(0, 1), "mu must be positive"),
        (lambda: d.Beta(1, 2), "mu must be strictly between 0 and 1"),
        (lambda: d.Poisson(-1), "mu must be positive"),
        (lambda: d.NegativeBinomial(1, 0), "concentration must be positive"),
        (lambda: d.VonMises(0, 1, 0), "period must be positive"),
        (lambda: d.VonMises(0, 1, [1, 2]), "period must be one number"),
        (lambda: d.Hurdle(ROW, 1.5), "prob_zero must be between 0 and 1"),
        (lambda: d.Hurdle(ROW), "either prob_zero or logit"),
        (lambda: d.Hurdle(d.Poisson(1), 0.5), "continuous amount"),
        (lambda: d.Hurdle(d.Hurdle(ROW, 0.5), 0.5), "already has an atom"),
        (lambda: d.Binned([0, 2, 1], [0.5, 0.5]), "increasing"),
        (lambda: d.Binned([0, 1, 2], [0.5, 0.6]), "total of probabilities must be 1"),
        (lambda: d.Binned([0, 1, 2], [1.0]), "Expected 2 probabilities"),
        (lambda: d.Mixture([]), "at least one"),
        (lambda: d.Mixture(ROW), "list of distributions"),
        (lambda: d.Mixture([ROW, ROW], [1]), "Expected 2 weights"),
        (lambda: d.Mixture([ROW, ROW], [1.5, -0.5]), "weights must be at least 0"),
        (lambda: d.Mixture([ROW, ROW], [2, 1]), "total of weights must be 1"),
        (lambda: d.Mixture([ROW, ROW], logits=[np.nan, 0]), "logits must be"),
        (lambda: d.Mixture([ROW, ROW], logits=[-np.inf, -np.inf]), "total weight"),
        (lambda: d.Mixture([ROW], [1], logits=[0]), "not both"),
        (lambda: d.Mixture([ROW, d.Normal([0, 1, 2], 1)]), "same rows"),
        (lambda: d.Mixture([ROW, d.VonMises([0, 1], 1)]), "line"),
        (lambda: d.Mixture([d.VonMises(0, 1, 24), d.VonMises(0, 1)]), "one period"),
        (lambda: ROW.quantile(95), "between 0 and 1"),
        (lambda: ROW.interval(90), "between 0 and 1"),
        (lambda: ROW.modes(min_mass=5), "between 0 and 1"),
        (lambda: ROW.sample(-1), "size must be"),
        (lambda: len(ROW[0]), "no length"),
        (lambda: ROW.plot(), r"dist\[0\]"),
    ],
)
def test_mistakes_get_clear_errors(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_expectations_hold_at_extreme_shapes():
    k = np.array([0.02, 0.3, 5, 1e7])
    capped = 3 * (special.gammainc(k + 1, k) + special.gammaincc(k, k))
    assert d.Gamma(3.0, k).expect(lambda y: np.minimum(y, 3)) == pytest.approx(capped, rel=1e-4)
    beta = d.Beta(np.array([0.5, 0.01, 0.3, 1e-4]), np.array([0.05, 1, 1e6, 1e3]))
    assert beta.expect(np.square) == pytest.approx(beta.std() ** 2 + beta.mean() ** 2, rel=1e-9)
    df = np.array([2.5, 4, 1e6])
    assert d.StudentT(0.0, 1.0, df).expect(np.square) == pytest.approx(df / (df - 2), rel=1e-5)
