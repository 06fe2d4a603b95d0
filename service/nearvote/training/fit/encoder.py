"""The encoder and the weights of rows, as the options ask for them."""

from functools import partial

import numpy as np

from nearvote.model.arrays import Floats, Ints
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.feature import FitSettings, Metric, Scale
from nearvote.model.predictors.vote import balance
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset

_DENSE_WORDS = 1000


def fit_encoder(
    data: Dataset, options: FitOptions, metric: Metric, scale: Scale | None = None, *, takes_terms: bool = False
) -> Encoder:
    """Without a `scale`, it has the one that the options ask for. Only k-NN `takes_terms`, which are sparse."""
    scale = scale or options.scale or "standard"
    max_words = options.max_words or (None if takes_terms else _DENSE_WORDS)
    settings = FitSettings(metric, scale, options.max_levels, max_words, partial(_tells_of_target, data))
    return Encoder.fit(data.schema, data.rows, settings)


def row_weights(data: Dataset, options: FitOptions) -> Floats:
    """Empty if all rows count the same."""
    return balance(data.targets, data.weights) if options.class_weight else data.weights


def _tells_of_target(data: Dataset, rows: Ints, bins: Ints) -> bool:
    """A chi-squared test at about 1 in 200, of the classes or of the quantity's quartiles against the bins."""
    targets = data.targets[rows]
    outcomes = (
        np.minimum(targets, 99) if data.classes else np.searchsorted(np.quantile(targets, [0.25, 0.5, 0.75]), targets)
    )
    counts = np.zeros((bins.max() + 1, outcomes.max() + 1))
    np.add.at(counts, (bins, outcomes), 1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(rows)
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return bool(((counts - expected) ** 2 / expected).sum() > freedom + 3.5 * np.sqrt(2 * freedom) + 1e-9)
