"""A small neural network: a perceptron with two hidden layers."""

from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from nearvote.options import FitOptions
from nearvote.results import Settings
from nearvote.training.challengers import FittedChallenger
from nearvote.training.challengers.examples import Examples
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.fit.encoder import fit_encoder

GRID: list[Settings] = [{}]


def obstacle(data: Dataset) -> str | None:
    return None


def fit(settings: Settings, data: Dataset, splitter: Splitter | None, options: FitOptions) -> FittedChallenger:
    encoder = fit_encoder(data, options, "euclidean")
    examples = Examples.of(encoder, data, options)
    network = _perceptron(examples, options.seed).fit(examples.x, examples.y, sample_weight=examples.weights)
    layers = list(zip(network.coefs_, network.intercepts_, strict=True))
    return FittedChallenger(encoder, examples.layers(layers, relu=True), [network])


def _perceptron(examples: Examples, seed: int) -> Any:
    rows = len(examples.y)
    can_validate = rows >= 100 and (
        not examples.class_count or np.unique(examples.y, return_counts=True)[1].max() < rows - 1
    )
    return (MLPClassifier if examples.class_count else MLPRegressor)(
        hidden_layer_sizes=(64, 32),
        learning_rate_init=3e-3,
        batch_size=max(1, min(256, rows // 20)),
        early_stopping=can_validate,
        n_iter_no_change=12 if rows < 20_000 else 4,  # An epoch of many rows is itself many steps.
        random_state=seed,
    )
