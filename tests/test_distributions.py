"""Every distribution against outside oracles, and against itself."""

import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from distribution_cases import ALL, ON_A_CIRCLE, ON_A_LINE, ROWS, quadrature
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

LEVELS = np.array([1e-6, 0.003, 0.05, 0.2, 0.37, 0.5, 0.62, 0.8, 0.95, 0.997, 1 - 1e-6])
STATISTICS = {
    "mean": lambda dist: dist.mean(),
    "std": lambda dist: dist.std(),
    "median": lambda dist: dist.median(),
    "mode": lambda dist: dist.mode(),
    "prob_zero": lambda dist: dist.prob_zero(),
    "cdf": lambda dist: dist.cdf(1.0),
    "sf": lambda dist: dist.sf(1.0),
    "log_prob": lambda dist: dist.log_prob(1.0),
    "crps": lambda dist: dist.crps(1.0),
    "expect": lambda dist: dist.expect(np.tanh),
    "interval": lambda dist: dist.interval(0.8)[1],
}


def sweep(cases, needs="dist"):
    chosen = {name: case for name, case in cases.items() if getattr(case, needs) is not None}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def rows_of(case):
    return [case.dist[row] for row in range(ROWS)]


def labels(dist):
    return dist.quantile(LEVELS).T


def mass_at(row, y):
    return row.cdf(y) - row.cdf(np.nextafter(y, -np.inf))


@sweep(ALL, needs="scipy")
def test_agrees_with_scipy(case):
    dist, oracle = case.dist, case.scipy
    log_prob = oracle.logpmf if dist._whole else oracle.logpdf
    for y in [*labels(dist), np.full(ROWS, -7.5), np.full(ROWS, 2.5)]:
        assert_allclose(dist.cdf(y), oracle.cdf(y), rtol=1e-9)
        assert_allclose(dist.sf(y), oracle.sf(y), rtol=1e-8)
        assert_allclose(dist.log_prob(y), log_prob(y), rtol=1e-9, atol=1e-10)
    assert_allclose(labels(dist), oracle.ppf(LEVELS[:, None]), rtol=1e-8, atol=1e-12)
    assert_allclose(dist.mean(), oracle.mean())
    assert_allclose(dist.std(), oracle.std())


@sweep(ALL, needs="crps")
def test_crps_agrees_with_scoringrules(case):
    for y in labels(case.dist):
        assert_allclose(case.dist.crps(y), case.crps(y), rtol=1e-5)


@sweep(ON_A_LINE)
def test_quantile_inverts_cdf(case):
    slack = 1e-5 * np.minimum(LEVELS, 1 - LEVELS)
    for row in rows_of(case):
        found = row.quantile(LEVELS)
        assert (np.diff(found) >= 0).all()
        assert (row.cdf(found) >= LEVELS - slack).all()
        assert (row.cdf(np.nextafter(found, -np.inf)) <= LEVELS + slack).all()
        assert_allclose(row.cdf(found) + row.sf(found), 1, rtol=1e-10)


@sweep(ON_A_LINE)
def test_extreme_levels_are_the_ends_of_the_support(case):
    low, high = case.dist.quantile([0, 1]).T
    assert_allclose(case.dist.cdf(np.nextafter(low, -np.inf)), 0, atol=1e-15)
    assert_allclose(case.dist.sf(high), 0, atol=1e-15)
    assert (low <= case.dist.quantile(1e-9)).all()


@sweep(ON_A_LINE)
def test_moments_match_quadrature(case):
    for row in rows_of(case):
        centre, cap = row.median(), row.quantile(0.8)
        x, weight = quadrature(row, centre, cap)
        tail = np.where(x > centre, row.sf(x), -row.cdf(x)) * weight
        assert row.mean() == pytest.approx(centre + tail.sum(), rel=1e-6, abs=1e-6)
        assert row.std() ** 2 == pytest.approx(2 * tail @ (x - centre) - tail.sum() ** 2, rel=3e-3)
        assert row.expect(lambda y: y) == pytest.approx(row.mean(), abs=1e-4 * row.std())
        capped = row.expect(lambda y, cap=cap: np.minimum(y, cap))
        assert capped == pytest.approx(centre + tail[x < cap].sum(), abs=2e-4 * row.std())


