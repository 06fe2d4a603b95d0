"""k-NN and its challengers behind one face: cross-validated in the same folds, then fitted as a whole model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nearvote.evaluation.scores import Score, standard_error
from nearvote.model.arrays import Floats
from nearvote.model.model import Model, Origins
from nearvote.options import Algorithm
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.fit.decision import fit_decision
from nearvote.training.selection.cross_validation import CrossValidation, Curve
from nearvote.training.selection.tuning import TunedKnn, best_scores
from nearvote_client.errors import InvalidInputError

SIMPLEST_FIRST: tuple[Algorithm, ...] = ("naive-bayes", "linear-svm", "knn", "svm", "mlp")


@dataclass(frozen=True, eq=False)
class ValidatedModel:
    algorithm: Algorithm
    settings: dict[str, Any]
    fold_scores: Floats
    fit: Callable[[Dataset, Splitter], Model]
    """Gives a model with neither a version nor identifiers yet."""


def knn_contender(validation: CrossValidation, choice: TunedKnn) -> ValidatedModel:
    training, curve = validation.training, choice.curve
    decision = fit_decision(training, curve.nearest, choice.estimates(validation) if training.options.calibrate else [])

    def fit(data: Dataset, _: Splitter) -> Model:
        encoder, search, vote = choice.fit(data, training.options)
        return Model("", data.classes, encoder, search, vote, decision, Origins.of(data.numbers))

    return ValidatedModel("knn", describe_knn(curve, choice.k), best_scores(curve, training.score), fit)


def describe_knn(curve: Curve, k: int) -> dict[str, Any]:
    weights = "distance" if curve.by_distance else "uniform"
    return {"k": k, "metric": curve.space.metric, "weights": weights, "feature_weight_power": curve.space.power}


def challengers_of(validation: CrossValidation, notes: list[str]) -> list[ValidatedModel]:
    """Those that the options ask for."""
    options, contenders = validation.training.options, []
    wanted = SIMPLEST_FIRST if options.compare or options.model == "best" else (options.model,)
    for algorithm in (name for name in SIMPLEST_FIRST if name in wanted and name != "knn"):
        from nearvote.training.challengers import fit, validate  # scikit-learn takes a second to import

        if reason := fit.obstacle(algorithm, validation.training.data):
            if algorithm == options.model:
                raise InvalidInputError(f"--model {algorithm} cannot be used: {reason}")
            notes.append(f"{algorithm} is left out: {reason}.")
        else:
            settings, estimates = validate.tune(validation, algorithm)
            scores = validate.fold_scores(validation.training, estimates)
            fit_whole = partial(validate.fit_model, validation.training, algorithm, settings, estimates)
            contenders.append(ValidatedModel(algorithm, settings, scores, fit_whole))
    return contenders


def simplest_of_the_best(contenders: list[ValidatedModel], score: Score) -> ValidatedModel:
    """The simplest whose mean score is within one standard error of the top."""
    means = np.array([each.fold_scores.mean() for each in contenders])
    top = contenders[int(score.merit(means).argmax())]
    best, margin = top.fold_scores.mean(), standard_error(top.fold_scores)
    close = [each for each in contenders if abs(each.fold_scores.mean() - best) <= margin]
    return min(close, key=lambda each: SIMPLEST_FIRST.index(each.algorithm))
