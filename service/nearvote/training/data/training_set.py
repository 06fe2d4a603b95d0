"""What every candidate model is fitted to and judged by."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearvote.evaluation.scores import CLASS_SCORES, SCORES, VALUE_SCORES, Score
from nearvote.model.features.schema import quoted
from nearvote.model.search.distance import Metric
from nearvote.options import TrainOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Split, Splitter
from nearvote_client.errors import InvalidInputError


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training rows and their folds. The test rows are not here, so nothing fitted from a training has seen them."""

    data: Dataset
    splitter: Splitter
    folds: list[Split]
    options: TrainOptions
    score: Score
    positive: int
    """The class that precision and recall are about, if there are two."""

    @classmethod
    def of(cls, data: Dataset, splitter: Splitter, options: TrainOptions, notes: list[str]) -> "TrainingSet":
        folds = splitter.folds(options.folds)
        if not folds:
            raise InvalidInputError(f"the training rows ({len(data):,}) are too few or too alike to cross-validate")
        if len(folds) < options.folds:
            notes.append(f"There are rows, groups or moments for only {len(folds)} folds.")
        positive = _check_classes(data, options, notes) if data.classes else 0
        _check_task(data, options)
        default = "rmse" if not data.classes else "balanced-accuracy" if options.class_weight else "accuracy"
        score = SCORES[options.score or default]
        if score.name in ("average-precision", "roc-auc"):
            folds = [fold for fold in folds if np.ptp(data.targets[fold.test])]
            if not folds:
                raise InvalidInputError(f"--score {score.name} needs a fold with two classes, and there is none")
        # A test frame must not travel to wherever the training goes.
        return cls(data, splitter, folds, options.model_copy(update={"test": None}), score, positive)

    @property
    def held_out_targets(self) -> Any:
        """Fold after fold."""
        return self.data.targets[np.concatenate([fold.test for fold in self.folds])]

    @property
    def metric(self) -> Metric:
        only_text = all(feature.kind == "text" for feature in self.data.schema.features)
        return self.options.metric or ("cosine" if only_text else "euclidean")


def _check_classes(data: Dataset, options: TrainOptions, notes: list[str]) -> int:
    """Returns the positive class."""
    if len(data.classes) < 2:
        raise InvalidInputError(f"the training rows hold one class, {quoted(data.classes[0])}; at least two are needed")
    counts = data.class_counts()
    if rare := [f"{quoted(data.classes[code])} ({counts[code]})" for code in np.flatnonzero(counts < options.folds)]:
        listed = ", ".join(rare[:10]) + (f" and {len(rare) - 10:,} more" if len(rare) > 10 else "")
        notes.append(f"Classes with fewer training rows than folds are hardly validated: {listed}.")
    if options.positive is None:
        return len(counts) - 1 - int(counts[::-1].argmin())
    if options.positive not in data.classes or len(data.classes) != 2:
        raise InvalidInputError(f"--positive must name one of two classes, got {quoted(options.positive)}")
    return data.classes.index(options.positive)


def _check_task(data: Dataset, options: TrainOptions) -> None:
    fitting = [score.name for score in (CLASS_SCORES if data.classes else VALUE_SCORES)]
    if options.score and options.score not in fitting:
        raise InvalidInputError(
            f"--score {options.score} does not fit the task; use {', '.join(fitting)}, or set --task"
        )
    for name in () if data.classes else ("class_weight", "calibrate", "costs", "min_confidence", "positive"):
        if getattr(options, name):
            flag = "--" + name.replace("_", "-")
            raise InvalidInputError(f"{flag} is for classes, and the target is a quantity; see --task classify")