@sweep(ON_A_LINE)
def test_crps_matches_quadrature(case):
    for row in rows_of(case):
        for y in [*row.quantile([0.02, 0.55]), row.mean() + 3.3 * row.std(), -4.5]:
            x, weight = quadrature(row, y)
            assert row.crps(y) == pytest.approx(weight @ (row.cdf(x) - (x >= y)) ** 2, rel=5e-4)


@sweep(ON_A_LINE)
def test_log_prob_is_the_mass_at_atoms_and_the_density_elsewhere(case):
    for row in rows_of(case):
        y = row.quantile(LEVELS[2:-2] + 0.001)
        mass, step = mass_at(row, y), 1e-7 * row.std()
        density = (row.cdf(y + step) - row.cdf(y - step)) / (2 * step)
        assert_allclose(np.exp(row.log_prob(y)), np.where(mass > 1e-9, mass, density), rtol=1e-4)
        assert row.prob_zero() == pytest.approx(mass_at(row, 0.0), abs=1e-12)


@sweep(ON_A_LINE)
def test_infinite_and_missing_labels(case):
    row, y = case.dist[1], np.array([-np.inf, np.inf, np.nan])
    assert_allclose(row.cdf(y), [0, 1, np.nan], atol=1e-14)
    assert_allclose(row.sf(y), [1, 0, np.nan], atol=1e-14)
    assert_array_equal(row.log_prob(y), [-np.inf, -np.inf, np.nan])
    assert_array_equal(row.crps(y), [np.inf, np.inf, np.nan])


@sweep(ALL)
def test_samples_pass_a_fit_test(case):
    draws = case.dist.sample(2000, random_state=0)
    assert_array_equal(draws, case.dist.sample(2000, random_state=0))
    for row, y in zip(rows_of(case), draws, strict=True):
        # Spreading each atom evenly over its jump makes the levels uniform.
        levels = row.cdf(y) - np.random.default_rng(1).random(len(y)) * mass_at(row, y)
        assert stats.kstest(levels, "uniform").pvalue > 1e-4


@sweep(ON_A_LINE)
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_highest_density_holds_its_coverage(case, coverage):
    for row, pieces in zip(rows_of(case), case.dist.highest_density(coverage), strict=True):
        low, high = pieces[~np.isnan(pieces[:, 0])].T
        held = (row.cdf(high) - row.cdf(low) + mass_at(row, low)).sum()
        heaviest_end = mass_at(row, np.concatenate([low, high])).max()
        assert coverage - 1e-4 <= held <= coverage + heaviest_end + 1e-4
        assert (low[1:] > high[:-1]).all()
        if case.scipy is not None:
            assert (high - low).sum() <= np.ptp(row.interval(coverage)) * 1.001 + row._whole


@sweep(ALL, needs="scipy")
def test_mode_is_the_likeliest_outcome(case):
    assert_array_equal(case.dist.mode(), case.dist.modes()[:, 0])
    for row in rows_of(case):
        mode, others = row.mode(), row.quantile(np.linspace(0.001, 0.999, 200))
        if row.log_prob(mode) > -np.inf:
            assert row.log_prob(mode) >= row.log_prob(others).max() - 1e-9
        else:  # a pole at an end of the support
            assert mode in row.quantile([0, 1])


@sweep(ON_A_CIRCLE)
def test_circular_statistics_match_quadrature(case):
    x = np.arange(0.05, 360, 0.1)
    arcs = 180 - np.abs(180 - x)
    for row in rows_of(case):
        chance = np.exp(row.log_prob(x)) * 0.1
        resultant = chance @ np.exp(1j * np.radians(x))
        assert chance.sum() == pytest.approx(1)
        assert row.mean() == pytest.approx(np.angle(resultant, deg=True) % 360)
        assert row.std() == pytest.approx(np.degrees(np.sqrt(-2 * np.log(abs(resultant)))))
        assert row.expect(lambda y: np.cos(np.radians(y))) == pytest.approx(resultant.real)
        apart = np.fft.irfft(np.abs(np.fft.rfft(chance)) ** 2)
        spread = apart @ (180 - np.abs(180 - (x - 0.05)))
        for y in (0, 90, 171, 350, 725):
            distance = chance @ np.roll(arcs, 10 * y)
            assert row.crps(y) == pytest.approx(distance - spread / 2, rel=2e-3)


