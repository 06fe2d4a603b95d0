"""The encoder's inner loops: scaled numbers, one-hot levels and vectors, and the unit length that cosine needs."""

import numba
import numpy as np

from nearvote.model.arrays import Bools, Float32s, Floats, Ints
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.features.feature import UNSEEN, Encoding

LARGEST = 1e15
"""The largest scaled value. Squares of these still add up within float32."""

_SCALED, _ONE_HOT = int(Encoding.SCALED), int(Encoding.ONE_HOT)


@kernel(
    *(reads("float64", 2), numba.boolean, numba.boolean, writes("float32", 2)),
    *(reads("int64"), reads("boolean"), reads("boolean"), reads("int64"), *[reads("float64")] * 4),
)
def scale_and_mark(
    cells: Floats,
    flag_missing: bool,
    clip: bool,
    points: Float32s,
    encodings: Ints,
    required: Bools,
    is_float32: Bools,
    starts: Ints,
    fill: Floats,
    mean: Floats,
    std: Floats,
    weight: Floats,
) -> tuple[int, bool, bool]:
    """Returns the flat index of the first refused cell or -1, and whether any was unseen, or required and missing."""
    any_unseen = any_missing = False
    for row in range(len(cells)):
        for place in range(len(encodings)):
            value = cells[row, place]
            if np.isnan(value):
                if required[place] and not flag_missing:
                    return row * len(encodings) + place, False, False
                any_missing |= required[place]
                value = fill[place]
            elif is_float32[place]:
                value = np.float64(np.float32(value))
            if np.isinf(value):
                return row * len(encodings) + place, False, False
            if encodings[place] == _SCALED:
                scaled = (value - mean[place]) / std[place] * weight[place] if weight[place] else 0.0
                if abs(scaled) > LARGEST and not clip:
                    return row * len(encodings) + place, False, False
                points[row, starts[place]] = min(max(scaled, -LARGEST), LARGEST) + 0.0  # Adding zero turns -0 into 0.
            elif encodings[place] == _ONE_HOT:
                if value == UNSEEN:  # No column is set, so it is equally far from every level.
                    any_unseen = True
                else:
                    points[row, starts[place] + int(value)] = weight[place]
    return -1, any_unseen, any_missing


@kernel(writes("float32", 2), reads("int64"), writes("float32"))
def to_unit_length(points: Float32s, term_starts: Ints, term_values: Float32s) -> None:
    for row in range(len(points)):
        point = points[row]
        terms = term_values[term_starts[row] : term_starts[row + 1]] if len(term_values) else term_values
        squares = 0.0
        for part in (point, terms):
            for value in part:
                squares += np.float64(value) ** 2
        if squares == 0:
            point[-1] = squares = 1.0
        length = np.sqrt(squares)
        for part in (point, terms):
            for column in range(len(part)):
                part[column] = part[column] / length


@kernel(writes("float32", 2), reads("float32"), reads("float64", 2), *[numba.float64] * 4, writes("float64"))
def bin_and_scale(
    vectors: Float32s, center: Float32s, axes: Floats, near: float, far: float, weight: float, most: float, bins: Floats
) -> None:
    """Gives each vector its bin for drift, and then weighs it in place.

    The axes cut the space into bins, which show a new mix of topics. Two more bins are for unusual distances.
    """
    near_bin = 1 << len(axes)
    for row in range(len(vectors)):
        vector, squares, sides = vectors[row], 0.0, 0
        for axis in range(len(axes)):
            along = 0.0
            for column in range(len(vector)):
                along += (np.float64(vector[column]) - center[column]) * axes[axis, column]
            sides += (along > 0) << axis
        for column in range(len(vector)):
            squares += (np.float64(vector[column]) - center[column]) ** 2
            vector[column] = min(max(vector[column] * weight, -most), most)
        distance = np.sqrt(squares)
        bins[row] = near_bin if distance < near else near_bin + 1 if distance > far else sides
