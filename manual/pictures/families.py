"""One picture for each family's page: mostly a fit on the left and a failure on the right."""

import warnings

import lightgbm
import numpy as np

from lossfit import Regressor, heads
from lossfit import lightgbm as objectives
from manual.pictures import style, targets
from manual.pictures.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    atom,
    bins,
    constant_estimate,
    constant_fit,
    curve,
    histogram,
    mark,
    panels,
)
from manual.pictures.targets import ROWS

COLOURS = (BLUE, ORANGE, GREEN)


def _fits(ax, y, edges, xlabel, *rivals, totals=False, headroom=1.5):
    """The labels under each head's best constant; with `totals`, its mean over theirs."""
    histogram(ax, y, edges, xlabel, headroom)
    for head, colour in zip(rivals, COLOURS, strict=False):
        fit = constant_fit(head, y)
        total = f": total ×{fit.mean() / y.mean():.2f}" if totals else ""
        curve(ax, fit, edges, head.name + total, colour)
    if totals or len(rivals) > 1:
        ax.legend(loc="upper right")


def _loss_at(head, raw, y):
    return head.loss(raw[:, None], np.full(len(raw), y))


def point(rng):
    figure, (left, right) = panels("Three losses", "Three answers to skewed labels")
    error, y = np.linspace(-3, 3, 121), rng.lognormal(3, 1, ROWS)
    histogram(right, y, bins(0, 120), "label")
    for head, colour in zip((heads.MSE(), heads.MAE(), heads.Huber()), COLOURS, strict=True):
        left.plot(error, _loss_at(head, error, 0.0), color=colour, label=head.name)
        estimate = constant_estimate(head, y)
        mark(right, estimate, f"{head.name}: total ×{estimate / y.mean():.2f}", colour)
    left.set(xlabel="error", ylabel="loss", ylim=(0, 4))
    left.legend(loc="upper center")
    right.legend()
    return figure


def quantile(rng):
    figure, axes = panels("Levels 0.1, 0.5 and 0.9", "With 65% zeros, two are 0", sharey=True)
    x, grid = rng.random(ROWS), np.linspace(0, 1, 80)
    amount = rng.gamma(3, 5 + 20 * x)
    for ax, y in zip(axes, (amount, amount * (rng.random(ROWS) < 0.35)), strict=True):
        head = heads.Quantile().fitted(y)
        params = {"num_leaves": 3, "num_threads": 1, **objectives.params(head), "verbosity": -1}
        booster = lightgbm.train(params, lightgbm.Dataset(x[:, None], y))
        ax.plot(grid, head.quantiles(objectives.raw(booster, grid[:, None])), color=BLUE)
        style.dots(ax, x, y)
        ax.set(xlabel="a feature", xticks=[], ylim=(-6, 170))
    axes[0].set_ylabel("label")
    return figure


def tweedie(rng):
    figure, (left, right) = panels("Falling short costs more", "One mean, two different risks")
    ratio = np.linspace(0.03, 3, 150)
    for power, colour in zip((1.1, 1.5, 1.9), COLOURS, strict=True):
        loss = _loss_at(heads.Tweedie(power=power), np.log(ratio), 1.0)
        left.plot(ratio, loss, color=colour, label=f"power {power}")
    left.set(xlabel="prediction / label", ylabel="loss", ylim=(0, 2))
    left.legend()
    edges, steady = bins(0, 150), rng.gamma(12, 25 / 12, ROWS)
    rare = rng.gamma(12, 100 / 12, ROWS) * (rng.random(ROWS) < 0.25)
    histogram(right, steady, edges, "label")
    right.stairs(np.histogram(rare, edges)[0] / ROWS, edges, color=GREEN, linewidth=1.5)
    right.text(100, 0.025, "75% zeros, or\nabout 100", color=GREEN, ha="center")
    right.text(36, 0.12, "always near 25")
    mark(right, constant_estimate(heads.Tweedie(), rare), "tweedie, for both", BLUE, 0.8)
    right.legend()
    return figure


