"""Labels that grow with how long a row was at risk."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch
from scipy import optimize

from lossfit import Regressor, heads, load

ABLE = [name for name in heads.names() if heads.get(name).reads == "exposure"]


def policies(rows, seed=0):
    """Features, years at risk, the count of claims, and the true yearly rate."""
    rng = np.random.default_rng(seed)
    X, years = rng.normal(size=(rows, 3)), rng.uniform(0.02, 3, rows)
    rate = np.exp(0.5 * X[:, 0] - 0.3 * X[:, 1] - 0.5)
    return X, years, rng.poisson(rate * years), rate


def labels_for(name, count):
    head = heads.get("zi_gamma" if name == "auto" else name)
    if not head.accepts(np.array([0.5])):
        return count
    shape = count + 0.3 * (not head.accepts(np.zeros(1)))
    return np.random.default_rng(1).gamma(2 * shape, 50)


@pytest.mark.parametrize(
    ("head", "family", "weigh"),
    [
        ("poisson", sm.families.Poisson(), False),
        ("tweedie", sm.families.Tweedie(var_power=1.5), True),
    ],
)
def test_a_linear_fit_agrees_with_statsmodels(head, family, weigh):
    X, years, count, _ = policies(2000)
    design, y = sm.add_constant(X), labels_for(head, count)
    if weigh:  # the actuaries' form: the yearly cost, weighted by the years
        expected = years * sm.GLM(y / years, design, family, var_weights=years).fit().mu
    else:
        expected = sm.GLM(y, design, family, exposure=years).fit().mu
    head = heads.get(head).fitted(y, context={"exposure": years})

    def loss(weights):
        return head.loss((design @ weights)[:, None], y, context=years).mean()

    raw = (design @ optimize.minimize(loss, np.zeros(4), tol=1e-10).x)[:, None]
    assert head.predict(raw, context=years) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ABLE)
def test_heads_are_centred_with_exact_gradients_and_proportional_means(name):
    _, years, count, _ = policies(400)
    y = labels_for(name, count)
    head = heads.get(name).fitted(y, context=years)
    zeros = np.zeros((len(y), head.n_outputs))
    assert np.abs(head.gradient(zeros, y, context=years).mean(axis=0)).max() < 1e-3

    raw = 0.5 * np.random.default_rng(2).normal(size=zeros.shape)
    tensor = torch.tensor(raw, requires_grad=True)
    head.loss(tensor, torch.tensor(y), context=torch.tensor(years)).sum().backward()
    assert head.gradient(raw, y, context=years) == pytest.approx(tensor.grad.numpy(), abs=1e-8)
    mean = head.predict(raw, context=years)
    for factor in (1e-6, 2, 1e6):
        assert head.predict(raw, context=factor * years) == pytest.approx(factor * mean, rel=1e-9)
    in_days = heads.get(name).fitted(y, context=365 * years)
    assert in_days.predict(raw, context=365 * years) == pytest.approx(mean, rel=1e-4)


def test_the_chance_of_no_claim_is_a_power_of_the_exposure():
    _, years, count, _ = policies(400)
    head = heads.ZIGamma().fitted(labels_for("zi_gamma", count), context=years)
    one, three = (head.distribution(np.zeros(3), context=e).prob_zero() for e in (1, 3))
    assert three == pytest.approx(one**3)


@pytest.mark.parametrize("name", [*ABLE, "auto"])
def test_totals_hold_for_short_and_long_exposures(name, engine):
    X, years, count, _ = policies(1500)
    y = labels_for(name, count)
    model = engine.regressor(name, brief=True).fit(X, y, exposure=years)
    predicted = model.predict(X, exposure=years)
    assert predicted.sum() == pytest.approx(y.sum(), rel=0.04)
    assert model.predict(X, exposure=1) * years == pytest.approx(predicted)


def test_trees_learn_the_rate():
    X, years, count, rate = policies(8000)
    found = Regressor("poisson").fit(X, count, exposure=years).predict(X, exposure=1)
    assert np.abs(found / rate - 1).mean() < 0.1


def test_a_column_is_remembered_and_is_no_feature(tmp_path):
    X, years, count, _ = policies(300)
    frame = pd.DataFrame(X, columns=list("abc")).assign(years=years)
    Regressor("poisson").fit(frame, count, exposure="years").save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert model.predict(frame.assign(years=2 * years)) == pytest.approx(2 * model.predict(frame))
    assert model.predict(frame, exposure=1) * years == pytest.approx(model.predict(frame))
    with pytest.raises(ValueError, match="no column 'years'"):
        model.predict(frame[["a", "b", "c"]])


@pytest.mark.parametrize("name", sorted(set(heads.names()) - set(ABLE)))
def test_other_heads_refuse_by_name(name):
    X, years, count, _ = policies(50)
    with pytest.raises(ValueError, match=f"{name} cannot take an exposure.*poisson"):
        Regressor(name).fit(X, count, exposure=years)


def test_exposure_is_never_dropped_or_assumed():
    X, years, count, _ = policies(50)
    with pytest.raises(ValueError, match="give these rows' exposure, or exposure=1"):
        Regressor("poisson").fit(X, count, exposure=years).predict(X)
    with pytest.raises(ValueError, match="fitted with no exposure"):
        Regressor("poisson").fit(X, count).predict(X, exposure=years)
    with pytest.raises(ValueError, match="needs each row's 'exposure'"):
        heads.Poisson().fitted(count, context=years).predict(np.zeros(1))
    with pytest.raises(ValueError, match="fitted with no exposure"):
        heads.Poisson().fitted(count).predict(np.zeros(1), context=2.0)
    with pytest.raises(ValueError, match="no context named 'years'; it reads 'exposure'"):
        heads.Poisson().fitted(count, context={"years": years})


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf])
def test_a_bad_exposure_is_named_unless_its_row_has_no_weight(bad):
    X, years, count, _ = policies(50)
    years[3] = bad
    with pytest.raises(ValueError, match=r"exposure must be positive.*index 3"):
        Regressor("poisson").fit(X, count, exposure=years)
    model = Regressor("poisson").fit(X, count, np.arange(50) != 3, exposure=years)
    with pytest.raises(ValueError, match="exposure must be positive"):
        model.predict(X, exposure=years)
