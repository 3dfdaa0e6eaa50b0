"""Each family's formula against an outside reference, and its start against the truth."""

import numpy as np
import pytest
import torch
from head_cases import labels_for
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from lossfit import heads

ROWS = 20_000


def start(head):
    return head.distribution(np.zeros(head.n_outputs))


def constant(head):
    return head.predict(np.zeros(head.n_outputs))


def softplus(x):
    return np.logaddexp(0, x)


def hurdle(logit, y, log_density):
    return np.where(y > 0, softplus(-logit) - log_density, softplus(logit))


def beta_loss(y, above_zero, below_one, mean, size):
    mean, size = special.expit(mean), np.exp(size)
    between = stats.beta.logpdf(y, mean * size, (1 - mean) * size)
    return hurdle(above_zero, y, -hurdle(below_one, 1 - y, between))


def von_mises_loss(y, along, across, gain):
    reference = stats.vonmises(np.hypot(along, across) * np.exp(gain), np.arctan2(across, along))
    return -reference.logpdf(np.radians(y)) - np.log(np.pi / 180)


def mixture_loss(y, first, second, a, b, c, d):
    parts = [
        first + stats.norm.logpdf(y, a, np.exp(b)),
        second + stats.norm.logpdf(y, c, np.exp(d)),
    ]
    return np.logaddexp(first, second) - np.logaddexp(*parts)


exp = np.exp
TEXTBOOK = {
    "mse": lambda y, a: (y - a) ** 2,
    "mae": lambda y, a: np.abs(y - a),
    "huber": lambda y, a: special.huber(1.0, y - a),
    "ziln": lambda y, p, a, b: hurdle(p, y, stats.lognorm.logpdf(y, softplus(b), scale=exp(a))),
    "zi_gamma": lambda y, p, a, b: hurdle(p, y, stats.gamma.logpdf(y, exp(b), scale=exp(a - b))),
    "weighted_logistic": lambda y, a: -y * special.log_expit(a) - special.log_expit(-a),
    "normal": lambda y, a, b: -stats.norm.logpdf(y, a, exp(b)),
    "laplace": lambda y, a, b: -stats.laplace.logpdf(y, a, exp(b)),
    "student_t": lambda y, a, b, c: -stats.t.logpdf(y, 2 + exp(c), a, exp(b)),
    "lognormal": lambda y, a, b: -stats.lognorm.logpdf(y, softplus(b), scale=exp(a)),
    "gamma": lambda y, a, b: -stats.gamma.logpdf(y, exp(b), scale=exp(a - b)),
    "beta": beta_loss,
    "poisson": lambda y, a: -stats.poisson.logpmf(y, exp(a)),
    "geometric": lambda y, a: -stats.geom.logpmf(y + 1, special.expit(-a)),
    "negative_binomial": lambda y, a, b: -stats.nbinom.logpmf(y, exp(b), special.expit(b - a)),
    "von_mises": von_mises_loss,
    "mixture": mixture_loss,
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_an_unfitted_head_is_the_textbook_formula(name):
    head = heads.get(name)
    y, raw = labels_for(head, 200), np.random.default_rng(0).uniform(-2, 2, (200, head.n_outputs))
    assert_allclose(head.loss(raw, y), TEXTBOOK[name](y, *raw.T), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("normal", stats.norm(50, 3)),
        ("laplace", stats.laplace(-4, 0.2)),
        ("student_t", stats.t(4, 1000, 20)),
        ("lognormal", stats.lognorm(0.8, scale=30)),
        ("gamma", stats.gamma(2.5, scale=7)),
        ("beta", stats.beta(2, 7)),
        ("beta", stats.beta(0.7, 0.6)),
        ("beta", stats.beta(3, 30_000)),
        ("poisson", stats.poisson(120)),
        ("geometric", stats.geom(0.02, loc=-1)),
        ("negative_binomial", stats.nbinom(3, 0.01)),
    ],
)
def test_recovers_its_own_family(name, truth):
    found = start(heads.get(name).fitted(truth.rvs(ROWS, random_state=0)))
    levels = [0.01, 0.1, 0.5, 0.9, 0.99]
    assert_allclose(found.quantile(levels), truth.ppf(levels), atol=0.12 * truth.std())
    assert_allclose(found.mean(), truth.mean(), atol=0.03 * truth.std())
    assert_allclose(found.std(), truth.std(), rtol=0.04)


