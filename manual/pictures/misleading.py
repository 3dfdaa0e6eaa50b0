"""Squared error beside a head that suits the target."""

import numpy as np

from lossfit import Regressor, heads
from manual.pictures import style, targets
from manual.pictures.style import BLUE, ORANGE

ROWS = 6000
GRID = np.linspace(0, 1, 150)


def _versus(x, y, head, limits, xlabel, ylabel):
    """Each model's prediction and the region that it gives 90%, over the labels."""
    figure, (left, right) = style.panels("mse ± 1.64 RMSE", head.name, sharey=True)
    rows, grid = x[:, None], GRID[:, None]
    usual = Regressor("mse", n_jobs=1).fit(rows, y)
    centre, reach = usual.predict(grid), 1.645 * np.std(y - usual.predict(rows))
    left.fill_between(GRID, centre - reach, centre + reach, color=ORANGE, alpha=0.25, linewidth=0)
    left.plot(GRID, centre, color=ORANGE)

    predicted = Regressor(head, n_jobs=1).fit(rows, y).predict_distribution(grid)
    levels = np.linspace(*limits, 400)[:, None, None]
    low, high = np.moveaxis(predicted.highest_density(0.9), -1, 0)
    above, below = levels >= low, levels <= high
    inside = np.where(low <= high, above & below, above | below).any(axis=-1)  # arcs may wrap
    right.contourf(GRID, levels.ravel(), inside, [0.5, 1], colors=style.PALE, zorder=0)
    centres = predicted.modes() if head.name == "mixture" else predicted.mean()
    right.plot(GRID, centres, ".", color=BLUE, markersize=2.5)
    for ax in (left, right):
        style.dots(ax, x, y)
        ax.set(xlabel=xlabel, xticks=[], xlim=(0, 1), ylim=limits)
    left.set_ylabel(ylabel)
    return figure


def misleads_symmetric(rng):
    x = rng.random(ROWS)
    y = 10 + 10 * x + (0.3 + 4 * x**2) * rng.standard_t(4, ROWS)
    return _versus(x, y, heads.StudentT(), (0, 35), "a feature", "temperature")


def misleads_skewed(rng):
    x = rng.random(ROWS)
    y = rng.lognormal(2.5 + 2 * x, 0.8)
    return _versus(x, y, heads.LogNormal(), (-110, 320), "a feature", "dollars")


def misleads_two_peaks(rng):
    x = rng.random(ROWS)
    goes = rng.random(ROWS) < 0.15 + 0.7 * x
    y = rng.normal(np.where(goes, 42 + 12 * x, 12 + 6 * x), 2.5)
    return _versus(x, y, heads.Mixture(), (-10, 80), "the car's speed", "metres")


def misleads_circular(rng):
    x = rng.random(ROWS)
    y = targets.wind(rng, 290 + 140 * x, 8, ROWS)
    figure = _versus(x, y, heads.VonMises(), (0, 360), "a feature", "degrees")
    figure.axes[0].set_yticks(range(0, 361, 90))
    return figure


PICTURES = [misleads_symmetric, misleads_skewed, misleads_two_peaks, misleads_circular]
