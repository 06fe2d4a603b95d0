"""The encoder and the weights of rows, as the options ask for them."""

from nearvote.model.arrays import Floats
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.feature import FitSettings, Metric
from nearvote.model.predictors.vote import balance
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset


def fit_encoder(data: Dataset, options: FitOptions, metric: Metric) -> Encoder:
    settings = FitSettings(metric, options.scale == "standard", options.max_levels, options.max_words)
    return Encoder.fit(data.schema, data.rows, settings)


def row_weights(data: Dataset, options: FitOptions) -> Floats:
    """Empty if all rows count the same."""
    return balance(data.targets, data.weights) if options.class_weight else data.weights
