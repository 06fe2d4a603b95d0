"""Fits any one challenger, and knows which settings are worth trying for it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from threadpoolctl import threadpool_limits

from nearvote.model.features.encoder import Encoder
from nearvote.model.predictors.layers import DenseLayers
from nearvote.options import Algorithm, TrainOptions
from nearvote.training.challengers.bayes import fit_bayes, plan_bayes
from nearvote.training.challengers.examples import Examples
from nearvote.training.challengers.svm import export_svm, fit_calibrator, machine_for
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.fit.encoder import fit_encoder

KERNEL_ROWS = 20_000
KERNEL_CLASSES = 50

Settings = dict[str, Any]

GRIDS: dict[Algorithm, list[Settings]] = {
    "naive-bayes": [{}],
    "linear-svm": [{"C": c} for c in (0.01, 0.1, 1, 10)],
    "svm": [
        *({"kernel": "rbf", "C": c, "gamma": gamma} for c in (1, 10, 100) for gamma in (0.25, 1, 4)),
        *({"kernel": "poly", "C": c, "gamma": gamma} for c in (0.3, 3) for gamma in (0.25, 1)),
    ],
    "mlp": [{}],
}


class Challenger(NamedTuple):
    encoder: Encoder
    network: DenseLayers
    estimators: list[Any]
    """What scikit-learn fitted. They are not saved."""


def obstacle(algorithm: Algorithm, data: Dataset) -> str | None:
    """Why this challenger cannot be fitted to these rows, if so."""
    if algorithm == "naive-bayes" and not data.classes:
        return "it predicts classes, not quantities"
    if algorithm == "svm" and len(data) > KERNEL_ROWS:
        return f"the table is too large for it: {len(data):,} training rows, and the limit is {KERNEL_ROWS:,}"
    if algorithm == "svm" and len(data.classes) > KERNEL_CLASSES:
        return f"the table is too large for it: {len(data.classes):,} classes, and the limit is {KERNEL_CLASSES}"
    return None


def fit_challenger(
    algorithm: Algorithm, settings: Settings, data: Dataset, splitter: Splitter | None, options: TrainOptions
) -> Challenger:
    encoder = fit_encoder(data, options, "euclidean")
    if algorithm == "naive-bayes" or (data.classes and not np.ptp(data.targets)):  # a fold may hold just one class
        encoder, parts = plan_bayes(encoder, data)
        return Challenger(encoder, fit_bayes(Examples.of(encoder, data, options), parts), parts)
    examples = Examples.of(encoder, data, options)
    with quietly_on_one_thread():
        if algorithm == "mlp":
            net = _perceptron(examples, options.seed).fit(examples.x, examples.y, sample_weight=examples.weights)
            layers = list(zip(net.coefs_, net.intercepts_, strict=True))
            return Challenger(encoder, examples.network(layers, relu=True), [net])
        machine = machine_for(examples, settings, options.seed).fit(examples.x, examples.y, examples.weights)
        calibrator = fit_calibrator(examples, machine, splitter) if data.classes else None
        return Challenger(encoder, export_svm(examples, machine, calibrator), [machine, calibrator])


@contextmanager
def quietly_on_one_thread() -> Iterator[None]:
    """With one BLAS thread the same seed gives the same weights on any machine size.

    Both settings are process-wide, so threads that fit at once must all be inside one such block.
    """
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)  # cross-validation judges the result, converged or not
        yield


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
        n_iter_no_change=12 if rows < 20_000 else 4,  # an epoch of many rows is itself many steps
        random_state=seed,
    )
