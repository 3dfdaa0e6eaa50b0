"""`lossfit.lightgbm` with censored labels and exposure."""

import pickle

import lightgbm
import numpy as np
import pytest

from lossfit import heads
from lossfit.lightgbm import metric, params, raw

QUIET = {"verbosity": -1, "num_threads": 1, "num_leaves": 2, "learning_rate": 0.4}
rng = np.random.default_rng(0)
X = rng.integers(0, 2, (4000, 1)).astype(float)
EXPOSURE = rng.uniform(0.2, 1, 4000) * (1 + 3 * X[:, 0])
CLAIMS = rng.poisson(EXPOSURE * (2 - X[:, 0]))
HEAD = heads.Poisson().fitted(CLAIMS, context=EXPOSURE)
BOTH = np.array([[0.0], [1.0]])


def part(rows):
    return lightgbm.Dataset(X[rows], CLAIMS[rows])


def loss_on(booster, rows):
    return HEAD.loss(raw(booster, X[rows]), CLAIMS[rows], context=EXPOSURE[rows]).mean()


def test_exposure_gives_rates_and_a_row_of_weight_0_may_lack_it():
    weight = (np.arange(4000) % 9 > 0).astype(float)
    given = params(HEAD, context=np.where(weight > 0, EXPOSURE, np.nan))
    given = pickle.loads(pickle.dumps(given))
    booster = lightgbm.train({**QUIET, **given}, lightgbm.Dataset(X, CLAIMS, weight=weight), 20)
    assert HEAD.predict(raw(booster, BOTH), context=1.0) == pytest.approx([2, 1], rel=0.05)


def test_censored_labels_give_the_uncensored_median():
    rng = np.random.default_rng(1)
    whole, limit = rng.lognormal(X[:, 0], 0.7), rng.lognormal(0.8, 0.7, 4000)
    y, censored = np.minimum(whole, limit), whole > limit
    head = heads.LogNormal().fitted(y, censored=censored)
    booster = lightgbm.train(
        {**QUIET, **params(head, censored=censored)}, lightgbm.Dataset(X, y), 25
    )
    assert head.distribution(raw(booster, BOTH)).median() == pytest.approx([1, np.e], rel=0.06)


def test_each_validation_set_is_scored_with_its_own_context():
    rows = [slice(0, 2000), slice(2000, 3000), slice(3000, 4000)]
    sets = [part(each) for each in rows]
    feval = [metric(HEAD, context=EXPOSURE[r], dataset=d) for r, d in zip(rows, sets, strict=True)]
    given = {**QUIET, **params(HEAD, context=EXPOSURE[rows[0]])}
    booster = lightgbm.train(given, sets[0], 3, sets, feval=feval)
    found = [scores["poisson"] for scores in booster.best_score.values()]
    assert found == pytest.approx([loss_on(booster, each) for each in rows], rel=1e-5)


def test_the_folds_of_cv_take_their_rows_of_the_context():
    order = np.random.default_rng(1).permutation(4000)
    halves = order[:2000], order[2000:]
    found = lightgbm.cv(
        {**QUIET, **params(HEAD, context=EXPOSURE)},
        part(slice(None)),
        3,
        folds=[halves, halves[::-1]],
        feval=metric(HEAD, context=EXPOSURE),
        return_cvbooster=True,
    )
    wanted = np.mean(list(map(loss_on, found["cvbooster"].boosters, halves[::-1], strict=True)))
    assert found["valid poisson-mean"][-1] == pytest.approx(wanted, rel=1e-5)


def test_mistakes_are_named():
    def train(context, *valid):
        given = {**QUIET, **params(HEAD, context=context)}
        feval = metric(HEAD, context=context)
        lightgbm.train(given, part(slice(100)), 1, list(map(part, valid)), feval=feval)

    for call, message in [
        (lambda: params(HEAD), "needs each row's 'exposure'"),
        (lambda: metric(HEAD), "needs each row's 'exposure'"),
        (lambda: params(heads.MSE(), censored=[True]), "mse cannot take censored"),
        (lambda: train(EXPOSURE), "4,000 entries, but a dataset has 100 rows"),
        (lambda: train(-EXPOSURE[:100]), "exposure must be positive"),
        (lambda: train(EXPOSURE[:100], slice(50)), "100 entries, but a dataset has 50 rows"),
        (lambda: train(EXPOSURE[:100], slice(100), slice(100, 200)), "two datasets"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
