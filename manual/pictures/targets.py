"""Simulated labels that several pictures use."""

import numpy as np

ROWS = 20_000


def spend(rng, rows=ROWS):
    return rng.lognormal(4.3, 0.55, rows) * (rng.random(rows) < 0.2)


def plays(rng, length):
    """Most viewers leave early; of the rest, many stay to the video's end."""
    hooked = rng.random(len(length)) < 0.5
    return np.minimum(rng.lognormal(np.where(hooked, 3.5, 1.2), 0.65), length)


def stopping(rng, rows=ROWS):
    """Metres that a car covers after a light turns yellow: it stops, or it goes."""
    goes = rng.random(rows) < 0.45
    return rng.normal(np.where(goes, 48, 16), np.where(goes, 5, 3.5))


def wind(rng, towards=355.0, concentration=5, rows=ROWS):
    return (towards + np.degrees(rng.vonmises(0, concentration, rows))) % 360
