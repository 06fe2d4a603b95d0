"""Keeps a class that no neighbour has from a probability of exactly 0."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.saved import Arrays

_ALL_FLOORS = 0.002
"""The floors of all classes together, for a point that leans towards none."""
_MOST_LEANING = 0.9


@dataclass(frozen=True, eq=False)
class Floors:
    """A class's floor is higher for a point that lies towards its rows.

    Most rows have no neighbour of a rare class. With one floor for all, they could not be ranked.
    """

    center: Floats = field(default_factory=lambda: np.empty(0))
    directions: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """Classes x columns: from the center towards each class. A class that came later has none."""

    @classmethod
    def of(cls, points: Float32s, labels: Int32s, class_count: int) -> Self:
        center, counts = points.mean(axis=0, dtype=np.float64), np.bincount(labels, minlength=class_count)
        sums = np.stack([np.bincount(labels, column, class_count) for column in points.T], axis=1)
        offsets = (sums - counts[:, np.newaxis] * center) / np.maximum(counts, 1)[:, np.newaxis]
        return cls(center, offsets / (points.var(axis=0, dtype=np.float64).sum() or 1))

    def apply(self, shares: Floats, points: Float32s) -> None:
        """Raise the shares to their floors, in place. Points without columns get even floors."""
        _raise_to_floors(shares, points, self.center, self.directions)

    def with_classes(self, kept: Int32s) -> Self:
        return replace(self, directions=self.directions[kept[kept < len(self.directions)]])

    def to_arrays(self) -> Arrays:
        return {"floors.center": self.center, "floors.directions": self.directions}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        center, directions = arrays["floors.center"], arrays["floors.directions"]
        if directions.shape[1:] != center.shape:
            raise ValueError("floors")
        return cls(center, directions)


@kernel(writes("float64", 2), reads("float32", 2), reads("float64"), reads("float64", 2))
def _raise_to_floors(shares: Floats, points: Float32s, center: Floats, directions: Floats) -> None:
    even = _ALL_FLOORS / shares.shape[1]
    for row in range(len(shares)):
        total = 0.0
        for label in range(shares.shape[1]):
            if shares[row, label] < even * (1 + _MOST_LEANING):
                leaning = 0.0
                for column in range(min(len(center), points.shape[1]) if label < len(directions) else 0):
                    leaning += directions[label, column] * (points[row, column] - center[column])
                floor = even * (1 + _MOST_LEANING * leaning / (1 + abs(leaning)))
                shares[row, label] = max(shares[row, label], floor)
            total += shares[row, label]
        for label in range(shares.shape[1]):
            shares[row, label] /= total