@pytest.mark.parametrize(
    ("name", "amount"), [("ziln", stats.lognorm(1.2, scale=30)), ("zi_gamma", stats.gamma(0.7))]
)
@pytest.mark.parametrize("zeros", [0.0, 0.6])
def test_a_hurdle_recovers_its_own_family(name, amount, zeros):
    y = amount.rvs(ROWS, random_state=0) * (np.arange(ROWS) >= zeros * ROWS)
    found = start(heads.get(name).fitted(y))
    assert_allclose(found.prob_zero(), zeros, atol=1e-9)
    assert_allclose(found.sf(amount.ppf([0.1, 0.9])) / (1 - zeros), [0.9, 0.1], atol=0.01)


def test_student_t_finds_the_degrees_of_freedom_and_keeps_them_above_two():
    head = heads.StudentT().fitted(stats.t(4).rvs(ROWS, random_state=0))
    assert start(head).params["df"] == pytest.approx(4, abs=0.3)
    assert np.isfinite(head.distribution(np.array([0, 0, -1e4])).std())


def test_beta_takes_zero_and_one_as_atoms():
    y = np.concatenate([np.zeros(200), np.ones(100), stats.beta(2, 2).rvs(700, random_state=0)])
    head = heads.Beta().fitted(y)
    assert_allclose(np.exp(start(head).log_prob([0.0, 1.0])), [0.2, 0.1])
    assert_allclose(constant(head), y.mean(), atol=0.005)
    raw, nearly = np.zeros((2, 4), np.float32), np.array([1e-60, 1 - 1e-12])
    assert_allclose(head.gradient(raw, nearly)[:, :2], head.gradient(raw, [0.5, 0.5])[:, :2])


@pytest.mark.parametrize("name", ["normal", "laplace", "student_t", "lognormal", "gamma", "beta"])
def test_a_scale_can_shrink_for_a_sharp_signal(name):
    head = heads.get(name)
    y = labels_for(head, 1000)
    head = head.fitted(y[(y != 0) & (y != 1)])
    raw = np.zeros(head.n_outputs)
    raw[3 if name == "beta" else 1] = 1e4 if name in ("gamma", "beta") else -1e4
    narrow, wide = (np.ptp(head.distribution(x).interval(0.5)) for x in (raw, 0 * raw))
    assert narrow < 2e-4 * wide


@pytest.mark.parametrize("name", ["ziln", "zi_gamma", "tweedie", "negative_binomial", "ordinal"])
def test_nearly_all_zeros_keep_their_total(name):
    y = np.append(np.zeros(19_980), np.random.default_rng(0).poisson(20, 20))
    assert constant(heads.get(name).fitted(y)) == pytest.approx(y.mean(), rel=0.02)


@pytest.mark.parametrize("name", ["mae", "huber", "student_t", "mixture", "buckets", "ordinal"])
def test_one_wild_label_hardly_moves_a_robust_head(name):
    y = np.random.default_rng(0).normal(10, 1, 2000)
    head = heads.get(name).fitted(np.append(y, 1e12))
    centre = start(head).median() if head.has_distribution else constant(head)
    assert centre == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("mse", 1), ("mae", 0), ("normal", 1), ("poisson", 1), ("tweedie", 1), ("buckets", 1)],
)
def test_weights_give_the_heads_own_optimum(name, expected):
    assert constant(heads.get(name).fitted([0, 10], [9, 1])) == pytest.approx(expected)


def test_ziln_mean_follows_the_formula_and_cannot_explode():
    raw = np.array([0.3, 1.0, 0.5])
    assert_allclose(heads.ZILN().predict(raw), special.expit(0.3) * exp(1 + softplus(0.5) ** 2 / 2))
    y = labels_for(heads.ZILN(), 2000)
    assert y.mean() < heads.ZILN().fitted(y).predict(np.array([0, 0, 14.0])) < y.max()


