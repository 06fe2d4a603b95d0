"""The figures that describe a trained model: its test results, its rivals, its cost, and the data of its plots."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearvote.model.encoder import LARGEST
from nearvote.model.model import Model
from nearvote.model.search.tree import principal_axes
from nearvote.model.threads import map_blocks
from nearvote.store.version import arrays_of
from nearvote.training.assessment import (
    Assessment,
    baseline,
    estimate_of,
    key_of,
    prior_of,
    shown_labels,
    wilson_interval,
)
from nearvote.training.contenders import Contender, describe_knn
from nearvote.training.dataset import Dataset, coded
from nearvote.training.fitting import encode_all
from nearvote.training.knn import shown_classes
from nearvote.training.scores import SCORES, standard_error
from nearvote.training.study import Study
from nearvote.training.tables import Table
from nearvote.training.tuning import Choice, best_k, best_scores
from nearvote_client.results import Prediction, concatenate

_DOTS = 600
_GRID = 40
_SLIDER_STOPS = 120
_SUBGROUPS = 30


@dataclass(frozen=True, eq=False)
class Trial:
    """A model's one meeting with the test rows."""

    model: Model
    test: Dataset
    prediction: Prediction
    assessment: Assessment

    @classmethod
    def of(cls, model: Model, study: Study, test: Dataset) -> "Trial":
        prediction = model.predict_rows(test.rows, strict=False)
        assessment = Assessment(model, prior_of(study.data), study.positive)
        assessment.add(test, prediction)
        return cls(model, test, prediction, assessment)


def held_out_figures(trial: Trial, study: Study, table: Table, notes: list[str]) -> dict[str, Any]:
    figures = trial.assessment.figures(table.name, notes)
    figures["intervals"] = trial.assessment.intervals(figures)
    if "expected_cost" in figures:
        costs, known = trial.model.decision.costs, trial.test.targets < len(study.data.classes)
        voting = replace(trial.model, decision=replace(trial.model.decision, costs=np.empty((0, 0))))
        winners = voting.predict_rows(trial.test.rows, strict=False).winners
        figures["plain_vote_cost"] = float(costs[trial.test.targets[known], winners[known]].mean())
    figures["subgroups"] = {
        name: _subgroups(trial, study, table, table.require(name)) for name in study.options.subgroup
    }
    return figures


def _subgroups(trial: Trial, study: Study, table: Table, column: str) -> list[dict[str, Any]]:
    codes, names = coded(table.texts(column))
    if len(names) > _SUBGROUPS and table.kind(column) == "number":
        numbers = table.numbers(column)
        cuts = np.unique(np.nanquantile(numbers[trial.test.numbers], np.linspace(0, 1, 5), method="nearest"))
        codes = np.where(np.isnan(numbers), np.nan, np.searchsorted(cuts[1:-1], numbers))
        names = [
            f"{'over' if n else 'from'} {cuts[n]:g} to {cuts[min(n + 1, len(cuts) - 1)]:g}"
            for n in range(max(len(cuts) - 1, 1))
        ]
    names, groups = [*names, "(missing)"], np.nan_to_num(codes[trial.test.numbers], nan=len(names)).astype(np.intp)
    shown, results = shown_classes(np.bincount(groups, minlength=len(names))), []
    for place, name in enumerate(shown_labels(names, shown)):
        if len(rows := np.flatnonzero(shown[groups] == place)):
            targets, estimate = trial.test.targets[rows], estimate_of(trial.prediction).take(rows)
            scores = ("accuracy",) if study.data.classes else ("rmse", "mae")
            result: dict[str, Any] = {
                "group": name,
                "rows": len(rows),
                **{s: SCORES[s].of(targets, estimate) for s in scores},
            }
            if study.data.classes:
                result["interval"] = wilson_interval(result["accuracy"], len(rows))
            if len(study.data.classes) == 2 and (positives := targets == study.positive).any():
                result["recall"] = float(np.mean(estimate.winners[positives] == study.positive))
            results.append(result)
    return results


def validation_figures(study: Study, choice: Choice, winner: Contender) -> dict[str, Any]:
    """The curve is k-NN's, whichever model is saved; `best` is the saved model's score."""
    curve, score = choice.curve, study.score
    cv = {
        "name": score.name,
        "lower_is_better": score.lower_is_better,
        "folds": len(study.folds),
        "k": list(curve.ks),
        "score": curve.scores.mean(axis=0).tolist(),
        "standard_error": standard_error(curve.scores).tolist(),
        "best_k": best_k(curve, score),
        "best": float(winner.fold_scores.mean()),
    }
    tuning = [
        {**describe_knn(each, best_k(each, score)), "score": float(best_scores(each, score).mean())}
        for each in (choice.candidates if study.options.tune == "full" else [])
    ]
    return {"cv": cv, "tuning": tuning}


