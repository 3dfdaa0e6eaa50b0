"""The heads that the sweeps run over, and labels that suit each one."""

import numpy as np

from lossfit import heads
from lossfit.heads import labels

EDGES = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 30.0)

VARIANTS = [
    ("huber", {"delta": 0.7}),
    ("weighted_logistic", {"variant": "youtube"}),
    ("buckets", {"edges": "width", "n_buckets": 12}),
    ("buckets", {"edges": "log", "n_buckets": 12}),
    ("buckets", {"edges": "tapered", "n_buckets": 12}),
    ("buckets", {"edges": EDGES}),
    ("buckets", {"atoms": (0.0,), "edges": "log", "n_buckets": 12}),
    ("buckets", {"within": "uniform", "n_buckets": 12}),
    ("buckets", {"smoothing": "gaussian", "n_buckets": 12}),
    ("buckets", {"smoothing": "laplace", "width": 1.0, "n_buckets": 12}),
    ("buckets", {"smoothing": "two_hot", "n_buckets": 12}),
    ("buckets", {"refine": True, "n_buckets": 8}),
    ("buckets", {"n_basis": 3}),
    ("buckets", {"edges": "log", "refine": True, "n_basis": 3}),
    ("buckets", {"smoothing": "gaussian", "refine": True, "n_basis": 3}),
    ("ordinal", {"link": "probit"}),
    ("ordinal", {"row_scale": False}),
    ("ordinal", {"edges": "log", "n_buckets": 12}),
    ("watch_time", {"duration": 4.0, "n_basis": None, "n_buckets": 12}),
    ("von_mises", {"period": 24}),
    ("mixture", {"k": 3}),
    ("mixture", {"family": "laplace"}),
    ("mixture", {"family": "lognormal"}),
    ("mixture", {"family": "gamma"}),
    ("mixture", {"family": "von_mises"}),
    ("tweedie", {"power": 1.2}),
    ("quantile", {"levels": (0.05, 0.25, 0.75, 0.95)}),
]


def default(name):
    """The unfitted head of this name, in a form that needs no context."""
    return heads.get(name, **({"duration": 6.0} if name == "watch_time" else {}))


# Unfitted heads; `ids=repr` names them in a parametrised test.
CASES = [default(name) for name in heads.names()]
CASES += [heads.get(name, **options) for name, options in VARIANTS]


def labels_for(head, rows, seed=0):
    """Skewed float64 labels within the head's support, with its atoms where it allows some."""
    rng = np.random.default_rng(seed)
    amount, chance = rng.lognormal(1.0, 0.7, rows), rng.random(rows)
    if head.period is not None:
        angle = rng.vonmises(np.where(chance < 0.7, -0.2, 2.0), 4.0)
        return angle * head.period / (2 * np.pi) % head.period
    if head.support is labels.SHARE:
        return np.select([chance < 0.15, chance > 0.9], [0.0, 1.0], rng.beta(2, 5, rows))
    if head.accepts(np.array([-0.5])):
        return amount + rng.normal(-2.0, 1.0, rows)
    if head.accepts(np.array([0.0, 0.5])):
        return np.where(chance < 0.4, 0.0, amount)
    return amount if head.accepts(np.array([0.5])) else rng.poisson(amount).astype(float)


def plays(rows, kind="looping"):
    """Interest, watch times and video lengths, a few of them missing. Plays that reach the end
    run on ("looping"), stop there ("capped"), or run on and are timed in "whole" seconds."""
    rng = np.random.default_rng(0)
    interest, length = rng.normal(size=rows), np.round(rng.lognormal(3.3, 0.9, rows)) + 2
    stay = rng.lognormal(2 + interest, 1.2) * (rng.random(rows) > 0.1)
    y = np.where(stay < length, stay, length + (kind != "capped") * rng.gamma(2, 1, rows))
    length[rng.random(rows) < 0.03] = np.nan
    return interest, np.round(y) if kind == "whole" else y, length
