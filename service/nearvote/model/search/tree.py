"""Lays the training points out for the pruned search.

Points are rotated to their principal axes and sorted into leaves of nearby rows. Leaves are grouped into nodes, and
those into nodes again, `FANOUT` at a time, so the children of node `j` are simply `j * FANOUT` onward. Rows within
a leaf and boxes within a node are stored axis by axis, so that one vector instruction serves several of them.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.search.exact import Points

LEAF = 64
FANOUT = 32
GROUP = 8
"""Axes that the scan handles in one pass. Their number is padded with zeros to a multiple of this."""
STAGE = 16
"""Axes between two checks of whether any row of a leaf is still in reach."""

_MOST_AXES = 128
_BOX_AXES = 16
_SAMPLE_ROWS = 4096


class Tree(NamedTuple):
    center: Floats
    axes: Floats
    """Features x axes. Orthonormal; under manhattan, which a rotation would distort, a choice of features."""
    rows: Int32s
    """Leaves x LEAF training rows. The last leaf is padded with points at infinity."""
    coordinates: Float32s
    """Leaves x axes x LEAF."""
    remainders: Float32s
    """Leaves x stages x LEAF: the length of what the axes up to each stage leave out."""
    lows: Float32s
    """Nodes x box axes x FANOUT: the bounding boxes of each node's children."""
    highs: Float32s
    level_starts: Ints
    """Where each level begins in `lows`, from the parents of leaves up to the root."""


def build_tree(points: Points) -> Tree:
    rows, manhattan = points.leaders(), points.metric == "manhattan"
    sample = points.vectors[rows[:: -(-len(rows) // _SAMPLE_ROWS)]].astype(np.float64)
    center = sample.mean(axis=0)
    axes = _widest_features(sample) if manhattan else principal_axes(sample - center)
    axes = np.ascontiguousarray(np.pad(axes, ((0, 0), (0, -axes.shape[1] % GROUP))))

    padded = -(-len(rows) // LEAF) * LEAF
    coordinates = np.full((padded, axes.shape[1]), np.inf, np.float32)
    remainders = np.zeros((padded, axes.shape[1] // STAGE), np.float32)
    _project_rows(manhattan, points.vectors, rows, center, axes, np.empty(axes.shape[1]), coordinates, remainders)

    order = np.arange(padded)
    _sort_into_leaves(coordinates[: len(rows), :_BOX_AXES].copy(), order[: len(rows)])
    coordinates = _axis_by_axis(coordinates.take(order, axis=0), LEAF)
    head = coordinates[:, :_BOX_AXES]
    return Tree(
        center,
        axes,
        rows.take(order, mode="clip").astype(np.int32).reshape(-1, LEAF),
        coordinates,
        _axis_by_axis(remainders.take(order, axis=0), LEAF),
        *_nest_boxes(head.min(axis=2), head.max(axis=2, where=np.isfinite(head), initial=-np.inf)),
    )


def _widest_features(sample: Floats) -> Floats:
    widest = np.argsort(-sample.var(axis=0), kind="stable")[:_MOST_AXES]
    return (np.arange(sample.shape[1])[:, np.newaxis] == widest).astype(np.float64)


def principal_axes(centered: Floats) -> Floats:
    width = centered.shape[1]
    if width <= 2 * _MOST_AXES:
        basis = np.eye(width)
    else:  # a randomised range finder; any orthonormal axes are correct, better ones only prune more
        basis = np.random.default_rng(0).normal(size=(width, _MOST_AXES + 32))
        for _ in range(3):
            basis = np.linalg.qr(centered.T @ (centered @ basis)).Q
    within = centered @ basis
    return basis @ np.linalg.eigh(within.T @ within).eigenvectors[:, ::-1][:, :_MOST_AXES]


def _sort_into_leaves(head: Float32s, order: Ints) -> None:
    """Split along the widest axis again and again, reordering both arrays in place.

    The left part is always a power of two of leaves, so that leaves and nodes are runs of the final order.
    """
    size = LEAF << ((len(order) - 1) // LEAF).bit_length()
    while size > LEAF:
        whole = len(order) // size * size
        for part, length in ((slice(0, whole), size), (slice(whole, None), len(order) - whole)):
            if len(order[part]) and length > size // 2:
                runs = head[part].reshape(-1, length, head.shape[1])
                widest = runs[:, :: -(-length // 32)].var(axis=1, dtype=np.float64).argmax(axis=1)
                moves = np.argpartition(runs[np.arange(len(runs)), :, widest], size // 2, axis=1)
                moves = (moves + length * np.arange(len(runs))[:, np.newaxis]).ravel()
                head[part], order[part] = head[part].take(moves, axis=0), order[part].take(moves)
        size //= 2


def _axis_by_axis(matrix: Float32s, size: int) -> Float32s:
    return np.ascontiguousarray(matrix.reshape(len(matrix) // size, size, matrix.shape[1]).transpose(0, 2, 1))


def _nest_boxes(low: Float32s, high: Float32s) -> tuple[Float32s, Float32s, Ints]:
    lows: list[Float32s] = []
    highs: list[Float32s] = []
    while not lows or len(low) > 1:
        absent = ((0, -len(low) % FANOUT), (0, 0))
        lows.append(_axis_by_axis(np.pad(low, absent, constant_values=np.inf), FANOUT))
        highs.append(_axis_by_axis(np.pad(high, absent, constant_values=-np.inf), FANOUT))
        low, high = lows[-1].min(axis=2), highs[-1].max(axis=2)
    return np.concatenate(lows), np.concatenate(highs), np.cumsum([0, *map(len, lows[:-1])])


@step(reorder=True)
def size_of(manhattan: bool, gap: Any) -> Any:
    """What one axis adds to a distance, before the square root."""
    return abs(gap) if manhattan else gap * gap


@step(reorder=True)
def project(
    manhattan: bool,
    vector: Float32s,
    center: Floats,
    axes: Floats,
    sums: Floats,
    coordinates: Float32s,
    remainders: Float32s,
) -> float:
    """Fill in a vector's coordinates and remainders, and return its distance from the center."""
    sums[:] = 0.0
    total = 0.0
    for feature in range(len(vector)):
        offset = vector[feature] - center[feature]
        total += size_of(manhattan, offset)
        for axis in range(len(sums)):
            sums[axis] += offset * axes[feature, axis]
    left = total
    for axis in range(len(sums)):
        coordinates[axis] = sums[axis]
        left = max(left - size_of(manhattan, sums[axis]), 0.0)
        if axis % STAGE == STAGE - 1:
            remainders[axis // STAGE] = left if manhattan else np.sqrt(left)
    return total if manhattan else np.sqrt(total)


@kernel(
    numba.boolean,
    *(reads("float32", 2), reads("int64"), reads("float64"), reads("float64", 2)),
    *(writes("float64"), writes("float32", 2), writes("float32", 2)),
)
def _project_rows(
    manhattan: bool,
    vectors: Float32s,
    rows: Ints,
    center: Floats,
    axes: Floats,
    sums: Floats,
    coordinates: Float32s,
    remainders: Float32s,
) -> None:
    for place in range(len(rows)):
        project(manhattan, vectors[rows[place]], center, axes, sums, coordinates[place], remainders[place])