def cost_figures(model: Model, data: Dataset) -> dict[str, float]:
    """The median time to answer one row in process, and the size of the arrays."""
    seconds = []
    for row in np.linspace(0, len(data) - 1, 15).astype(int):
        rows, started = data.rows.take(slice(row, row + 1)), time.perf_counter()
        model.predict_rows(rows, strict=False)
        seconds.append(time.perf_counter() - started)
    size = model.search.points.vectors.nbytes + sum(array.nbytes for array in arrays_of(model).values())
    return {"latency_us": float(np.median(seconds)) * 1e6, "size_bytes": size}


def comparison(study: Study, fitted: list[tuple[Contender, Model]], test: Dataset) -> list[dict[str, Any]]:
    """Best cross-validated score first. The test scores are only shown; they choose nothing."""
    score, classify, ranking = study.score, bool(study.data.classes), []

    def entry(name: str, fold_scores: Any, **more: Any) -> dict[str, Any]:
        return {
            "model": name,
            "cv": float(np.mean(fold_scores)),
            "standard_error": float(standard_error(np.array(fold_scores))),
            **more,
        }

    for contender, model in fitted:
        ranking.append(
            entry(
                contender.algorithm,
                contender.fold_scores,
                settings=contender.settings,
                **cost_figures(model, study.data),
            )
        )
        if len(test):
            figures = Trial.of(model, study, test).assessment.figures("the test table", [])
            ranking[-1] |= {"test": figures.get(key_of(score)), "calibration_error": figures.get("calibration_error")}
    guesses = (baseline(prior_of(study.data.take(train)), classify, len(held)) for train, held in study.folds)
    scores = [
        score.of(study.data.targets[fold.test], guess, study.positive)
        for fold, guess in zip(study.folds, guesses, strict=True)
    ]
    ranking.append(entry("baseline", scores, test=figures["baseline"].get(key_of(score)) if len(test) else None))
    return sorted(ranking, key=lambda row: row["cv"], reverse=not score.lower_is_better)


def plot_data(model: Model, study: Study, choice: Choice, trial: Trial | None) -> dict[str, Any]:
    """Of bounded size for any table. Classes are given as places in `labels`."""
    data, plots = trial.test if trial else study.data, {}
    shown = shown_classes(study.data.class_counts()) if model.classes else None
    usable = np.flatnonzero(data.targets < len(model.classes)) if model.classes else np.arange(len(data))
    dots = np.sort(np.random.default_rng(0).permutation(usable)[:_DOTS])

    def plotted(answers: Any) -> list[Any]:
        return (answers if shown is None else shown[answers]).tolist()

    plots["projection"] = _projection(model, data.take(dots), plotted)
    if trial:
        answers = trial.prediction.winners if model.classes else trial.prediction.values
        plots["dots"] = {"actual": plotted(data.targets[dots]), "predicted": plotted(answers[dots])}
    if shown is not None:
        ks = choice.curve.ks
        stops = sorted({*range(0, len(ks), -(-len(ks) // _SLIDER_STOPS)), ks.index(best_k(choice.curve, study.score))})
        plots["cv_confusion"] = {"k": [ks[stop] for stop in stops], "counts": choice.curve.confusion[stops].tolist()}
    if trial and len(model.classes) == 2 and (data.targets == study.positive).any():
        from sklearn.metrics import precision_recall_curve

        targets, estimate = trial.assessment.sample
        precision, recall, _ = precision_recall_curve(
            targets == study.positive, estimate.probabilities[:, study.positive]
        )
        kept = np.unique(np.linspace(0, len(recall) - 1, 200).astype(int))
        plots["precision_recall"] = {"precision": precision[kept].tolist(), "recall": recall[kept].tolist()}
    return plots | {"labels": [] if shown is None else shown_labels(model.classes, shown)}


def _projection(model: Model, sample: Dataset, plotted: Any) -> dict[str, Any]:
    """The model's answers on the plane of the two principal axes, and some rows cast onto it."""
    points = encode_all(model.encoder, sample.rows).astype(np.float64)
    center = points.mean(axis=0)
    axes = np.pad(principal_axes(points - center), ((0, 0), (0, 1)))[:, :2]
    cast = (points - center) @ axes
    low, high = np.quantile(cast, [0.005, 0.995], axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1)
    low, high = low - margin, high + margin
    x, y = np.meshgrid(*(np.linspace(a, b, 2 * _GRID + 1)[1::2] for a, b in zip(low, high, strict=True)))
    plane = np.clip(center + np.stack([x.ravel(), y.ravel()], axis=1) @ axes.T, -LARGEST, LARGEST).astype(np.float32)
    regions = concatenate(map_blocks(lambda block: model.answer(plane[block], {}), len(plane)))
    return {
        "x_range": [low[0], high[0]],
        "y_range": [low[1], high[1]],
        "explained": float(cast.var(axis=0).sum() / (points.var(axis=0).sum() or 1)),
        "grid": plotted((regions.winners if model.classes else regions.values).reshape(_GRID, _GRID)),
        "x": cast[:, 0].tolist(),
        "y": cast[:, 1].tolist(),
        "actual": plotted(sample.targets),
    }