def test_rounding_noise_in_place_of_zeros_does_not_explode_zilns_mean():
    y = labels_for(heads.ZILN(), 2000)
    y[:100] = 1e-15
    assert constant(heads.ZILN().fitted(y)) < np.e * y.max()


@pytest.mark.parametrize("name", ["ziln", "zi_gamma"])
def test_a_zero_label_leaves_the_amount_alone(name):
    raw = torch.tensor([special.logit(0.25), 0.3, -0.2], requires_grad=True)
    loss = heads.get(name).loss(raw, 0.0)
    loss.backward()
    assert loss.item() == pytest.approx(0.2877, abs=1e-4)
    assert_allclose(raw.grad, [0.25, 0, 0])


def test_half_precision_survives_an_error_of_400():
    assert heads.MSE().loss(np.array([400], np.float16), np.float16(0)) == 160_000


def test_hubers_threshold_is_on_the_residual_in_the_labels_units():
    head = heads.Huber(delta=3.0).fitted(np.linspace(900, 1100, 101))
    pull = head.gradient(np.zeros((4, 1)), [999.0, 998.0, 997.0, 500.0])[:, 0]
    assert_allclose(pull / pull[0], [1, 2, 3, 3])


def test_weighted_logistic_is_unbiased():
    y = labels_for(heads.WeightedLogistic(), 1000)
    assert_allclose(constant(heads.WeightedLogistic().fitted(y)), y.mean())


def test_youtube_variant_warns_with_the_size_of_its_bias():
    y = np.array([0.0, 2.0, 4.0, 6.0])
    with pytest.warns(UserWarning, match="4 times too high"):
        head = heads.WeightedLogistic(variant="youtube").fitted(y)
    assert_allclose(constant(head), y.mean() / 0.25)
    with pytest.raises(ValueError, match="needs zero labels"):
        head.fitted(y + 1)


@pytest.mark.filterwarnings("error")
def test_youtube_variant_is_quiet_where_positives_are_rare():
    head = heads.WeightedLogistic(variant="youtube").fitted(np.append(np.zeros(99), 50))
    assert_allclose(constant(head), 0.5 / 0.99)


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
def test_tweedie_is_half_the_deviance(power):
    head = heads.Tweedie(power)
    y, raw = labels_for(head, 200), np.random.default_rng(0).normal(size=(200, 1))
    expected = mean_tweedie_deviance(y, head.predict(raw), power=power) / 2
    assert_allclose(head.loss(raw, y).mean(), expected)


def test_quantile_loss_is_the_sum_of_pinball_losses():
    head = heads.Quantile(levels=[0.9, 0.2])
    y, raw = labels_for(head, 200), np.random.default_rng(0).normal(size=(200, 3))
    assert head.levels == (0.2, 0.5, 0.9)
    expected = sum(mean_pinball_loss(y, raw[:, k], alpha=a) for k, a in enumerate(head.levels))
    assert_allclose(head.loss(raw, y).mean(), expected)


def test_quantiles_start_from_the_labels_and_cannot_cross():
    y = labels_for(heads.Quantile(), 1001)
    head = heads.Quantile(levels=[0.1, 0.25, 0.9]).fitted(y)
    assert_allclose(head.quantiles(np.zeros(4)), np.quantile(y, head.levels))
    raw = np.random.default_rng(0).normal(0, 5, (200, 4))
    assert (np.diff(head.quantiles(raw)) >= 0).all()
    assert_allclose(head.quantiles(torch.tensor(raw)), head.quantiles(raw))
    assert_allclose(head.predict(raw), head.quantiles(raw)[:, 2])


@pytest.mark.parametrize("period", [360, 24, 2 * np.pi])
@pytest.mark.parametrize("concentration", [0.5, 8, 1e5])
def test_von_mises_recovers_a_direction_across_the_wrap(period, concentration):
    turns = np.random.default_rng(0).vonmises(-0.1, concentration, ROWS) / (2 * np.pi)
    head = heads.VonMises(period).fitted(turns * period % period)
    assert constant(head) / period == pytest.approx(1 - 0.1 / (2 * np.pi), abs=0.01)
    assert start(head).params["concentration"] == pytest.approx(concentration, rel=0.05)


