"""Any challenger as a candidate: tuned and cross-validated in the same folds as k-NN."""

from dataclasses import dataclass

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.estimate import Estimate
from nearvote.model.model import Model
from nearvote.model.origins import Origins
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.flat import FlatSearch
from nearvote.options import Algorithm
from nearvote.results import Settings
from nearvote.training.challengers import challenger_named, fit_challenger, quietly_on_one_thread
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter, sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.conformal import HeldOut
from nearvote.training.fit.decision import fit_decision
from nearvote.training.selection.candidate import Fit
from nearvote.training.selection.cross_validation import CrossValidation, search_all

_TUNING_ROWS = 2000
_NOVELTY_ROWS = 1024


@dataclass(frozen=True, eq=False)
class ChallengerCandidate:
    training: TrainingSet
    algorithm: Algorithm
    settings: Settings
    estimates: list[Estimate]
    """Each fold's answers for its held-out rows."""

    @classmethod
    def of(cls, validation: CrossValidation, algorithm: Algorithm) -> "ChallengerCandidate":
        """Settings are compared on a sample of each fold. Only the best are then validated on all rows."""
        training, grid = validation.training, challenger_named(algorithm).GRID
        best = grid[0]
        if len(grid) > 1:
            trials = _estimates(validation, algorithm, grid, _TUNING_ROWS)
            means = np.array([_fold_scores(training, each, _TUNING_ROWS).mean() for each in trials])
            best = grid[int(training.score.merit(means).argmax())]
        [estimates] = _estimates(validation, algorithm, [best], len(training.data))
        return cls(training, algorithm, best, estimates)

    @property
    def fold_scores(self) -> Floats:
        return _fold_scores(self.training, self.estimates, len(self.training.data))

    def fit(self, data: Dataset, splitter: Splitter) -> Fit:
        training, estimates = self.training, self.estimates
        encoder, predictor, _ = fit_challenger(self.algorithm, self.settings, data, splitter, training.options)
        if not data.classes:
            errors = Estimate.joined(estimates).values - training.held_out_targets
            spread = float(np.sqrt(np.mean(errors**2)))
            predictor = predictor.with_spread(spread)
            estimates = [each._replace(spread=np.full(len(each.values), spread)) for each in estimates]
        # Novelty is measured against a sample of one part of the training rows, and scaled by the other part.
        inside, outside = (training.data.take(sample_of(part, _NOVELTY_ROWS)) for part in training.folds[-1])
        search = FlatSearch(StoredPoints.of(encoder.points_of(inside.rows), encoder.metric))
        nearest = search_all(search, encoder.points_of(outside.rows), 1).distances[:, 0]
        # The folds' rows have no distances of their own. These only break ties, so any of the right size will do.
        sample = [
            HeldOut(training.data.targets[fold.test], estimate, np.resize(nearest, len(fold.test)))
            for fold, estimate in zip(training.folds, estimates, strict=True)
        ]
        model = Model(
            classes=data.classes,
            label_type=data.label_type,
            encoder=encoder,
            search=search,
            predictor=predictor,
            decision=fit_decision(training, nearest, estimates, lambda: sample),
            origins=Origins.of(inside.numbers),
        )
        return Fit(model, None, [])


def _fold_scores(training: TrainingSet, estimates: list[Estimate], most_rows: int) -> Floats:
    targets = (training.data.targets[sample_of(fold.test, most_rows)] for fold in training.folds)
    return np.array([training.score.of(*pair, training.positive) for pair in zip(targets, estimates, strict=True)])


def _estimates(
    validation: CrossValidation, algorithm: Algorithm, grid: list[Settings], most_rows: int
) -> list[list[Estimate]]:
    """Settings x folds."""
    folds = len(validation.training.folds)
    tasks = [(validation.shared, algorithm, settings, fold, most_rows) for settings in grid for fold in range(folds)]
    estimates: list[Estimate] = []
    validation.progress(f"Fitting {algorithm}", 0, len(tasks))
    with quietly_on_one_thread():
        for estimate in validation.runner.map(_fold_estimate, tasks):
            estimates.append(estimate)
            validation.progress(f"Fitting {algorithm}", len(estimates), len(tasks))
    return [estimates[start : start + folds] for start in range(0, len(estimates), folds)]


def _fold_estimate(
    training: TrainingSet, algorithm: Algorithm, settings: Settings, fold: int, most_rows: int
) -> Estimate:
    train, test = (sample_of(part, most_rows) for part in training.folds[fold])
    needs_calibration = most_rows >= len(training.data) or training.score.name == "log-loss"
    splitter = training.splitter.take(train) if needs_calibration else None
    encoder, predictor, _ = fit_challenger(algorithm, settings, training.data.take(train), splitter, training.options)
    return predictor.estimate(encoder.points_of(training.data.rows.take(test)).dense)
