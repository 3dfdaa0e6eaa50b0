"""How many peaks a weighted sample has."""

import numpy as np
from scipy import ndimage

from lossfit.backend import weighted


def count(values: np.ndarray, mass: np.ndarray, rows: int) -> int:
    """Hills of the smoothed histogram that a clear dip parts."""
    low, high = weighted.quantile(values, mass, np.array([0.01, 0.99]))
    if not high > low:
        return 1
    place = (values - low) / (high - low)
    counts = np.histogram(place, 61, (-0.1003, 1.1), weights=mass * rows / mass.sum())[0]
    width = 2 if rows > 1000 else 3
    height = ndimage.gaussian_filter1d(counts, width, mode="constant")
    rim = np.minimum(np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1])
    noise = np.sqrt((rim + height) / (2 * np.sqrt(np.pi) * width))  # of smoothed Poisson counts
    in_dip = (height < 0.8 * rim) & (rim > 0.1 * height.max()) & (rim - height > 2.3 * noise)
    return 1 + int((np.diff(in_dip.astype(int)) > 0).sum())