@sweep(ON_A_CIRCLE)
def test_circular_intervals_are_arcs(case):
    x = np.arange(0.005, 360, 0.01)
    for row in rows_of(case):
        chance, found = np.exp(row.log_prob(x)) * 0.01, row.quantile(LEVELS)
        assert ((found >= 0) & (found < 360)).all()
        assert_allclose(row.cdf(found), LEVELS, rtol=1e-6)
        assert_allclose(row.sf(found + 720), 1 - LEVELS, rtol=1e-5)
        for arcs in ([row.interval(0.8)], row.highest_density(0.8)):
            held = sum(chance[(x - low) % 360 < (high - low) % 360].sum() for low, high in arcs)
            assert held == pytest.approx(0.8, abs=2e-3)
        assert row.log_prob(row.mode()) >= row.log_prob(x).max() - 1e-9


@sweep(ALL)
def test_rows_are_independent(case):
    dist, mask = case.dist, np.array([True, False, False, True])
    for name, statistic in STATISTICS.items():
        whole = statistic(dist)
        assert whole.shape == (ROWS,)
        for rows in (2, mask, slice(0), np.array([[3, 1], [0, 0]])):
            part = statistic(dist[rows])
            assert np.shape(part) == whole[rows].shape, name
            assert_allclose(part, whole[rows], rtol=1e-7, atol=1e-9, err_msg=name)


@sweep(ALL)
def test_shapes_of_statistics_with_axes_of_their_own(case):
    for dist in (case.dist, case.dist[0], case.dist[:0]):
        assert dist.quantile([0.1, 0.5, 0.9]).shape == (*dist.shape, 3)
        assert dist.sample(5, random_state=0).shape == (*dist.shape, 5)
        assert dist.modes().shape[:-1] == dist.shape
        assert np.delete(dist.highest_density().shape, -2).tolist() == [*dist.shape, 2]


@sweep(ALL)
@pytest.mark.parametrize("method", ["cdf", "sf", "log_prob", "crps"])
def test_labels_never_broadcast_across_rows(case, method):
    for shape in [(ROWS, 1), (ROWS + 1,)]:
        with pytest.raises(ValueError, match="one for each row"):
            getattr(case.dist, method)(np.ones(shape))


@sweep(ALL)
def test_survives_pickling(case):
    before = case.dist.median()
    assert_array_equal(pickle.loads(pickle.dumps(case.dist)).median(), before)


@sweep(ALL)
def test_torch_parameters_give_tensors_with_gradients(case):
    leaves = []

    def leaf(values):
        leaves.append(torch.tensor(np.array(values), requires_grad=True))
        return leaves[-1]

    native, y = case.dist._map(leaf), case.dist.quantile(0.7)
    log_prob = native.log_prob(torch.tensor(y))
    assert_allclose(log_prob.detach(), case.dist.log_prob(y), rtol=1e-9)
    assert_allclose(native.mean().detach(), case.dist.mean(), atol=1e-12)
    assert_allclose(native.crps(y).numpy(), case.dist.crps(y))
    (log_prob + native.mean()).sum().backward()
    assert all(torch.isfinite(values.grad).all() for values in leaves)


@pytest.mark.parametrize(
    ("name", "rows", "statistic"),
    [
        ("ziln", 1_000_000, "crps"),
        ("binned", 1_000_000, "median"),
        ("normals", 1_000_000, "median"),
        ("blend", 50_000, "median"),
        ("normal", 20_000, "expect"),
        ("normals", 1_500, "mode"),
    ],
)
def test_many_rows_need_little_more_memory_than_the_result(name, rows, statistic):
    dist = ALL[name].dist[1]._broadcast((rows,))
    tracemalloc.start()
    found = STATISTICS[statistic](dist)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < found.nbytes + 30e6
    assert_allclose(found[[0, -1]], STATISTICS[statistic](dist[0]), rtol=1e-7, atol=1e-12)