def weighted_logistic(rng):
    figure, (left, right) = panels("The loss is least at the mean", "The bias of each variant")
    y = rng.lognormal(2, 0.8, 2000) * (rng.random(2000) < 0.6)
    head, raw = heads.WeightedLogistic().fitted(y), np.linspace(-1.2, 1, 60)[:, None]
    loss = [head.loss(np.tile(row, (len(y), 1)), y).mean() for row in raw]
    left.plot(head.predict(raw), loss, color=BLUE)
    mark(left, y.mean(), "the labels' mean", style.INK)
    left.set(xlabel="prediction", ylabel="mean loss", yticks=[])
    left.legend(loc="upper center")
    shares, amount = np.linspace(0.02, 0.9, 23), rng.lognormal(2, 0.8, 2000)
    tables = [amount * (np.arange(2000) < 2000 * share) for share in shares]
    for variant, colour in (("youtube", ORANGE), ("unbiased", BLUE)):
        head = heads.WeightedLogistic(variant=variant)
        with warnings.catch_warnings(action="ignore"):  # the warning is of this very bias
            bias = [constant_estimate(head, y) / y.mean() for y in tables]
        right.plot(shares, bias, color=colour, label=variant)
    right.set(xlabel="share of labels above zero", ylabel="prediction / mean", ylim=(0, 10))
    right.legend()
    return figure


def hurdles(rng):
    figure, axes = panels("Log-normal amounts", "Many small amounts")
    small = rng.gamma(0.8, 80, ROWS) * (rng.random(ROWS) < 0.2)
    for ax, y in zip(axes, (targets.spend(rng), small), strict=True):
        _fits(ax, y, bins(0, 250), "dollars", heads.ZILN(), heads.ZIGamma(), totals=True)
        atom(ax, 0, constant_fit(heads.ZILN(), y).prob_zero(), "zeros", height=0.8)
    return figure


def lognormal_and_gamma(rng):
    figure, axes = panels("Log-normal labels", "The same, with 1% near zero")
    y = rng.lognormal(3, 0.6, ROWS)
    spoiled = np.where(rng.random(ROWS) < 0.01, 1e-5, y)
    for ax, labels in zip(axes, (y, spoiled), strict=True):
        _fits(ax, labels, bins(0, 90), "label", heads.LogNormal(), heads.Gamma(), totals=True)
    return figure


def symmetric(rng):
    figure, (left, right) = panels("Heavy tails", "Skewed labels")
    rivals = heads.StudentT(), heads.Normal(), heads.Laplace()
    _fits(left, rng.standard_t(2.5, ROWS), bins(-6, 6, 61), "label", *rivals, headroom=1.3)
    y = rng.lognormal(3, 0.9, ROWS)
    _fits(right, y, bins(-40, 130, 61), "label", *rivals, totals=True, headroom=1.7)
    return figure


def beta(rng):
    figure, (left, right) = panels("Two atoms and a hill", "Two hills between the ends")
    kind = rng.random(ROWS)
    y = np.select([kind < 0.15, kind > 0.9], [0.0, 1.0], rng.beta(2.5, 5, ROWS))
    _fits(left, y, bins(0, 1), "share", heads.Beta())
    zero, one = np.exp(constant_fit(heads.Beta(), y).log_prob(np.array([0.0, 1.0])))
    atom(left, 0, zero, "at 0")
    atom(left, 1, one, "at 1", "right")
    y = np.where(kind < 0.5, rng.beta(10, 30, ROWS), rng.beta(30, 10, ROWS))
    _fits(right, y, bins(0, 1), "share", heads.Beta())
    return figure


def counts(rng):
    figure, axes = panels("More spread than Poisson's", "Extra zeros beside a hill")
    spread = rng.poisson(rng.gamma(2.5, 2.4, ROWS))
    inflated = rng.poisson(9, ROWS) * (rng.random(ROWS) < 0.75)
    rivals = heads.NegativeBinomial(), heads.Poisson(), heads.Geometric()
    for ax, y, headroom in zip(axes, (spread, inflated), (2.3, 1.1), strict=True):
        _fits(ax, y, np.arange(22) - 0.5, "count", *rivals, headroom=headroom)
    return figure


