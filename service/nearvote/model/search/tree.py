"""Lays the training points out for the pruned search.

The points are rotated to their principal axes and sorted into leaves of `LANES` nearby rows. Leaves are grouped into
nodes, and those into nodes again, `LANES` at a time, so the children of node `j` are simply `j * LANES` onward.
Rows within a leaf and boxes within a node are stored axis by axis, so that one vector serves them all.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.principal_axes import principal_axes
from nearvote.model.saved import Arrays
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.lanes import LANES
from nearvote.model.threads import map_blocks

STAGE = 16
"""Axes between two checks of whether any row of a leaf is still in reach."""

_MOST_AXES = 128
_BOX_AXES = 16
_SAMPLE_ROWS = 4096


class Tree(NamedTuple):
    center: Floats
    axes: Floats
    """Axes x features. Orthonormal; under manhattan, which a rotation would distort, a choice of features."""
    rows: Int32s
    """Leaves x LANES training rows. The last leaf is padded with points at infinity."""
    coordinates: Float32s
    """Leaves x axes x LANES."""
    remainders: Float32s
    """Leaves x stages x LANES: the length of what the axes up to each stage leave out, if anything."""
    lows: Float32s
    """Nodes x box axes x LANES: the bounding boxes of each node's children."""
    highs: Float32s
    level_starts: Ints
    """Where each level begins in `lows`, from the parents of leaves up to the root."""

    def to_arrays(self) -> Arrays:
        return {
            "tree.center": self.center,
            "tree.axes": self.axes,
            "tree.rows": self.rows,
            "tree.coordinates": self.coordinates,
            "tree.remainders": self.remainders,
            "tree.lows": self.lows,
            "tree.highs": self.highs,
            "tree.level_starts": self.level_starts,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Tree":
        return cls(
            center=arrays["tree.center"],
            axes=arrays["tree.axes"],
            rows=arrays["tree.rows"],
            coordinates=arrays["tree.coordinates"],
            remainders=arrays["tree.remainders"],
            lows=arrays["tree.lows"],
            highs=arrays["tree.highs"],
            level_starts=arrays["tree.level_starts"],
        )


def build_tree(points: StoredPoints) -> Tree:
    rows, manhattan = points.leaders(), points.metric == "manhattan"
    sample = points.vectors[rows[:: -(-len(rows) // _SAMPLE_ROWS)]].astype(np.float64)
    center = sample.mean(axis=0)
    axes = _widest_features(sample) if manhattan else principal_axes(sample - center, _MOST_AXES)
    axes = np.ascontiguousarray(axes.T)
    coordinates, remainders = project(manhattan, points.vectors, rows, center, axes, threads=None)
    order = np.arange(len(rows))
    _sort_into_leaves(coordinates[:, :_BOX_AXES].copy(), order)
    coordinates = _axis_by_axis(coordinates, np.inf, order)
    head = coordinates[:, :_BOX_AXES]
    return Tree(
        center,
        axes,
        np.pad(rows.astype(np.int32)[order], (0, -len(rows) % LANES), constant_values=-1).reshape(-1, LANES),
        coordinates,
        _axis_by_axis(remainders[:, 1 : -1 if len(axes) == len(center) else None].copy(), 0, order),
        *_nest_boxes(head.min(axis=2), head.max(axis=2, where=np.isfinite(head), initial=-np.inf)),
    )


def _widest_features(sample: Floats) -> Floats:
    widest = np.argsort(-sample.var(axis=0), kind="stable")[:_MOST_AXES]
    return (np.arange(sample.shape[1])[:, np.newaxis] == widest).astype(np.float64)


def _sort_into_leaves(head: Float32s, order: Ints) -> None:
    """Split along the widest axis again and again, reordering both arrays in place.

    The left part is always a power of two of leaves, so that leaves and nodes are runs of the final order.
    """
    size = LANES << ((len(order) - 1) // LANES).bit_length()
    while size > LANES:
        whole = len(order) // size * size
        for part, length in ((slice(0, whole), size), (slice(whole, None), len(order) - whole)):
            if len(order[part]) and length > size // 2:
                runs = head[part].reshape(-1, length, head.shape[1])
                widest = runs[:, :: -(-length // 32)].var(axis=1, dtype=np.float64).argmax(axis=1)
                moves = np.argpartition(runs[np.arange(len(runs)), :, widest], size // 2, axis=1)
                moves = (moves + length * np.arange(len(runs))[:, np.newaxis]).ravel()
                head[part], order[part] = head[part].take(moves, axis=0), order[part].take(moves)
        size //= 2


def _axis_by_axis(matrix: Float32s, padding: float, order: Ints | None = None) -> Float32s:
    """Rows x axes, taken in that order, into runs x axes x LANES."""
    runs = np.empty((-(-len(matrix) // LANES), matrix.shape[1], LANES), np.float32)
    runs[-1] = padding
    _spread_over_lanes(matrix, np.arange(len(matrix)) if order is None else order, runs)
    return runs


@kernel(reads("float32", 2), reads("int64"), writes("float32", 3))
def _spread_over_lanes(matrix: Float32s, order: Ints, runs: Float32s) -> None:
    for place in range(len(order)):
        row, run = matrix[order[place]], runs[place // LANES]
        for axis in range(len(row)):
            run[axis, place % LANES] = row[axis]


def _nest_boxes(low: Float32s, high: Float32s) -> tuple[Float32s, Float32s, Ints]:
    lows: list[Float32s] = []
    highs: list[Float32s] = []
    while not lows or len(low) > 1:
        lows.append(_axis_by_axis(low, np.inf))
        highs.append(_axis_by_axis(high, -np.inf))
        low, high = lows[-1].min(axis=2), highs[-1].max(axis=2)
    return np.concatenate(lows), np.concatenate(highs), np.cumsum([0, *map(len, lows[:-1])])


@step(reorder=True)
def size_of(manhattan: bool, gap: Any) -> Any:
    """What one axis adds to a distance, before the square root."""
    return abs(gap) if manhattan else gap * gap


def project(
    manhattan: bool, vectors: Float32s, rows: Ints, center: Floats, axes: Floats, threads: int | None = 1
) -> tuple[Float32s, Float32s]:
    """Those rows' coordinates, and their remainders before the first stage and after each."""
    count = len(axes)
    coordinates = np.empty((len(rows), count), np.float32)
    remainders = np.empty((len(rows), 1 + -(-count // STAGE)), np.float32)

    def fill(block: slice) -> None:
        _project(
            manhattan, vectors, rows[block], center, axes, np.empty(len(center)), coordinates[block], remainders[block]
        )

    map_blocks(fill, len(rows), threads)
    return coordinates, remainders


@kernel(
    numba.boolean,
    *(reads("float32", 2), reads("int64"), reads("float64"), reads("float64", 2)),
    *(writes("float64"), writes("float32", 2), writes("float32", 2)),
    reorder=True,
)
def _project(
    manhattan: bool,
    vectors: Float32s,
    rows: Ints,
    center: Floats,
    axes: Floats,
    offsets: Floats,
    coordinates: Float32s,
    remainders: Float32s,
) -> None:
    for place in range(len(rows)):
        vector, left = vectors[rows[place]], 0.0
        for feature in range(len(vector)):
            offsets[feature] = vector[feature] - center[feature]
            left += size_of(manhattan, offsets[feature])
        remainders[place, 0] = left if manhattan else np.sqrt(left)
        for axis in range(len(axes)):
            along = 0.0
            for feature in range(len(vector)):
                along += offsets[feature] * axes[axis, feature]
            coordinates[place, axis], left = along, max(left - size_of(manhattan, along), 0.0)
            if axis % STAGE == STAGE - 1 or axis == len(axes) - 1:
                remainders[place, 1 + axis // STAGE] = left if manhattan else np.sqrt(left)
