"""Boosted trees as plain arrays. They are the `boosted-trees` model, and a part of a learned space."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearvote.model.arrays import Float32s, Floats, Int32s
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.saved import Arrays

DEPTH = 6
LEAVES = 2**DEPTH
"""Every tree is filled up to this many, so that walking it takes no branch that the processor could mispredict."""


@dataclass(frozen=True, eq=False)
class Forest:
    """The children of node n are 2n + 1 and 2n + 2. A value that reaches the node's threshold goes to the second."""

    splits: Int32s
    """Trees x nodes: twice the column that is tested, plus 1 if a value of exactly 0 goes to the second child."""
    thresholds: Float32s
    leaves: Float32s
    """Trees x LEAVES."""
    outputs: Int32s
    """The score that each tree adds to."""
    bias: Floats
    gain: float = 1.0
    """A score is its bias, plus this times the sum of its leaves."""

    def scores(self, points: Float32s) -> Floats:
        """Rows x scores. A row's sum has one order, whatever the batch."""
        if points.shape[1] < self.least_width:
            raise ValueError(f"the trees need {self.least_width} columns, got {points.shape[1]}")
        sums, values = np.zeros((len(points), len(self.bias))), np.empty(2 * points.shape[1], np.float32)
        _add_leaves(points, self.splits, self.thresholds, self.leaves, self.outputs, values, sums)
        return self.bias + self.gain * sums

    def scaled(self, factor: float) -> Self:
        return replace(self, gain=self.gain * factor, bias=self.bias * factor)

    @classmethod
    def mean_of(cls, forests: Sequence["Forest"]) -> Self:
        return cls(
            np.concatenate([each.splits for each in forests]),
            np.concatenate([each.thresholds for each in forests]),
            np.concatenate([each.leaves * np.float32(each.gain) for each in forests]),
            np.concatenate([each.outputs for each in forests]),
            np.mean([each.bias for each in forests], axis=0),
            1 / len(forests),
        )

    @cached_property
    def least_width(self) -> int:
        """The columns that a point must have."""
        return int(self.splits.max(initial=0)) // 2 + 1

    def to_arrays(self) -> Arrays:
        return {
            "forest.splits": self.splits,
            "forest.thresholds": self.thresholds,
            "forest.leaves": self.leaves,
            "forest.outputs": self.outputs,
            "forest.bias": self.bias,
            "forest.gain": np.array([self.gain]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        splits, thresholds, leaves = arrays["forest.splits"], arrays["forest.thresholds"], arrays["forest.leaves"]
        outputs, bias = arrays["forest.outputs"], arrays["forest.bias"]
        trees = len(outputs)
        if {splits.shape, thresholds.shape} != {(trees, LEAVES - 1)} or leaves.shape != (trees, LEAVES):
            raise ValueError("trees")
        if splits.min() < 0 or outputs.min() < 0 or outputs.max() >= len(bias):
            raise ValueError("trees")
        return cls(splits, thresholds, leaves, outputs, bias, float(arrays["forest.gain"][0]))


@kernel(
    *(reads("float32", 2), reads("int32", 2), reads("float32", 2), reads("float32", 2), reads("int32")),
    *(writes("float32"), writes("float64", 2)),
)
def _add_leaves(
    points: Float32s,
    splits: Int32s,
    thresholds: Float32s,
    leaves: Float32s,
    outputs: Int32s,
    values: Float32s,
    sums: Floats,
) -> None:
    """`values` gets each column twice, with a 0 put below every threshold and then above every one."""
    for row in range(len(points)):
        for column, value in enumerate(points[row]):
            values[2 * column] = value if value else -np.inf
            values[2 * column + 1] = value if value else np.inf
        for tree in range(len(splits)):
            node = np.uint64(0)  # Unsigned indices spare numba's test for negative ones.
            for _ in range(DEPTH):
                goes_on = values[np.uint64(splits[tree, node])] >= thresholds[tree, node]
                node += node + np.uint64(1) + np.uint64(goes_on)
            sums[row, np.uint64(outputs[tree])] += leaves[tree, node - np.uint64(LEAVES - 1)]
