"""The CRPS of every blend of some distributions at once."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from lossfit.distributions.base import Distribution

POINTS = 30  # shared among the distributions


def crps_products(parts: Sequence[Distribution], y: np.ndarray) -> np.ndarray:
    """(rows, k, k) matrices M such that w·M·w is about the CRPS of the blend with weights w.

    CRPS is the integral of (cdf − 1[y ≤ t])² over t. The grid for it comes from the distributions
    and not the labels, so the score stays proper, and a wild label counts no more than a large one.
    """
    count = len(parts)
    ladder = special.ndtr(np.linspace(-2.8, 2.8, max(POINTS // count, 6) * count))[:, None]
    with np.errstate(all="ignore"):
        knots = [part._rough_quantile(ladder[k::count]) for k, part in enumerate(parts)]
        grid = np.sort(np.concatenate(knots), axis=0)
        width = np.diff(grid, axis=0)
        middle = grid[:-1] + width / 2
        errors = np.array([part._cdf(middle) - (y <= middle) for part in parts])
    return np.einsum("igr,jgr->rij", errors * width, errors)
