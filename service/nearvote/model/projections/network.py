"""The small neural network of a learned space, as it is served.

Each encoded column passes through a piecewise-linear curve that has many outputs, and the curves of all columns are
added. Some of those sums are a hidden layer, and the others go straight into the coordinates.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearvote.model.arrays import Float32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.points import Points
from nearvote.model.projections.term_vectors import TermVectors
from nearvote.model.saved import Arrays

_BEYOND = 5.0
"""Scales the last coordinate, so that a row a few deviations beyond the range of training is far from all others."""


@dataclass(frozen=True, eq=False)
class Network:
    starts: Ints
    """Where each column's knots begin, and where the last one's end. A constant column has none."""
    knots: Float32s
    """Ascending within each column, from its least value in training to its greatest."""
    heights: Float32s
    """Knots x sums. Each curve passes through 0 at 0, so that the many zeros of a point cost nothing."""
    bias: Float32s
    output: Float32s
    """Hidden units x coordinates."""
    per_deviation: Float32s
    """For each column, 1 / its standard deviation, or 0 if a value beyond its knots means nothing."""
    terms: TermVectors | None = None

    @property
    def width(self) -> int:
        """The curves are flat beyond their knots. So that a far row stays novel, a last coordinate says how far."""
        return self.output.shape[1] + 1

    def coordinates(self, points: Points) -> Float32s:
        """A row's sums have one order, whatever the batch."""
        coordinates, sums = np.empty((len(points), self.width), np.float32), np.empty(len(self.bias), np.float32)
        curves = self.starts, self.knots, self.heights
        _project(points.dense, *curves, self.bias, self.output, self.per_deviation, sums, coordinates)
        if self.terms and points.terms:
            self.terms.add_to(coordinates, points.terms)
        return coordinates

    def scaled(self, factor: float) -> Self:
        """The last coordinate stays as it is."""
        by_sum = np.where(np.arange(len(self.bias)) < len(self.output), 1, factor).astype(np.float32)
        return replace(
            self,
            heights=self.heights * by_sum,
            bias=self.bias * by_sum,
            output=self.output * np.float32(factor),
            terms=self.terms and self.terms.scaled(factor),
        )

    def to_arrays(self) -> Arrays:
        return {
            "space.starts": self.starts,
            "space.knots": self.knots,
            "space.heights": self.heights,
            "space.bias": self.bias,
            "space.output": self.output,
            "space.per_deviation": self.per_deviation,
            **(self.terms.to_arrays() if self.terms else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        starts, knots, heights = arrays["space.starts"], arrays["space.knots"], arrays["space.heights"]
        bias, output, per_deviation = arrays["space.bias"], arrays["space.output"], arrays["space.per_deviation"]
        counts = np.diff(starts)
        if starts[0] or starts[-1] != len(knots) or ((counts < 0) | (counts == 1)).any():
            raise ValueError("knots")
        if (
            heights.shape != (len(knots), len(bias))
            or sum(output.shape) != len(bias)
            or len(per_deviation) != len(counts)
        ):
            raise ValueError("network")
        return cls(
            starts, knots, heights, bias, output, per_deviation, TermVectors.from_arrays(arrays, output.shape[1])
        )


@step()
def _add_curve(value: np.float32, knots: Float32s, heights: Float32s, sums: Float32s) -> None:
    below = 0
    for inner in range(1, len(knots) - 1):
        below += knots[inner] <= value
    share = min(max((value - knots[below]) / (knots[below + 1] - knots[below]), np.float32(0)), np.float32(1))
    low, high = heights[below], heights[below + 1]
    for place in range(len(sums)):
        sums[place] += low[place] + share * (high[place] - low[place])


@kernel(
    *(reads("float32", 2), reads("int64"), reads("float32"), reads("float32", 2), reads("float32")),
    *(reads("float32", 2), reads("float32"), writes("float32"), writes("float32", 2)),
)
def _project(
    points: Float32s,
    starts: Ints,
    knots: Float32s,
    heights: Float32s,
    bias: Float32s,
    output: Float32s,
    per_deviation: Float32s,
    sums: Float32s,
    coordinates: Float32s,
) -> None:
    for row in range(len(points)):
        for place in range(len(sums)):
            sums[place] = bias[place]
        beyond = 0.0
        for column, value in enumerate(points[row]):
            start, stop = starts[column], starts[column + 1]
            if start < stop:
                beyond += np.float64(max(knots[start] - value, value - knots[stop - 1], 0)) * per_deviation[column]
                if value:
                    _add_curve(value, knots[start:stop], heights[start:stop], sums)
        own, direct = coordinates[row], sums[len(output) :]
        for place in range(len(direct)):
            own[place] = direct[place]
        for unit in range(len(output)):
            activation, weights = max(sums[unit], np.float32(0)), output[unit]
            for place in range(len(weights)):
                own[place] += activation * weights[place]
        own[-1] = _BEYOND * np.log1p(beyond)
