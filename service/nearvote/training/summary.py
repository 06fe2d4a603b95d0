"""The figures that describe a trained model: its validation, its test results, its cost and its rivals."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearvote.evaluation.scorer import (
    Scorer,
    baseline,
    estimate_of,
    key_of,
    prior_of,
)
from nearvote.evaluation.scores import standard_error
from nearvote.evaluation.subgroups import subgroup_scores
from nearvote.model.arrays import Floats
from nearvote.model.model import Model
from nearvote.store.version import arrays_of
from nearvote.tables import Table
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Split
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.selection.models import ValidatedModel, describe_knn
from nearvote.training.selection.tuning import TunedKnn, best_k, best_scores
from nearvote_client.results import Prediction


@dataclass(frozen=True, eq=False)
class HoldOut:
    """A model's one meeting with the test rows."""

    model: Model
    test: Dataset
    prediction: Prediction
    scorer: Scorer

    @classmethod
    def of(cls, model: Model, training: TrainingSet, test: Dataset) -> "HoldOut":
        prediction = model.predict_rows(test.rows, strict=False)
        scorer = Scorer(model, prior_of(training.data), training.positive)
        scorer.add(test, prediction)
        return cls(model, test, prediction, scorer)


def held_out_figures(trial: HoldOut, training: TrainingSet, table: Table, notes: list[str]) -> dict[str, Any]:
    figures = trial.scorer.figures(table.name, notes)
    figures["intervals"] = trial.scorer.intervals(figures)
    if "expected_cost" in figures:
        costs, known = trial.model.decision.costs, trial.test.targets < len(training.data.classes)
        voting = replace(trial.model, decision=replace(trial.model.decision, costs=np.empty((0, 0))))
        winners = voting.predict_rows(trial.test.rows, strict=False).winners
        figures["plain_vote_cost"] = float(costs[trial.test.targets[known], winners[known]].mean())
    tested = (trial.test, estimate_of(trial.prediction), training.positive)
    return figures | {"subgroups": {name: subgroup_scores(table, name, *tested) for name in training.options.subgroup}}


def validation_figures(training: TrainingSet, choice: TunedKnn, winner: ValidatedModel) -> dict[str, Any]:
    """The curve is k-NN's, whichever model is saved; `best` is the saved model's score."""
    curve, score = choice.curve, training.score
    cv = {
        "name": score.name,
        "lower_is_better": score.lower_is_better,
        "folds": len(training.folds),
        "k": list(curve.ks),
        "score": curve.scores.mean(axis=0).tolist(),
        "standard_error": standard_error(curve.scores).tolist(),
        "best_k": best_k(curve, score),
        "best": float(winner.fold_scores.mean()),
    }
    tuning = [
        {**describe_knn(each, best_k(each, score)), "score": float(best_scores(each, score).mean())}
        for each in (choice.candidates if training.options.tune == "full" else [])
    ]
    return {"algorithm": winner.algorithm, "settings": winner.settings, "cv": cv, "tuning": tuning}


def cost_figures(model: Model, data: Dataset) -> dict[str, float]:
    """The median time to answer one row in process, and the size of the arrays."""
    seconds = []
    for row in np.linspace(0, len(data) - 1, 15).astype(int):
        rows, started = data.rows.take(slice(row, row + 1)), time.perf_counter()
        model.predict_rows(rows, strict=False)
        seconds.append(time.perf_counter() - started)
    size = model.search.points.vectors.nbytes + sum(array.nbytes for array in arrays_of(model).values())
    return {"latency_us": float(np.median(seconds)) * 1e6, "size_bytes": size}


def comparison(
    training: TrainingSet, fitted: list[tuple[ValidatedModel, Model]], test: Dataset
) -> list[dict[str, Any]]:
    """Best cross-validated score first. The test scores are only shown; they choose nothing."""
    key, ranking = key_of(training.score), []
    tested: dict[str, Any] = {"baseline": {}}
    for contender, model in fitted:
        if len(test):
            tested = HoldOut.of(model, training, test).scorer.figures("the test table", [])
        entry = _entry(contender.algorithm, contender.fold_scores, tested.get(key)) | cost_figures(model, training.data)
        ranking.append(entry | {"settings": contender.settings, "calibration_error": tested.get("calibration_error")})
    scores = np.array([_baseline_score(training, fold) for fold in training.folds])
    ranking.append(_entry("baseline", scores, tested["baseline"].get(key)))
    return sorted(ranking, key=lambda entry: entry["cv"], reverse=not training.score.lower_is_better)


def _entry(name: str, scores: Floats, test: float | None) -> dict[str, Any]:
    return {"model": name, "cv": float(scores.mean()), "standard_error": float(standard_error(scores)), "test": test}


def _baseline_score(training: TrainingSet, fold: Split) -> float:
    guess = baseline(prior_of(training.data.take(fold.train)), bool(training.data.classes), len(fold.test))
    return training.score.of(training.data.targets[fold.test], guess, training.positive)
