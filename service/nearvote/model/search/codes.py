"""Points rounded to bytes, for the quantized search.

Each point is centred, and then rounded with a scale of its own, so that an outlier coarsens no other point. The
length of what the rounding lost is kept as its error.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.lanes import LANES

SCALE, ERROR, SIZE = range(3)
"""The figures of a rounded point: what a step of 1 is worth, its error, and its squared length."""

OFFSET = 128
"""Stored bytes have this added, so that they need no sign."""

_LEAST_EXTENT = 1e-28
_SAMPLE_ROWS = 4096
_ROWS_AT_ONCE = 256 * LANES


class Codes(NamedTuple):
    center: Floats
    rows: Int32s
    """Blocks x LANES training rows. The last block is padded with -1."""
    blocks: NDArray[np.uint8]
    """Blocks x fours of columns x (LANES x 4)."""
    figures: Float32s
    """Blocks x figures x LANES. The padding has an infinite size."""

    @classmethod
    def of(cls, points: StoredPoints) -> "Codes":
        """The rows are shuffled. In a sorted table, a scan would keep meeting nearer ones."""
        rows = np.random.default_rng(0).permutation(points.leaders())
        center = np.median(points.vectors[rows[:_SAMPLE_ROWS]], axis=0).astype(np.float64)
        padded = np.pad(rows, (0, -len(rows) % LANES), constant_values=-1)
        blocks = np.empty((len(padded) // LANES, -(-len(center) // 4), LANES * 4), np.uint8)
        figures = np.empty((len(padded), 3), np.float32)
        for start in range(0, len(padded), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            words, figures[part] = rounded(points.vectors, padded[part], center, for_short_sums=False)
            by_block = words[:, 1:].reshape(-1, LANES, blocks.shape[1]).transpose(0, 2, 1)
            blocks[start // LANES :][: len(by_block)] = np.ascontiguousarray(by_block).view(np.uint8) ^ OFFSET
        figures[len(rows) :, SIZE] = np.inf
        by_lane = np.ascontiguousarray(figures.reshape(-1, LANES, 3).transpose(0, 2, 1))
        return cls(center, padded.astype(np.int32).reshape(-1, LANES), blocks, by_lane)


def rounded(vectors: Float32s, rows: Ints, center: Floats, for_short_sums: bool) -> tuple[Int32s, Float32s]:
    """Those rows as `byte_products` takes a query, and their figures."""
    words, figures = np.zeros((len(rows), 1 + -(-len(center) // 4)), np.int32), np.empty((len(rows), 3), np.float32)
    _round(vectors, rows, center, for_short_sums, words, words.view(np.int8), figures)
    return words, figures


@step()
def _finest_scale(vector: Float32s, center: Floats) -> float:
    """The scale at which no byte is beyond 127."""
    widest = 0
    for column in range(len(center)):  # The bits of positive floats have their order, and whole numbers vectorise.
        widest = max(widest, int(np.float64(abs(vector[column] - center[column])).view(np.int64)))
    return max(np.int64(widest).view(np.float64), _LEAST_EXTENT) / 127


@step()
def _scale_for_short_sums(vector: Float32s, center: Floats) -> float:
    """Among the four columns of a short sum, the bytes of one sign may add up to 128, as 128 x 255 fits 16 bits.

    Rounding adds up to half a step to each of the four, which leaves 126.
    """
    widest = _LEAST_EXTENT
    for start in range(0, len(center), 8):
        for first in (start, start + 2):
            above = below = 0.0
            for column in (first, first + 1, first + 4, first + 5):
                offset = vector[column] - center[column] if column < len(center) else 0.0
                above, below = above + max(offset, 0.0), below + max(-offset, 0.0)
            widest = max(widest, above, below)
    return widest / 126


@kernel(
    *(reads("float32", 2), reads("int64"), reads("float64"), numba.boolean),
    *(writes("int32", 2), writes("int8", 2), writes("float32", 2)),
    reorder=True,
)
def _round(
    vectors: Float32s, rows: Ints, center: Floats, for_short_sums: bool, words: Int32s, as_bytes: Any, figures: Float32s
) -> None:
    for place in range(len(rows)):
        vector, own = vectors[rows[place]], as_bytes[place, 4:]
        wanted = _scale_for_short_sums(vector, center) if for_short_sums else _finest_scale(vector, center)
        scale = np.float64(np.float32(wanted))
        per_step, total, squares, lost = 1 / scale, 0.0, 0.0, 0.0
        for column in range(len(center)):
            offset = vector[column] - center[column]
            steps = np.rint(offset * per_step)
            own[column] = np.int32(steps)
            total, squares, lost = total + steps, squares + steps * steps, lost + (offset - steps * scale) ** 2
        words[place, 0] = -OFFSET * total
        figures[place, SCALE], figures[place, SIZE] = scale, squares * scale * scale
        figures[place, ERROR] = np.sqrt(lost) * (1 + 2.0**-20) + 1e-15
