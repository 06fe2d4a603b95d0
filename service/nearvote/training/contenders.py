"""k-NN and its challengers behind one face: cross-validated in the same folds, then fitted as a whole model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.model import Model, Origins
from nearvote.model.search.exact import Points
from nearvote.model.search.flat import FlatSearch
from nearvote.model.vote import Estimate
from nearvote.options import Algorithm
from nearvote.training.dataset import Dataset
from nearvote.training.decisions import fit_decision
from nearvote.training.fitting import encode_all
from nearvote.training.knn import CrossValidation, Curve, search_all
from nearvote.training.scores import Score, standard_error
from nearvote.training.splits import Splitter
from nearvote.training.study import Study
from nearvote.training.tuning import Choice, best_scores
from nearvote_client.errors import InvalidInputError

SIMPLEST_FIRST: tuple[Algorithm, ...] = ("naive-bayes", "linear-svm", "knn", "svm", "mlp")

_TUNING_ROWS = 2000
_NOVELTY_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Contender:
    algorithm: Algorithm
    settings: dict[str, Any]
    fold_scores: Floats
    fit: Callable[[Dataset, Splitter], Model]
    """Gives a model with neither a version nor identifiers yet."""


def knn_contender(validation: CrossValidation, choice: Choice) -> Contender:
    study, curve = validation.study, choice.curve
    decision = fit_decision(study, curve.nearest, choice.estimates(validation) if study.options.calibrate else [])

    def fit(data: Dataset, _: Splitter) -> Model:
        encoder, search, vote = choice.fit(data, study.options)
        return Model("", data.classes, encoder, search, vote, decision, Origins.of(data.numbers))

    return Contender("knn", describe_knn(curve, choice.k), best_scores(curve, study.score), fit)


def describe_knn(curve: Curve, k: int) -> dict[str, Any]:
    weights = "distance" if curve.by_distance else "uniform"
    return {"k": k, "metric": curve.space.metric, "weights": weights, "feature_weight_power": curve.space.power}


def challengers(validation: CrossValidation, notes: list[str]) -> list[Contender]:
    """Those that the options ask for."""
    options = validation.study.options
    wanted = SIMPLEST_FIRST if options.compare or options.model == "best" else (options.model,)
    contenders = []
    for algorithm in (name for name in SIMPLEST_FIRST if name in wanted and name != "knn"):
        from nearvote.training.challengers.fit import obstacle  # scikit-learn takes a second to import

        if reason := obstacle(algorithm, validation.study.data):
            if algorithm == options.model:
                raise InvalidInputError(f"--model {algorithm} cannot be used: {reason}")
            notes.append(f"{algorithm} is left out: {reason}.")
        else:
            contenders.append(_challenger(validation, algorithm))
    return contenders


def simplest_of_the_best(contenders: list[Contender], score: Score) -> Contender:
    """The simplest whose mean score is within one standard error of the top."""
    means = np.array([each.fold_scores.mean() for each in contenders])
    top = contenders[int(score.merit(means).argmax())]
    close = np.abs(means - top.fold_scores.mean()) <= standard_error(top.fold_scores)
    return min(np.array(contenders)[close], key=lambda each: SIMPLEST_FIRST.index(each.algorithm))


def _challenger(validation: CrossValidation, algorithm: Algorithm) -> Contender:
    from nearvote.training.challengers.fit import GRIDS, fit_challenger

    study, grid = validation.study, GRIDS[algorithm]
    settings = grid[0]
    if len(grid) > 1:  # tuned on a sample of each fold; only the winner is then validated on all rows
        means = _fold_scores(study, _estimates(validation, algorithm, grid, _TUNING_ROWS), _TUNING_ROWS).mean(axis=1)
        settings = grid[int(study.score.merit(means).argmax())]
    [estimates] = _estimates(validation, algorithm, [settings], len(study.data))
    held_out = study.data.targets[np.concatenate([fold.test for fold in study.folds])]

    def fit(data: Dataset, splitter: Splitter) -> Model:
        encoder, network, _ = fit_challenger(algorithm, settings, data, splitter, study.options)
        if not data.classes:
            network = replace(
                network, spread=float(np.sqrt(np.mean((Estimate.joined(estimates).values - held_out) ** 2)))
            )
        # Novelty is measured against a sample of one part of the training rows, and scaled by the other part.
        inside, outside = (_sample(part, _NOVELTY_ROWS) for part in study.folds[-1])
        search = FlatSearch(Points.of(encode_all(encoder, study.data.rows.take(inside)), encoder.metric))
        nearest = search_all(search, encode_all(encoder, study.data.rows.take(outside)), 1).distances[:, 0]
        decision = fit_decision(study, nearest, estimates)
        return Model("", data.classes, encoder, search, network, decision, Origins.of(study.data.numbers[inside]))

    return Contender(algorithm, settings, _fold_scores(study, [estimates], len(study.data))[0], fit)


def _estimates(validation: CrossValidation, algorithm: Algorithm, grid: list[Any], most: int) -> list[list[Estimate]]:
    """Settings x folds."""
    from nearvote.training.challengers.fit import quietly_on_one_thread

    folds = len(validation.study.folds)
    tasks = [(validation.shared, algorithm, settings, number, most) for settings in grid for number in range(folds)]
    estimates: list[Estimate] = []
    validation.progress(f"Fitting {algorithm}", 0, len(tasks))
    with quietly_on_one_thread():
        for estimate in validation.runner.map(_fold_estimate, tasks):
            estimates.append(estimate)
            validation.progress(f"Fitting {algorithm}", len(estimates), len(tasks))
    return [estimates[start : start + folds] for start in range(0, len(estimates), folds)]


def _fold_estimate(study: Study, algorithm: Algorithm, settings: dict[str, Any], number: int, most: int) -> Estimate:
    from nearvote.training.challengers.fit import fit_challenger

    train, test = (_sample(part, most) for part in study.folds[number])
    needs_calibration = most >= len(study.data) or study.score.name == "log-loss"
    splitter = study.splitter.take(train) if needs_calibration else None
    encoder, network, _ = fit_challenger(algorithm, settings, study.data.take(train), splitter, study.options)
    return network.estimate(encode_all(encoder, study.data.rows.take(test)))


def _fold_scores(study: Study, estimates: list[list[Estimate]], most: int) -> Floats:
    targets = [study.data.targets[_sample(fold.test, most)] for fold in study.folds]
    return np.array(
        [[study.score.of(*pair, study.positive) for pair in zip(targets, each, strict=True)] for each in estimates]
    )


def _sample(rows: Any, most: int) -> Any:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