def von_mises(rng):
    figure, axes = panels("One direction, across the seam", "Two opposite directions")
    opposite = targets.wind(rng, rng.choice([80, 260], ROWS), 8)
    for ax, y in zip(axes, (targets.wind(rng, 340), opposite), strict=True):
        _fits(ax, y, bins(0, 360), "degrees", heads.VonMises(), headroom=1.2)
        ax.set_xticks(range(0, 361, 90))
    return figure


def mixture(rng):
    figure, (left, right) = panels("Two peaks, with the mean between", "Three peaks, with k = 2")
    y = targets.stopping(rng)
    _fits(left, y, bins(0, 65), "label", heads.Mixture(), headroom=1.2)
    mark(left, constant_estimate(heads.Mixture(), y), "mean")
    left.legend()
    y = rng.normal(rng.choice([10, 36, 54], ROWS), 3)
    _fits(right, y, bins(0, 65), "label", heads.Mixture(), headroom=1.2)
    return figure


def buckets(rng):
    figure, (left, right) = panels("Any shape; ticks are the edges", "Labels that have moved on")
    y = np.where(rng.random(ROWS) < 0.6, rng.gamma(3, 4, ROWS), rng.normal(55, 6, ROWS))
    head = heads.Buckets().fitted(y)
    _fits(left, y, bins(0, 80, 40), "label", head, headroom=1.2)
    left.plot(head.binning.low, 0 * head.binning.low, "|", color=style.INK, markersize=12)
    histogram(right, 2 * y, bins(0, 150), "label", headroom=1.6)
    top = head.predict(50 * np.eye(head.n_outputs)[-1])
    mark(right, top, "the highest mean it can predict")
    right.legend()
    return figure


def ordinal(rng):
    figure, (left, right) = panels("Ratings at three scores", "Two peaks that move with a feature")
    stars = np.arange(1.0, 6.0)
    head = heads.Ordinal().fitted(rng.choice(stars, ROWS, p=[0.1, 0.15, 0.3, 0.3, 0.15]))
    for score, colour in ((-2, ORANGE), (0, GREY), (2, BLUE)):
        chances = np.exp(head.distribution(np.array([score, 0.0])).log_prob(stars))
        left.bar(
            stars + 0.135 * score, chances, 0.27, color=colour, label=f"{score}".replace("-", "−")
        )
    left.set(xlabel="stars", ylabel="chance", ylim=(0, 0.72))
    left.legend(ncols=3, loc="upper center", columnspacing=1)

    def labels(x):
        return rng.normal(10 * x + rng.choice([-2, 2], len(x)), 0.5)

    x, edges = rng.random(ROWS), bins(-1, 11)
    histogram(right, labels(np.full(ROWS, 0.5)), edges, "label, for one row")
    model = Regressor("ordinal", n_jobs=1).fit(x[:, None], labels(x))
    curve(right, model.predict_distribution(np.array([[0.5]]))[0], edges)
    return figure


def watch_time(rng):
    figure, axes = panels("One head: a 15 s video", "and a 60 s video")
    length = rng.lognormal(3.4, 0.7, 3 * ROWS)
    head = heads.WatchTime().fitted(targets.plays(rng, length), context=length)
    for ax, seconds in zip(axes, (15.0, 60.0), strict=True):
        fit = head.distribution(np.zeros((1, head.n_outputs)), context=np.array([seconds]))[0]
        edges = bins(0, seconds, 30)
        histogram(ax, targets.plays(rng, np.full(ROWS, seconds)), edges, "seconds", 1.3)
        curve(ax, fit, edges)
        atom(ax, seconds, fit.prob_complete(), "finish", "right")
    return figure


PICTURES = [
    point,
    quantile,
    tweedie,
    weighted_logistic,
    hurdles,
    lognormal_and_gamma,
    symmetric,
    beta,
    counts,
    von_mises,
    mixture,
    buckets,
    ordinal,
    watch_time,
]
