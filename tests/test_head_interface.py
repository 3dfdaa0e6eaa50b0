"""Names, options, messages, and heads that users write."""

import dataclasses

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from lossfit import backend, distributions, heads
from lossfit.heads import registry


class LogCosh(heads.Head):
    name = "log_cosh"
    sharpness: float = 1.0

    def row_loss(self, raw, y):
        error = self.sharpness * (raw[..., 0] - y)
        return backend.of(raw).softplus(2 * error) - error

    def estimate(self, raw):
        return raw[..., 0]


class Bell(heads.Head):
    name = "bell"
    n_outputs = 2

    def make_distribution(self, raw):
        return distributions.Normal(raw[..., 0], backend.of(raw).exp(raw[..., 1]))


def test_only_circular_heads_have_a_period():
    assert heads.VonMises().period == 360
    assert heads.Normal().period is heads.Mixture().period is None
    assert heads.Mixture(family="von_mises").period == 360
    assert heads.Mixture(family="von_mises", period=24).period == 24


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("zlin", {}, "Did you mean 'ziln'"),
        ("huber", {"threshold": 1}, "Its options: delta"),
        ("huber", {"delta": 0}, "delta must be a number"),
        ("buckets", {"n_buckets": 2.5}, "n_buckets must be a whole number"),
        ("buckets", {"edges": [3, 1]}, "increasing"),
        ("buckets", {"edges": "quantile"}, "edges must be one of"),
        ("buckets", {"atoms": [np.nan]}, "atoms must be"),
        ("buckets", {"width": 1}, "set smoothing too"),
        ("buckets", {"refine": True, "within": "uniform"}, "drop within"),
        ("ordinal", {"link": "cloglog"}, "link must be one of"),
        ("ordinal", {"order": ["a", "a"]}, "different levels"),
        ("weighted_logistic", {"variant": "x"}, "variant must be one of"),
        ("von_mises", {"period": 0}, "period must be a number"),
        ("mixture", {"k": 1}, "k must be a whole number"),
        ("mixture", {"family": "poisson"}, "family must be one of"),
        ("mixture", {"period": 360}, "set family='von_mises'"),
        ("tweedie", {"power": 2}, "power must be a number"),
        ("quantile", {"levels": [5, 95]}, "Each level must be a number"),
    ],
)
def test_a_bad_name_or_option_is_explained(name, options, message):
    with pytest.raises(ValueError, match=message):
        heads.get(name, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "no labels"),
        (([1, 2], [1]), "1 entries for 2 rows"),
        (([1, 2], [1, -1]), "not negative"),
        (([1, 2], [0, 0]), "zero for every row"),
        (([1, 1e200],), "within ±1e100"),
        (([1, 2], None, [30, 60]), "takes no context"),
    ],
)
def test_bad_arguments_to_fitted_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        heads.MSE().fitted(*arguments)


def test_a_point_head_names_the_heads_with_a_distribution():
    with pytest.raises(ValueError, match=r"point head.*ziln"):
        heads.Tweedie().distribution(np.zeros(1))


def test_fitting_returns_a_new_immutable_head():
    unfitted = heads.Mixture(family="gamma")
    head = unfitted.fitted([1.0, 2.0, 5.0])
    assert head.is_fitted
    assert not unfitted.is_fitted
    with pytest.raises(dataclasses.FrozenInstanceError):
        head.k = 3


@pytest.mark.parametrize("head", [LogCosh(sharpness=2.0), Bell()], ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_users_head_gets_numerical_derivatives(head, dtype):
    rng = np.random.default_rng(0)
    y, raw = rng.normal(size=100), rng.normal(0, 0.5, (100, head.n_outputs)).astype(dtype)
    head, tensor = head.fitted(y), torch.tensor(raw, requires_grad=True)
    head.loss(tensor, y).sum().backward()
    terms = head.terms(raw, head.encode(y, raw))
    assert terms.gradient().dtype == terms.curvature().dtype == dtype
    assert_allclose(terms.gradient(), tensor.grad, rtol=1e-4, atol=1e-5)
    assert (terms.curvature() > 0).all()
    assert_allclose(head.predict(raw), raw[:, 0])


def test_a_registered_head_is_found_by_name_and_loads(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", dict(registry._REGISTERED))
    heads.register(LogCosh)
    head = heads.get("log_cosh", sharpness=3.0).fitted([1.0, 2.0])
    assert heads.from_dict(head.to_dict()) == head
    with pytest.raises(ValueError, match="already belongs to MSE"):
        heads.register(type("Other", (heads.Head,), {"name": "mse"}))
