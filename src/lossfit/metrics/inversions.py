"""Counting the pairs of a sequence that are out of order.

Cut a sequence into blocks by position, and its sorted values into blocks by rank. A pair that
shares neither kind of block is counted from the table of how the blocks overlap. The other pairs
make two sets of much shorter sequences. That takes a few sorts in all, where a merge sort would
pass over the data once for every bit of its length.
"""

import numpy as np

from lossfit.metrics.columns import Weight

WORD = 64  # a sequence this short has one bit of an integer for each place
BATCH = 2**18  # values at a time, so that temporary arrays stay in the cache


def inversions(values: np.ndarray, weight: Weight) -> float:
    """The pairs whose earlier value is the greater, each counting as its weights' product.

    `values` are whole numbers from 0, less than their count. They may be tied.
    """
    spare = -len(values) % _block_length(len(values))
    # The greatest value, at the end, is out of order with nothing.
    padded = np.full((1, len(values) + spare), values.max(), dtype=np.uint32)
    padded[0, : len(values)] = values
    return _count(padded, None if weight is None else np.pad(weight, (0, spare))[None])


def _block_length(length: int) -> int:
    """At least the root of `length`, so that the table is no larger than the sequence."""
    block = WORD
    while block * block < length:
        block *= WORD
    return block


def _count(values: np.ndarray, weight: Weight) -> float:
    """The inversions within the rows of `values`, added up."""
    rows, length = values.shape
    if rows > (step := max(BATCH // length, 1)):
        batches = (slice(start, start + step) for start in range(0, rows, step))
        return sum(_count(values[b], None if weight is None else weight[b]) for b in batches)
    if length == WORD:
        return _count_by_bits(values) if weight is None else _count_all_pairs(values, weight)
    block = _block_length(length)

    def cut(array: np.ndarray) -> np.ndarray:
        return array.reshape(-1, block)

    weight_blocks = None if weight is None else cut(weight)
    total = _count(cut(values), weight_blocks)
    if (distinct := int(values.max()) + 1) <= block:  # then each value can be a block by rank
        return total + _count_across(cut(values), weight_blocks, length // block, distinct)
    order = _stable_order(values)
    if weight is not None:
        weight_blocks = cut(weight.take(order.astype(np.intp) + length * np.arange(rows)[:, None]))
    origins = cut(order // block)
    total += _count_across(origins, weight_blocks, length // block, length // block)
    return total + _count(origins, weight_blocks)


def _stable_order(values: np.ndarray) -> np.ndarray:
    """Like `argsort` along each row, but by the much faster `sort`."""
    bits = (values.shape[1] - 1).bit_length()
    keys: np.ndarray = values.astype(np.uint64 if int(values.max()) << bits >> 32 else np.uint32)
    keys <<= bits
    keys |= np.arange(values.shape[1], dtype=np.uint32)
    keys.sort(axis=1)
    order = keys.astype(np.uint32, copy=False)
    order &= (1 << bits) - 1
    return order


def _count_across(values: np.ndarray, weight: Weight, blocks: int, distinct: int) -> float:
    """The inversions between rows, of which `blocks` make a sequence, from a table of counts."""
    values = values.reshape(-1, blocks, values.shape[1])
    weight = None if weight is None else weight.reshape(values.shape)
    offsets = distinct * np.arange(len(values))[:, None]
    earlier = np.zeros((len(values), distinct), dtype=np.int64 if weight is None else float)
    total = 0.0
    for block in range(blocks):  # a line of the table at a time, which stays in the cache
        mass = None if weight is None else weight[:, block].ravel()
        cells = (values[:, block] + offsets).ravel()
        counts = np.bincount(cells, mass, earlier.size).reshape(earlier.shape)
        total += np.vdot(earlier[:, 1:], counts[:, :-1].cumsum(axis=1))
        earlier += counts
    return float(total)


def _count_by_bits(values: np.ndarray) -> float:
    places = np.ascontiguousarray(_stable_order(values).astype(np.uint8).T).astype(np.uint64)
    seen = np.uint64(1) << places
    for rank in range(1, WORD):
        seen[rank] |= seen[rank - 1]
    seen >>= places
    return int(np.bitwise_count(seen).sum(dtype=np.uint32)) - values.size  # each sees itself


def _count_all_pairs(values: np.ndarray, weight: np.ndarray) -> float:
    values, weight = np.ascontiguousarray(values.T), np.ascontiguousarray(weight.T)
    return sum(
        float(np.einsum("ij,ij->j", values[:at] > values[at], weight[:at]) @ weight[at])
        for at in range(1, WORD)
    )
