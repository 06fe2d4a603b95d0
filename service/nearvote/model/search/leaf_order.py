"""Sorts rows so that each leaf and each node of the tree holds rows that lie close together."""

import numpy as np

from nearvote.model.arrays import Float32s, Floats, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.search.lanes import LANES

_SAMPLE_ROWS = 32


def order_of_leaves(coordinates: Float32s, ranks: Ints) -> Ints:
    """Split along the widest axis again and again, reordering `coordinates` in place.

    The `ranks` of the rows' levels, if there are any, count before the axis. The left part of a split is always a
    power of two of leaves, so that leaves and nodes are runs of the final order.
    """
    order, size = np.arange(len(coordinates)), LANES << ((len(coordinates) - 1) // LANES).bit_length()
    while size > LANES:
        whole = len(order) // size * size
        for part, length in ((slice(0, whole), size), (slice(whole, None), len(order) - whole)):
            if len(order[part]) and length > size // 2:
                keys = np.empty((len(order[part]) // length, length))
                _split_keys(coordinates[part], order[part], ranks, keys)
                moves = np.argpartition(keys, size // 2, axis=1)
                moves = (moves + length * np.arange(len(keys))[:, np.newaxis]).ravel()
                coordinates[part], order[part] = coordinates[part].take(moves, axis=0), order[part].take(moves)
        size //= 2
    return order


@step()
def _widest_axis(run: Float32s) -> int:
    """The one along which a sample of the rows varies most."""
    sample, widest, most = run[:: -(-len(run) // _SAMPLE_ROWS)], 0, -1.0
    for axis in range(run.shape[1]):
        total, squares = 0.0, 0.0
        for place in range(len(sample)):
            offset = np.float64(sample[place, axis]) - sample[0, axis]
            total += offset
            squares += offset * offset
        spread = squares - total * total / len(sample)
        if spread > most:
            widest, most = axis, spread
    return widest


@kernel(reads("float32", 2), reads("int64"), reads("int64"), writes("float64", 2))
def _split_keys(coordinates: Float32s, order: Ints, ranks: Ints, keys: Floats) -> None:
    """`keys` is runs x their length."""
    length = keys.shape[1]
    for run in range(len(keys)):
        first = run * length
        axis = _widest_axis(coordinates[first : first + length])
        for place in range(length):
            key = np.float64(coordinates[first + place, axis])
            if len(ranks):  # The fraction keeps the order along the axis, and spans less than a step of rank.
                key = 4 * ranks[order[first + place]] + key / (1 + abs(key))
            keys[run, place] = key