def test_von_mises_ignores_whole_turns():
    y = labels_for(heads.VonMises(), 100)
    head, raw = heads.VonMises().fitted(y), np.ones((100, 3), np.float32)
    assert_allclose(head.loss(raw, y + 360e6), head.loss(raw, y - 360), rtol=1e-5)


@pytest.mark.parametrize("marginal", [[0, 90, 180, 270], [0, 180], [-10, 0, 10]], ids=str)
def test_newton_steps_turn_von_mises_to_any_direction(marginal):
    head, centres = heads.VonMises().fitted(marginal), np.arange(0.0, 360, 15)
    y, raw = centres[:, None] + [-0.5, 0.5], np.zeros((len(centres), 3))
    for _ in range(150):
        rows = np.repeat(raw[:, None], 2, axis=1)
        terms = head.terms(rows, head.encode(y, rows))
        raw -= 0.2 * np.clip(terms.gradient().sum(1) / terms.curvature().sum(1), -2, 2)
    assert_allclose((head.predict(raw) - centres + 180) % 360 - 180, 0, atol=0.01)
    assert_allclose(head.distribution(raw).params["concentration"], np.radians(0.5) ** -2, 0.01)


@pytest.mark.parametrize(("concentration", "log_density"), [(1e-6, -1.8379), (1e6, 5.9888)])
def test_von_mises_at_extreme_concentrations(concentration, log_density):
    raw = torch.tensor([1.0, 0.0, np.log(concentration)], requires_grad=True)
    loss = heads.VonMises(2 * np.pi).loss(raw, 0.0)
    loss.backward()
    assert -loss.item() == pytest.approx(log_density, abs=1e-3)
    assert raw.grad.isfinite().all()


MIXTURES = {
    "normal": [(0.9, stats.norm(0, 1)), (0.06, stats.norm(12, 0.5)), (0.04, stats.norm(25, 2))],
    "laplace": [(0.3, stats.laplace(-5, 1)), (0.7, stats.laplace(5, 0.3))],
    "lognormal": [(0.5, stats.lognorm(0.3, scale=1)), (0.5, stats.lognorm(0.6, scale=50))],
    "gamma": [(0.25, stats.gamma(2, scale=1)), (0.75, stats.gamma(30, scale=1))],
    "von_mises": [(0.6, stats.vonmises(20, loc=0)), (0.4, stats.vonmises(8, loc=2.5))],
}


@pytest.mark.parametrize("family", MIXTURES)
def test_a_mixture_starts_at_the_true_components(family):
    truth, rng = MIXTURES[family], np.random.default_rng(0)
    y = np.concatenate([part.rvs(round(share * ROWS), random_state=rng) for share, part in truth])
    period = 2 * np.pi if family == "von_mises" else None
    found = start(heads.Mixture(len(truth), family, period).fitted(y))
    exact = np.log(sum(share * part.pdf(y) for share, part in truth))
    assert found.log_prob(y).mean() == pytest.approx(exact.mean(), abs=0.003)


@pytest.mark.parametrize("family", MIXTURES)
@pytest.mark.parametrize("values", [[7.0], [100.0, 110.0], [3.0] * 50 + [*range(1, 9)]], ids=len)
def test_components_neither_coincide_nor_collapse_on_repeated_labels(family, values):
    head = heads.Mixture(3, family).fitted(np.repeat(values, 20))
    own = np.reshape(head.parameters(np.zeros(head.n_outputs))[3:], (3, -1))
    assert not any(np.allclose(own[k], own[k - 1], rtol=1e-3, atol=0) for k in range(3))
    assert start(head).log_prob(values).max() < 10


def test_a_vanishing_mixture_weight_keeps_its_log_density():
    raw = np.array([-1e4, 0, 0, 0, 50, 0], np.float32)
    assert heads.Mixture().loss(raw, 0.0) == pytest.approx(1250.92, abs=0.01)
