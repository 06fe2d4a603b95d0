"""A support vector machine with a kernel. It is one layer over the kernel values, and a second that calibrates it."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR

from nearvote.model.arrays import Floats
from nearvote.options import FitOptions
from nearvote.results import Settings
from nearvote.training.challengers import FittedChallenger
from nearvote.training.challengers.examples import Examples, dense
from nearvote.training.challengers.margins import fit_calibrator
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.fit.encoder import fit_encoder

MOST_ROWS = 20_000
MOST_CLASSES = 50

GRID: list[Settings] = [
    *({"kernel": "rbf", "C": c, "gamma": gamma} for c in (1, 10, 100) for gamma in (0.25, 1, 4)),
    *({"kernel": "poly", "C": c, "gamma": gamma} for c in (0.3, 3) for gamma in (0.25, 1)),
]
"""`gamma` is relative: 1 is the inverse of the points' total variance."""


def obstacle(data: Dataset) -> str | None:
    if len(data) > MOST_ROWS:
        return f"the table is too large for it: {len(data):,} training rows, and the limit is {MOST_ROWS:,}"
    if len(data.classes) > MOST_CLASSES:
        return f"the table is too large for it: {len(data.classes):,} classes, and the limit is {MOST_CLASSES}"
    return None


def fit(settings: Settings, data: Dataset, splitter: Splitter | None, options: FitOptions) -> FittedChallenger:
    encoder = fit_encoder(data, options, "euclidean")
    examples = Examples.of(encoder, data, options)
    machine = _machine(examples, settings).fit(examples.x, examples.y, examples.weights)
    bias = np.atleast_1d(machine.intercept_).astype(np.float64)
    calibrator = fit_calibrator(examples, machine, splitter) if data.classes else None
    if calibrator:
        layers = [(_pair_weights(machine), bias), (calibrator.coef_.T, calibrator.intercept_)]
    else:
        layers = [(dense(machine.dual_coef_).T, bias)]
    predictor = examples.layers(layers, machine.support_vectors_, expansion=machine.kernel, gamma=machine.gamma)
    return FittedChallenger(encoder, predictor, [machine, calibrator])


def _machine(examples: Examples, settings: Settings) -> Any:
    variance = float(dense(examples.x[:: -(-len(examples.y) // 2000)]).var(axis=0).sum()) or 1.0
    shared = settings | {
        "gamma": float(settings["gamma"]) / variance,
        "degree": 3,
        "coef0": 1,
        "max_iter": max(50_000, 20 * len(examples.y)),
    }
    return SVC(decision_function_shape="ovo", **shared) if examples.class_count else SVR(**shared)


def _pair_weights(machine: Any) -> Floats:
    """Support vectors x pairs of classes. libsvm packs each vector's weights against the other classes in order."""
    packed, starts = dense(machine.dual_coef_), np.cumsum([0, *machine.n_support_])
    pairs = list(combinations(range(len(machine.n_support_)), 2))
    weights = np.zeros((packed.shape[1], len(pairs)))
    for column, (first, second) in enumerate(pairs):
        for own, slot in ((first, second - 1), (second, first)):
            vectors = slice(starts[own], starts[own + 1])
            weights[vectors, column] = packed[slot, vectors]
    return weights
