"""Maximum likelihood with bounded work, for families whose best constant has no closed form."""

import numpy as np
from scipy import special

from lossfit.backend import weighted
from lossfit.heads.linked import Linked, Output

POINTS = 512


def summary(z: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At most `POINTS` labels in order, with shares that sum to 1, to stand for them all."""
    values, mass, _ = weighted.tally(z, weight)
    if len(values) <= POINTS:
        return values, mass
    # Equal steps in the normal score keep the extreme labels, which decide the tails.
    levels = special.ndtr(np.linspace(-5, 5, POINTS + 1))
    middles = (levels[:-1] + levels[1:]) / 2
    chosen, same = np.unique(np.searchsorted(np.cumsum(mass), middles), return_inverse=True)
    share = np.bincount(same, np.diff(levels))
    return values[chosen], share / share.sum()


def recentred(head: Linked, start: list[Output], z: np.ndarray, weight: np.ndarray) -> list[Output]:
    """`start`, with each centre moved within its bounds to where the head's loss is least."""
    table = np.array(start).T
    trial = head.carrying({}).with_constants({"outputs": table, "shift": 0.0, "scale": 1.0})
    centres = trial.best_centres(*summary(z, weight), tolerance=1e-14)
    return [output._replace(centre=x) for output, x in zip(start, centres, strict=True)]
