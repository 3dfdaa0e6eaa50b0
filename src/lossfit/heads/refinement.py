"""A regression within each bucket.

A bucket is cut into a few cells of equal mass, and one number tilts their shares exponentially
towards either end. Its likelihood equation sets the tilted mean to the labels' mean.
"""

import numpy as np

from lossfit import backend
from lossfit.backend import Array, weighted
from lossfit.distributions import Binning
from lossfit.heads.base import Constants, Head

CELLS = 8
ABSENT = -1e30  # the log share of a cell that a bucket lacks


def fit(binning: Binning, y: np.ndarray, weight: np.ndarray) -> Constants:
    bucket, share = binning.piece_bucket(), binning.piece_share
    run = _runs(binning, y, weight)
    run_share = np.bincount(run, share)
    middle = (np.cumsum(run_share) - run_share / 2)[run] - bucket  # each bucket's shares sum to 1
    slot = bucket * CELLS + np.clip(np.floor(middle * CELLS + 1e-6), 0, CELLS - 1).astype(int)
    slot = np.maximum.accumulate(slot)
    slots, cell = np.unique(slot, return_inverse=True)
    fine = Binning.assembled(
        binning.piece_low, binning.piece_high, share * binning.mass[bucket], cell
    )
    owner = slots // CELLS
    within, offset = fine.mass / binning.mass[owner], fine.value - binning.value[owner]
    spread = np.sqrt(np.bincount(owner, within * offset**2))[owner]
    log_share = np.full(len(binning.mass) * CELLS, ABSENT)
    log_share[slots] = np.log(within)
    position = np.zeros(len(log_share))
    several = np.bincount(owner)[owner] > 1
    position[slots[several]] = offset[several] / spread[several]
    return {
        **{f"fine_{name}": part for name, part in fine._asdict().items()},
        "cell_slot": slots,
        "cell_log_share": log_share.reshape(-1, CELLS),
        "cell_position": position.reshape(-1, CELLS),
    }


def _runs(binning: Binning, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Number the shortest runs of pieces that hold just their share of the labels.

    A single piece need not: pieces come in pairs that match a mean. Cells made of whole runs
    leave no gradient at zero tilt.
    """
    bucket, (values, mass, _) = binning.piece_bucket(), weighted.tally(y, weight)
    owner = binning.bucket_of(values)
    first, last = np.searchsorted(bucket, owner), np.searchsorted(bucket, owner, "right") - 1
    piece = np.clip(np.searchsorted(binning.piece_low, values, "right") - 1, first, last)
    seen = np.bincount(piece, mass / np.bincount(owner, mass)[owner], len(bucket))
    surplus = np.append(0, np.cumsum(seen - binning.piece_share)[:-1])
    before = surplus - surplus[np.searchsorted(bucket, bucket)]
    return np.cumsum(np.abs(before) < 1e-9) - 1


def fine_binning(head: Head) -> Binning:
    return Binning(*(head.constants[f"fine_{name}"] for name in Binning._fields))


def slot_of(head: Head, cell: Array, raw: Array) -> Array:
    xp = backend.of(raw)
    return xp.take(xp.integers(head.constant("cell_slot", raw)), cell)


def log_shares(head: Head, tilt: Array, bucket: Array) -> tuple[Array, Array]:
    """The cells' log shares within each row's `bucket`, and their standardised positions."""
    xp = backend.of(tilt)
    position = xp.take(head.constant("cell_position", tilt), bucket)
    start = xp.take(head.constant("cell_log_share", tilt), bucket)
    return xp.log_softmax(start + xp.pick(tilt, bucket)[..., None] * position), position


def cell_probabilities(head: Head, probabilities: Array, tilt: Array) -> Array:
    xp = backend.of(tilt)
    logits = head.constant("cell_log_share", tilt) + tilt[..., None] * head.constant(
        "cell_position", tilt
    )
    joint = probabilities[..., None] * xp.softmax(logits)
    return xp.take_flat(joint, xp.integers(head.constant("cell_slot", tilt)))
