"""Lays the training points out for the pruned search.

The points are rotated to their principal axes and sorted into leaves of `LANES` nearby rows. Leaves are grouped into
nodes, and those into nodes again, `LANES` at a time, so the children of node `j` are simply `j * LANES` onward.
Rows within a leaf and boxes within a node are stored axis by axis, so that one vector serves them all.

The columns of categories are left out of the axes, and kept as `LevelBits`. The rows are then sorted by their levels
first, and by the axes only among rows with the same levels.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.principal_axes import principal_axes
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.lanes import LANES, load, repeat, smallest
from nearvote.model.search.leaf_order import order_of_leaves
from nearvote.model.search.level_bits import LevelBits, Words
from nearvote.model.threads import map_blocks

STAGE = 16
"""Axes between two checks of whether any row of a leaf is still in reach."""

_MOST_AXES = 128
_BOX_AXES = 16
_SAMPLE_ROWS = 4096


class Tree(NamedTuple):
    center: Floats
    """It has an entry for each column that is not kept as a bit."""
    axes: Floats
    """Axes x those columns. Orthonormal; under manhattan, which a rotation would distort, a choice of columns."""
    rows: Int32s
    """Leaves x LANES training rows. The last leaf is padded with points at infinity."""
    coordinates: Float32s
    """Leaves x axes x LANES."""
    remainders: Float32s
    """Leaves x stages x LANES: the length of what the axes up to each stage leave out, if anything."""
    lows: Float32s
    """Nodes x box axes x LANES: the bounding boxes of each node's children."""
    highs: Float32s
    tier_starts: Ints
    """Where each tier of nodes begins in `lows`, from the parents of leaves up to the root."""


