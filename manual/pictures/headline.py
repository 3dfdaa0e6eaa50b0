"""The README's picture."""

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from lossfit import heads
from manual.pictures import style, targets
from manual.pictures.style import BLUE, GREY, ORANGE, atom, bins, constant_fit, curve


def readme(rng):
    figure, (money, time, road, compass) = style.panels(
        "Spend", "Watch time", "Two peaks", "An angle", size=(9, 3)
    )

    def show(ax, y, distribution, edges, xlabel):
        style.histogram(ax, y, edges, xlabel, headroom=1.3)
        curve(ax, distribution, edges)
        style.mark(ax, style.constant_estimate(heads.MSE(), y), height=0.8)

    y = targets.spend(rng)
    spend = constant_fit(heads.ZILN(), y)
    show(money, y, spend, bins(0, 230, 36), "dollars")
    atom(money, 0, spend.prob_zero(), "spend nothing")

    y = targets.plays(rng, np.full(targets.ROWS, 30.0))
    watched = constant_fit(heads.WatchTime(duration=30), y)
    show(time, y, watched, bins(0, 30, 30), "seconds of a 30 s video")
    atom(time, 30, watched.prob_complete(), "finish", "right")

    y = targets.stopping(rng)
    show(road, y, constant_fit(heads.Mixture(), y), bins(0, 65, 44), "metres: cars stop, or go")

    y = targets.wind(rng, towards=5)
    show(compass, y, constant_fit(heads.VonMises(), y), bins(0, 360, 36), "wind direction")
    compass.set_xticks(range(0, 361, 90), "NESWN")

    key = {
        "what happens": Patch(color=GREY),
        "squared error's answer": Line2D([], [], color=ORANGE, linestyle=(0, (3, 1.2))),
        "lossfit's answer": Line2D([], [], color=BLUE),
    }
    figure.legend(
        key.values(), key, loc="outside lower center", ncols=3, fontsize=11, handlelength=2
    )
    return figure
