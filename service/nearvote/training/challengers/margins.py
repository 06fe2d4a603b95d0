"""Turns the margins of a support vector machine into probabilities, by a logistic regression over held-out ones."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from nearvote.model.arrays import Floats
from nearvote.training.challengers.examples import Examples
from nearvote.training.data.splits import Splitter

_CALIBRATION_FOLDS = 3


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
