"""Most challengers as plain arrays: an optional expansion of the point, then dense layers.

Naive Bayes is one layer over the point and its square. A linear model is one layer, and a linear SVM has
a calibrating one after it. A kernel SVM is the same over the kernel values of its support vectors.
A neural network has ReLU between its layers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from nearvote.model.arrays import Float32s, Floats
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.predictors.formula import Formula
from nearvote.model.saved import Record, Saved

Expansion = Literal["none", "squares", "rbf", "poly"]
"""The polynomial kernel is cubic."""

_ROWS_AT_ONCE = 32


class _Settings(Record):
    layers: int = Field(ge=1, le=16)
    expansion: Expansion
    gamma: float
    relu: bool
    spread: float | None


@dataclass(frozen=True, eq=False)
class DenseLayers(Formula):
    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]
    support: Floats
    """Features x support vectors. Empty unless the expansion is a kernel."""
    expansion: Expansion = "none"
    gamma: float = 0.0
    relu: bool = False

    name = "layers"

    def outputs(self, points: Float32s) -> Floats:
        blocks = range(0, len(points), _ROWS_AT_ONCE)
        return np.concatenate([self._outputs(points[start : start + _ROWS_AT_ONCE]) for start in blocks])

    def save(self) -> Saved:
        settings = _Settings(
            layers=len(self.weights), expansion=self.expansion, gamma=self.gamma, relu=self.relu, spread=self.spread
        )
        arrays = {"network.support": self.support}
        for layer, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            arrays |= {f"network.weights{layer}": weights, f"network.bias{layer}": bias}
        return Saved(settings.model_dump(), arrays)

    @cached_property
    def _support_squares(self) -> Floats:
        return np.square(self.support).sum(axis=0)

    def _outputs(self, points: Float32s) -> Floats:
        signal = points.astype(np.float64)
        if self.expansion == "squares":
            signal = np.concatenate([signal, np.square(signal)], axis=1)
        elif self.expansion == "poly":
            base = self.gamma * _product(signal, self.support) + 1
            signal = base * base * base
        elif self.expansion == "rbf":
            squares = np.square(signal).sum(axis=1, keepdims=True) + self._support_squares
            signal = np.exp(-self.gamma * np.maximum(squares - 2 * _product(signal, self.support), 0))
        for layer, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            signal = _product(np.maximum(signal, 0) if self.relu and layer else signal, weights) + bias
        return signal


def load_saved(saved: Saved, rows: int, class_count: int) -> DenseLayers:
    settings = _Settings.model_validate(saved.settings)
    weights = tuple(saved.arrays[f"network.weights{layer}"] for layer in range(settings.layers))
    biases = tuple(saved.arrays[f"network.bias{layer}"] for layer in range(settings.layers))
    support = saved.arrays["network.support"]
    layers = DenseLayers(
        weights, biases, support, settings.expansion, settings.gamma, settings.relu, spread=settings.spread
    )
    layers.check_outputs(len(biases[-1]), class_count)
    return layers


def _product(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, added up in one fixed order. BLAS would round differently by batch size and by threads."""
    if rows.shape[1] != len(matrix):
        raise ValueError(f"cannot multiply {rows.shape} by {matrix.shape}")
    totals = np.zeros((len(rows), matrix.shape[1]))
    _add_products(rows, matrix, totals)
    return totals


@kernel(reads("float64", 2), reads("float64", 2), writes("float64", 2))
def _add_products(rows: Floats, matrix: Floats, totals: Floats) -> None:
    for inner in range(len(matrix)):
        for row in range(len(rows)):
            value = rows[row, inner]
            if value != 0:
                for column in range(matrix.shape[1]):
                    totals[row, column] += value * matrix[inner, column]
