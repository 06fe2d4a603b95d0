"""Training rows as scikit-learn takes them, and fitted layers as a `DenseLayers`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearvote.model.arrays import Floats
from nearvote.model.features.encoder import Encoder
from nearvote.model.predictors.layers import DenseLayers
from nearvote.model.threads import map_blocks
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.fit.encoder import row_weights

Layer = tuple[Floats, Floats]
"""Weights as inputs x outputs, and a bias."""

_NEVER = -1e30


@dataclass(frozen=True, eq=False)
class Examples:
    x: Any
    """It is a sparse matrix if any feature is sparse."""
    y: Any
    """Classes, or standardised values."""
    weights: Floats
    class_count: int
    target_mean: float
    target_std: float

    @classmethod
    def of(cls, encoder: Encoder, data: Dataset, options: FitOptions) -> "Examples":
        if any(feature.is_sparse for feature in data.schema.features):
            blocks = map_blocks(
                lambda rows: sparse.csr_matrix(encoder.points_of(data.rows.take(rows)).dense), len(data), 1
            )
            x = sparse.vstack(blocks, format="csr", dtype=np.float64)
        else:
            x = encoder.points_of(data.rows).dense.astype(np.float64)
        weights = row_weights(data, options)
        weights = weights / weights.mean() if len(weights) else np.ones(len(data))
        if data.classes:
            return cls(x, data.targets, weights, len(data.classes), 0.0, 1.0)
        mean, std = float(data.targets.mean()), float(data.targets.std()) or 1.0
        return cls(x, (data.targets - mean) / std, weights, 0, mean, std)

    def layers(self, layers: Sequence[Layer], support: Any = None, **settings: Any) -> DenseLayers:
        """Make the last layer give a logit for every class, or a value in the target's own units."""
        weights, bias = layers[-1]
        if self.class_count:
            present = np.unique(self.y)
            outputs = present[1:] if len(bias) < len(present) else present  # Two classes come as one log-odds.
            all_weights, all_biases = np.zeros((len(weights), self.class_count)), np.full(self.class_count, _NEVER)
            all_biases[present] = 0
            all_weights[:, outputs], all_biases[outputs] = weights, bias
            last = (all_weights, all_biases)
        else:
            last = (weights * self.target_std, bias * self.target_std + self.target_mean)
            settings["spread"] = self.target_std
        matrices, biases = (tuple(map(np.ascontiguousarray, part)) for part in zip(*layers[:-1], last, strict=True))
        vectors = np.empty((0, 0)) if support is None else np.ascontiguousarray(dense(support).T)
        return DenseLayers(matrices, biases, vectors, **settings)


def layer_of(linear_model: Any) -> Layer:
    return np.atleast_2d(linear_model.coef_).T, np.atleast_1d(linear_model.intercept_).astype(np.float64)


def dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
