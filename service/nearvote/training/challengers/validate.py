"""Tunes and cross-validates a challenger in the folds of the training, and makes it a whole model."""

from dataclasses import replace

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.model import Model, Origins
from nearvote.model.predictors.vote import Estimate
from nearvote.model.search.distance import Points
from nearvote.model.search.flat import FlatSearch
from nearvote.options import Algorithm
from nearvote.training.challengers.fit import GRIDS, Settings, fit_challenger, quietly_on_one_thread
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter, sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.decision import fit_decision
from nearvote.training.fit.encoder import encode_all
from nearvote.training.selection.cross_validation import CrossValidation, search_all

_TUNING_ROWS = 2000
_NOVELTY_ROWS = 1024


def tune(validation: CrossValidation, algorithm: Algorithm) -> tuple[Settings, list[Estimate]]:
    """The best settings, and their answers for each fold's held-out rows.

    Settings are compared on a sample of each fold. Only the winner is then validated on all rows.
    """
    training, grid = validation.training, GRIDS[algorithm]
    best = grid[0]
    if len(grid) > 1:
        trials = _estimates(validation, algorithm, grid, _TUNING_ROWS)
        means = np.array([fold_scores(training, each, _TUNING_ROWS).mean() for each in trials])
        best = grid[int(training.score.merit(means).argmax())]
    return best, _estimates(validation, algorithm, [best], len(training.data))[0]


def fold_scores(training: TrainingSet, estimates: list[Estimate], most: int | None = None) -> Floats:
    targets = (training.data.targets[sample_of(fold.test, most or len(fold.test))] for fold in training.folds)
    return np.array([training.score.of(*pair, training.positive) for pair in zip(targets, estimates, strict=True)])


def fit_model(
    training: TrainingSet,
    algorithm: Algorithm,
    settings: Settings,
    estimates: list[Estimate],
    data: Dataset,
    splitter: Splitter,
) -> Model:
    encoder, network, _ = fit_challenger(algorithm, settings, data, splitter, training.options)
    if not data.classes:
        errors = Estimate.joined(estimates).values - training.held_out_targets
        network = replace(network, spread=float(np.sqrt(np.mean(errors**2))))
    # Novelty is measured against a sample of one part of the training rows, and scaled by the other part.
    inside, outside = (training.data.take(sample_of(part, _NOVELTY_ROWS)) for part in training.folds[-1])
    search = FlatSearch(Points.of(encode_all(encoder, inside.rows), encoder.metric))
    nearest = search_all(search, encode_all(encoder, outside.rows), 1).distances[:, 0]
    decision = fit_decision(training, nearest, estimates)
    return Model("", data.classes, encoder, search, network, decision, Origins.of(inside.numbers))


def _estimates(
    validation: CrossValidation, algorithm: Algorithm, grid: list[Settings], most: int
) -> list[list[Estimate]]:
    """Settings x folds."""
    folds = len(validation.training.folds)
    tasks = [(validation.shared, algorithm, settings, number, most) for settings in grid for number in range(folds)]
    estimates: list[Estimate] = []
    validation.progress(f"Fitting {algorithm}", 0, len(tasks))
    with quietly_on_one_thread():
        for estimate in validation.runner.map(_fold_estimate, tasks):
            estimates.append(estimate)
            validation.progress(f"Fitting {algorithm}", len(estimates), len(tasks))
    return [estimates[start : start + folds] for start in range(0, len(estimates), folds)]


def _fold_estimate(training: TrainingSet, algorithm: Algorithm, settings: Settings, number: int, most: int) -> Estimate:
    train, test = (sample_of(part, most) for part in training.folds[number])
    needs_calibration = most >= len(training.data) or training.score.name == "log-loss"
    splitter = training.splitter.take(train) if needs_calibration else None
    encoder, network, _ = fit_challenger(algorithm, settings, training.data.take(train), splitter, training.options)
    return network.estimate(encode_all(encoder, training.data.rows.take(test)))
