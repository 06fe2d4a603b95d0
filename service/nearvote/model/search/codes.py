"""Points rounded to bytes, for the quantized search.

Each point is centred, and then rounded with a scale of its own, so that an outlier coarsens no other point. The
length of what the rounding lost is kept as its error.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Float32s, Floats, Int32s, Ints
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.lanes import LANES

SCALE, ERROR, SIZE = range(3)
"""The figures of a rounded point: what a step of 1 is worth, its error, and its squared length."""

OFFSET = 128
"""Stored bytes have this added, so that they need no sign."""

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
            words, figures[part] = rounded(points.vectors, padded[part], center, 127)
            by_block = words[:, 1:].reshape(-1, LANES, blocks.shape[1]).transpose(0, 2, 1)
            blocks[start // LANES :][: len(by_block)] = np.ascontiguousarray(by_block).view(np.uint8) ^ OFFSET
        figures[len(rows) :, SIZE] = np.inf
        by_lane = np.ascontiguousarray(figures.reshape(-1, LANES, 3).transpose(0, 2, 1))
        return cls(center, padded.astype(np.int32).reshape(-1, LANES), blocks, by_lane)


def rounded(vectors: Float32s, rows: Ints, center: Floats, largest: int) -> tuple[Int32s, Float32s]:
    """Those rows as `byte_products` takes a query, with bytes from -`largest` to `largest`, and their figures."""
    words, figures = np.zeros((len(rows), 1 + -(-len(center) // 4)), np.int32), np.empty((len(rows), 3), np.float32)
    _round(vectors, rows, center, largest, words, words.view(np.int8), figures)
    return words, figures


@kernel(
    *(reads("float32", 2), reads("int64"), reads("float64"), numba.int64),
    *(writes("int32", 2), writes("int8", 2), writes("float32", 2)),
    reorder=True,
)
def _round(
    vectors: Float32s, rows: Ints, center: Floats, largest: int, words: Int32s, as_bytes: Any, figures: Float32s
) -> None:
    for place in range(len(rows)):
        vector, own, widest = vectors[rows[place]], as_bytes[place, 4:], 0
        for column in range(len(center)):  # The bits of positive floats have their order, and whole numbers vectorise.
            widest = max(widest, int(np.float64(abs(vector[column] - center[column])).view(np.int64)))
        scale = np.float64(np.float32(max(np.int64(widest).view(np.float64), 1e-28) / largest))
        per_step, total, squares, lost = 1 / scale, 0.0, 0.0, 0.0
        for column in range(len(center)):
            offset = vector[column] - center[column]
            steps = np.rint(offset * per_step)
            own[column] = np.int32(steps)
            total, squares, lost = total + steps, squares + steps * steps, lost + (offset - steps * scale) ** 2
        words[place, 0] = -OFFSET * total
        figures[place, SCALE], figures[place, SIZE] = scale, squares * scale * scale
        figures[place, ERROR] = np.sqrt(lost) * (1 + 2.0**-20) + 1e-15
