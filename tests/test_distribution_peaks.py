"""Modes, highest-density sets, and the picture that shows them."""

import numpy as np
import pytest
from distribution_cases import ALL, RATINGS
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from lossfit import distributions as d
from lossfit import heads

HEADS = {
    "ordinal": heads.Ordinal(),
    "buckets": heads.Buckets(),
    "refined": heads.Buckets(refine=True),
}
every_model = pytest.mark.parametrize("model", [*HEADS, "blend"])


def predicted(model, y):
    """Distributions around a head's best constant, as unsteady as a fitted model's."""
    if model == "blend":
        bell = d.StudentT(np.median(y), y.std(), 5)
        parts = [predicted("ordinal", y), predicted("refined", y), bell]
        return d.Mixture(parts, [0.5, 0.4, 0.1])
    head = HEADS[model].fitted(y)
    return head.distribution(np.random.default_rng(0).normal(0, 0.15, (20, head.n_outputs)))


def yellow_light(rng, rows):
    return np.where(rng.random(rows) < 0.55, rng.normal(0, 1, rows), rng.normal(14, 2, rows))


@every_model
@pytest.mark.parametrize("rows", [500, 5000])
@pytest.mark.parametrize("truth", [stats.norm(), stats.gamma(2), stats.lognorm(1), stats.t(3)])
def test_one_peak_gives_one_mode_and_one_interval(model, rows, truth):
    dist = predicted(model, truth.rvs(rows, random_state=1))
    assert dist.modes().shape == (20, 1)
    assert dist.highest_density(0.9).shape == (20, 1, 2)
    assert truth.pdf(dist.mode()).min() > 0.6 * truth.pdf(np.linspace(-1, 3, 100)).max()


@every_model
@pytest.mark.parametrize("rows", [500, 5000])
def test_a_car_stops_or_goes(model, rows):
    dist = predicted(model, yellow_light(np.random.default_rng(2), rows))
    assert_allclose(dist.modes(), np.tile([0, 14], (20, 1)), atol=1.5)
    assert_allclose(dist.mode(), 0, atol=1)
    assert_allclose(dist.highest_density(0.8), np.tile([[-2, 2], [12, 16]], (20, 1, 1)), atol=1.5)


@every_model
@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_peaks_of_buckets_do_not_depend_on_units(model, unit):
    y = np.maximum(yellow_light(np.random.default_rng(3), 1000), 0)
    plain, scaled = predicted(model, y), predicted(model, unit * y)
    assert_allclose(scaled.modes() / unit, plain.modes(), rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_atom_and_hill_rank_by_probability_in_any_units(unit):
    dist = d.Hurdle(d.Gamma(10 * unit, 20), [0.01, 0.1, 0.6])
    for same in (dist, d.Mixture([dist])):  # the closed form, and the search
        assert_allclose(same.modes() / unit, [[9.5, np.nan], [9.5, 0], [0, 9.5]], rtol=1e-6)


def test_mixture_peaks():
    dist = d.Mixture(
        [d.Normal(0, 1), d.Normal([20, 20, 1], 1)], [[0.3, 0.7], [0.99, 0.01], [0.5] * 2]
    )
    assert_allclose(dist.modes(), [[20, 0], [0, np.nan], [0.5, np.nan]], atol=1e-5)
    assert_allclose(dist[1].modes(min_mass=0.001), [0, 20], atol=1e-5)
    ends = dist[0].highest_density(0.9)
    assert_allclose(dist[0].log_prob(ends.ravel()), dist[0].log_prob(ends[0, 0]), atol=0.06)


def test_peaks_on_opposite_sides_of_a_circle():
    dist = d.Mixture([d.VonMises(0, 20, 360), d.VonMises(180, 20, 360)], [0.4, 0.6])
    assert_allclose(np.cos(np.radians(dist.modes())), [-1, 1])
    arcs = dist.highest_density(0.9)
    assert_allclose(arcs[np.argsort(arcs[:, 0])], [[158, 202], [340, 20]], atol=1.5)


def test_peaks_of_counts():
    dist = d.Mixture([d.Poisson([2.5, 2.5]), d.Poisson([30.5, 1e5 + 0.5])])
    assert_allclose(dist.modes(), [[2, 30], [2, 1e5]], rtol=1e-4)
    assert (dist.modes() % 1 == 0).all()
    assert_array_equal(d.Poisson(4.5).highest_density(0.8), [[2, 7]])
    assert (dist.highest_density(0.9) % 1 == 0).all()


def test_neighbouring_ratings_share_a_peak():
    dist = d.Binned(RATINGS, [[0.05, 0.1, 0.3, 0.4, 0.15], [0.3, 0.05, 0.05, 0.2, 0.4]])
    assert_array_equal(dist.modes(), [[4, np.nan], [5, 1]])
    assert_array_equal(dist.highest_density(0.8), [[[3, 5], [np.nan] * 2], [[1, 1], [4, 5]]])


def test_given_edges_are_taken_as_exact():
    dist = d.Binned([0, 1, 2, 3], [0.35, 0.25, 0.4])
    assert_allclose(dist.modes(), [2.5, 0.5])
    assert_allclose(dist.highest_density(0.75), [[0, 1], [2, 3]])


def test_u_shaped_beta_peaks_at_both_ends():
    assert_array_equal(d.Beta([0.4, 0.6, 0.5], [1, 1, 4]).modes(), [[0, 1], [1, 0], [0.5, np.nan]])


@pytest.mark.parametrize("case", ALL.values(), ids=ALL)
def test_plot_marks_the_statistics(case):
    row, ax = case.dist[2], Figure().subplots()
    assert row.plot(ax) is ax
    lines = {line.get_label().split()[0].rstrip("s"): line.get_xdata() for line in ax.lines}
    assert_allclose([lines["mean"][0], lines["median"][0]], [row.mean(), row.median()])
    assert_allclose(lines["mode"], row.modes())
    assert {"density", "exact value"} & {text.get_text() for text in ax.get_legend().get_texts()}