def build_tree(points: StoredPoints, levels: LevelBits) -> tuple[Tree, LevelBits]:
    """Also returns those levels with their leaves and boxes."""
    rows, manhattan = points.leaders(), points.metric == "manhattan"
    columns, words = levels.other_columns(points.vectors.shape[1]), levels.words_of(points.vectors, rows)
    assert words is not None
    sample = points.vectors[rows[:: -(-len(rows) // _SAMPLE_ROWS)]][:, columns].astype(np.float64)
    center = sample.mean(axis=0)
    axes = _widest_features(sample) if manhattan else principal_axes(sample - center, _MOST_AXES)
    axes = np.ascontiguousarray(axes.T)
    coordinates, remainders = project(manhattan, points.vectors, rows, columns, center, axes, threads=None)
    ranks = levels.ranks_of(words, float((sample @ axes[0]).var())) if words.size else np.empty(0, np.int64)
    order = order_of_leaves(coordinates[:, :_BOX_AXES].copy(), ranks)
    coordinates = _axis_by_axis(coordinates, np.inf, order)
    lows, highs = _boxes(coordinates, len(rows))
    # Axes that span all the columns leave no remainder after their last stage.
    after_stages = remainders[:, 1:-1] if len(axes) == len(center) else remainders[:, 1:]
    tree = Tree(
        center,
        axes,
        np.pad(rows.astype(np.int32)[order], (0, -len(rows) % LANES), constant_values=-1).reshape(-1, LANES),
        coordinates,
        _axis_by_axis(after_stages.copy(), 0, order),
        np.concatenate(lows),
        np.concatenate(highs),
        np.cumsum([0, *map(len, lows[:-1])]),
    )
    return tree, _with_boxes(levels, words, order) if words.size else levels


def _boxes(coordinates: Float32s, row_count: int) -> tuple[list[Float32s], list[Float32s]]:
    """The low and the high corners, tier by tier."""
    lows, highs = np.empty((2, len(coordinates), min(coordinates.shape[1], _BOX_AXES)), np.float32)
    _bound_leaves(coordinates, lows, highs)
    highs[-1] = coordinates[-1, :_BOX_AXES, : 1 + (row_count - 1) % LANES].max(axis=1)  # It leaves out the padding.
    return _nested(lows, np.minimum, np.inf), _nested(highs, np.maximum, -np.inf)


def _with_boxes(levels: LevelBits, words: Words, order: Ints) -> LevelBits:
    leaves, sizes = _axis_by_axis(words, 0, order), _axis_by_axis(levels.sizes_of(words)[:, np.newaxis], np.inf, order)
    return levels._replace(
        leaves=leaves,
        unions=np.concatenate(_nested(np.bitwise_or.reduce(leaves, axis=2), np.bitwise_or, 0)),
        least_sizes=np.concatenate(_nested(sizes.min(axis=2), np.minimum, np.inf))[:, 0],
    )


def _widest_features(sample: Floats) -> Floats:
    widest = np.argsort(-sample.var(axis=0), kind="stable")[:_MOST_AXES]
    return (np.arange(sample.shape[1])[:, np.newaxis] == widest).astype(np.float64)


@kernel(reads("float32", 3), writes("float32", 2), writes("float32", 2))
def _bound_leaves(coordinates: Float32s, lows: Float32s, highs: Float32s) -> None:
    for leaf in range(len(lows)):
        for axis in range(lows.shape[1]):
            along = load(coordinates[leaf, axis])
            lows[leaf, axis], highs[leaf, axis] = smallest(along), -smallest(repeat(0) - along)


def _axis_by_axis(matrix: Any, padding: float, order: Ints | None = None) -> Any:
    """Rows x axes, taken in that order, into runs x axes x LANES. Its entries may be of any 32-bit type."""
    runs = np.empty((-(-len(matrix) // LANES), matrix.shape[1], LANES), matrix.dtype)
    runs[-1] = padding
    _spread_over_lanes(matrix.view(np.int32), np.arange(len(matrix)) if order is None else order, runs.view(np.int32))
    return runs


@kernel(reads("int32", 2), reads("int64"), writes("int32", 3))
def _spread_over_lanes(matrix: Int32s, order: Ints, runs: Int32s) -> None:
    for place in range(len(order)):
        row, run = matrix[order[place]], runs[place // LANES]
        for axis in range(len(row)):
            run[axis, place % LANES] = row[axis]


def _nested(of_leaves: Any, combine: np.ufunc, padding: float) -> list[Any]:
    """From a figure of each leaf, those of the children of each node, tier by tier up to the root."""
    tiers = [_axis_by_axis(of_leaves, padding)]
    while len(tiers[-1]) > 1:
        tiers.append(_axis_by_axis(combine.reduce(tiers[-1], axis=2), padding))
    return tiers


@step(reorder=True)
def size_of(manhattan: bool, gap: Any) -> Any:
    """What one axis adds to a distance, before the square root."""
    return abs(gap) if manhattan else gap * gap


def project(
    manhattan: bool, vectors: Float32s, rows: Ints, columns: Ints, center: Floats, axes: Floats, threads: int | None = 1
) -> tuple[Float32s, Float32s]:
    """The coordinates of those rows in those columns, and their remainders before the first stage and after each."""
    count = len(axes)
    coordinates = np.empty((len(rows), count), np.float32)
    remainders = np.empty((len(rows), 1 + -(-count // STAGE)), np.float32)

    def fill(block: slice) -> None:
        offsets = np.empty(len(center))
        _project(manhattan, vectors, rows[block], columns, center, axes, offsets, coordinates[block], remainders[block])

    map_blocks(fill, len(rows), threads)
    return coordinates, remainders


@kernel(
    numba.boolean,
    *(reads("float32", 2), reads("int64"), reads("int64"), reads("float64"), reads("float64", 2)),
    *(writes("float64"), writes("float32", 2), writes("float32", 2)),
    reorder=True,
)
def _project(
    manhattan: bool,
    vectors: Float32s,
    rows: Ints,
    columns: Ints,
    center: Floats,
    axes: Floats,
    offsets: Floats,
    coordinates: Float32s,
    remainders: Float32s,
) -> None:
    for place in range(len(rows)):
        vector, left = vectors[rows[place]], 0.0
        for feature in range(len(columns)):
            offsets[feature] = vector[np.uint64(columns[feature])] - center[feature]
            left += size_of(manhattan, offsets[feature])
        remainders[place, 0] = left if manhattan else np.sqrt(left)
        for axis in range(len(axes)):
            along = 0.0
            for feature in range(len(columns)):
                along += offsets[feature] * axes[axis, feature]
            coordinates[place, axis], left = along, max(left - size_of(manhattan, along), 0.0)
            if axis % STAGE == STAGE - 1 or axis == len(axes) - 1:
                remainders[place, 1 + axis // STAGE] = left if manhattan else np.sqrt(left)
