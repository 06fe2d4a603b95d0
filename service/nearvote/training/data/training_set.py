"""What every candidate model is fitted to and judged by."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearvote.evaluation.scores import SCORES, Score, scores_for
from nearvote.model.features.feature import Metric
from nearvote.model.features.levels import Levels
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Split, Splitter, within_known
from nearvote_client.errors import InvalidInputError, first_few, quoted

MOST_PROBABILITIES = 100_000_000


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training rows and their folds. The test rows are not here, so nothing fitted from this has seen them."""

    data: Dataset
    splitter: Splitter
    folds: list[Split]
    options: FitOptions
    score: Score
    positive: int
    """The class that precision and recall are about, if there are two."""
    notes: list[str]

    @classmethod
    def of(cls, data: Dataset, splitter: Splitter, options: FitOptions) -> "TrainingSet":
        folds, notes = splitter.folds(options.folds), []
        if folds and (groups := data.schema.groups_of(data.rows)) is not None:
            folds = within_known(groups, folds)
            if not folds:
                raise InvalidInputError(
                    "no group of --within has rows on both sides of a fold, so none can be validated"
                )
        if not folds:
            raise InvalidInputError(f"the training rows ({len(data):,}) are too few or too alike to cross-validate")
        if len(folds) < options.folds:
            notes.append(f"There are rows, groups or moments for only {len(folds)} folds.")
        positive = _positive_class(data, options) if data.classes else 0
        if data.classes and (rare := _rare_classes(data, options.folds)):
            notes.append(f"Classes with fewer training rows than folds are hardly validated: {rare}.")
        _check_task(data, options)
        score = SCORES[options.score or _usual_score(data, options)]
        keeps_probabilities = score.ranks or options.calibrate or options.compare or options.model != "knn"
        if keeps_probabilities and len(data) * len(data.classes) > MOST_PROBABILITIES:
            raise InvalidInputError(
                f"{len(data):,} rows of {len(data.classes):,} classes are more than {MOST_PROBABILITIES:,} "
                "probabilities, the limit for --calibrate, for a score of ranking and for models other than k-NN"
            )
        if score.ranks:
            folds = [fold for fold in folds if np.ptp(data.targets[fold.test])]
            if not folds:
                raise InvalidInputError(f"--score {score.name} needs a fold with two classes, and there is none")
        # A training set is sent to every worker of a cluster, and a frame of test rows must not travel with it.
        return cls(data, splitter, folds, options.model_copy(update={"test": None}), score, positive, notes)

    @property
    def held_out_targets(self) -> Any:
        """The targets of each fold's held-out rows, fold after fold."""
        return self.data.targets[np.concatenate([fold.test for fold in self.folds])]

    @property
    def metric(self) -> Metric:
        """The one that was asked for, or else the usual one of the features, if they agree."""
        usual = {feature.usual_metric for feature in self.data.schema.measured}
        return self.options.metric or (usual.pop() if len(usual) == 1 else "euclidean")


def _usual_score(data: Dataset, options: FitOptions) -> str:
    if not data.classes:
        return "rmse"
    if options.class_weight:
        return "balanced-accuracy"
    # Accuracy is too coarse to tell good spaces apart, and says nothing of the probabilities.
    return "log-loss" if options.tune == "learned" else "accuracy"


def _positive_class(data: Dataset, options: FitOptions) -> int:
    if len(data.classes) < 2:
        raise InvalidInputError(f"the training rows hold one class, {quoted(data.classes[0])}; at least two are needed")
    if options.positive is None:
        counts = data.class_counts()
        return len(counts) - 1 - int(counts[::-1].argmin())  # Of classes that are equally rare, it is the last.
    label = str(options.positive)
    place = Levels(data.classes).find(label)
    if place is None or len(data.classes) != 2:
        raise InvalidInputError(f"--positive must name one of two classes, got {quoted(label)}")
    return place


def _rare_classes(data: Dataset, fewest: int) -> str:
    """The classes with fewer rows than that, listed for a note."""
    counts = data.class_counts()
    rare = [f"{quoted(data.classes[code])} ({counts[code]})" for code in np.flatnonzero(counts < fewest)]
    return first_few(rare, 10)


def _check_task(data: Dataset, options: FitOptions) -> None:
    fitting = [score.name for score in scores_for("classify" if data.classes else "regress")]
    if options.score and options.score not in fitting:
        raise InvalidInputError(
            f"--score {options.score} does not fit the task; use {', '.join(fitting)}, or set --task"
        )
    for name in () if data.classes else ("class_weight", "calibrate", "costs", "min_confidence", "positive"):
        if getattr(options, name):
            flag = "--" + name.replace("_", "-")
            raise InvalidInputError(f"{flag} is for classes, and the target is a quantity; see --task classify")
