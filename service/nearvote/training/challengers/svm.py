"""Support vector machines. A logistic regression over held-out margins turns them into probabilities."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from nearvote.model.arrays import Floats
from nearvote.model.predictors.layers import DenseLayers
from nearvote.training.challengers.examples import Examples, Layer, dense
from nearvote.training.data.splits import Splitter

_CALIBRATION_FOLDS = 3


def machine_for(examples: Examples, settings: dict[str, Any], seed: int) -> Any:
    """`gamma` in the settings is relative: 1 is the inverse of the points' total variance."""
    if "kernel" not in settings:
        if examples.class_count:
            return LinearSVC(C=settings["C"], random_state=seed)
        return LinearSVR(C=settings["C"], loss="squared_epsilon_insensitive", random_state=seed)
    variance = float(dense(examples.x[:: -(-len(examples.y) // 2000)]).var(axis=0).sum()) or 1.0
    shared = settings | {
        "gamma": settings["gamma"] / variance,
        "degree": 3,
        "coef0": 1,
        "max_iter": max(50_000, 20 * len(examples.y)),
    }
    return SVC(decision_function_shape="ovo", **shared) if examples.class_count else SVR(**shared)


def fit_calibrator(examples: Examples, machine: Any, splitter: Splitter | None) -> Any:
    """Without a splitter it is fitted to the training margins: overconfident, but enough to rank settings."""
    margins, rows = [], []
    for train, test in splitter.folds(_CALIBRATION_FOLDS) if splitter else []:
        # Margins are per class or per pair, so a class too rare to be in this training part is lent to it.
        train = np.union1d(train, np.flatnonzero(~np.isin(examples.y, examples.y[train])))
        fitted = clone(machine).fit(examples.x[train], examples.y[train], sample_weight=examples.weights[train])
        margins.append(margins_of(fitted, examples.x[test]))
        rows.append(test)
    lent = np.flatnonzero(~np.isin(examples.y, examples.y[np.concatenate(rows)] if rows else []))
    if len(lent):
        margins.append(margins_of(machine, examples.x[lent]))
    held = np.concatenate([*rows, lent])
    return LogisticRegression(max_iter=200).fit(np.concatenate(margins), examples.y[held], examples.weights[held])


def margins_of(machine: Any, x: Any) -> Floats:
    return machine.decision_function(x).reshape(x.shape[0], -1)


def export_svm(examples: Examples, machine: Any, calibrator: Any) -> DenseLayers:
    bias = np.atleast_1d(machine.intercept_).astype(np.float64)
    layers: list[Layer] = [(calibrator.coef_.T, calibrator.intercept_)] if calibrator else []
    if isinstance(machine, LinearSVC | LinearSVR):
        return examples.network([(np.atleast_2d(machine.coef_).T, bias), *layers])
    weights = _pair_weights(machine) if calibrator else dense(machine.dual_coef_).T
    return examples.network(
        [(weights, bias), *layers], machine.support_vectors_, expansion=machine.kernel, gamma=machine.gamma
    )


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
