"""The data behind the report's plots."""

from typing import Any

import numpy as np
from typing_extensions import TypedDict

from nearvote.evaluation.confusion import matrix_labels, shown_answers, shown_classes
from nearvote.evaluation.ranking import Ranking
from nearvote.evaluation.scores import Score
from nearvote.model.arrays import Ints
from nearvote.model.features.scaling import LARGEST
from nearvote.model.model import Model
from nearvote.model.points import Points
from nearvote.model.principal_axes import principal_axes
from nearvote.model.threads import map_blocks
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.holdout import HoldOut
from nearvote.training.selection.cross_validation import Curve
from nearvote.training.selection.tuning import best_k
from nearvote_client.results import Prediction, concatenate

_DOTS = 600
_GRID = 40
_SLIDER_STOPS = 120
_CURVE_POINTS = 200


class Plane(TypedDict):
    """The model's answers on the plane of the two principal axes, and some rows cast onto it."""

    x_range: list[float]
    y_range: list[float]
    explained: float
    """The share of the variance that lies in the plane."""
    grid: list[list[float]]
    x: list[float]
    y: list[float]
    actual: list[float]


class Dots(TypedDict):
    """Some test rows."""

    actual: list[float]
    predicted: list[float]


class ConfusionByK(TypedDict):
    k: list[int]
    counts: list[list[list[int]]]
    """Ks x actual x predicted."""


class PrecisionRecall(TypedDict):
    precision: list[float]
    recall: list[float]


class Plots(TypedDict, total=False):
    """It has a bounded size for any table. Classes are given as places in `labels`."""

    labels: list[str]
    projection: Plane
    dots: Dots
    cv_confusion: ConfusionByK
    precision_recall: PrecisionRecall


def plot_data(model: Model, training: TrainingSet, curve: Curve | None, holdout: HoldOut | None) -> Plots:
    data = holdout.test if holdout else training.data
    shown = shown_classes(training.data.class_counts()) if model.classes else None
    usable = np.flatnonzero(data.targets < len(model.classes)) if model.classes else np.arange(len(data))
    dots = sample_of(usable, _DOTS)
    plots: Plots = {}
    # No plane holds more than a trace of sparse text, and each group would need its own.
    if model.search.points.whole.is_plain:
        plots["projection"] = _plane(model, data.take(dots), shown)
    if holdout:
        actual, answers = data.targets[dots], holdout.answers.take(dots)
        predicted = answers.values if shown is None else shown_answers(actual, answers.winners, shown)
        plots["dots"] = {"actual": _plotted(actual, shown), "predicted": predicted.tolist()}
    if model.classes and curve:
        plots["cv_confusion"] = _confusion_by_k(curve, training.score)
    if holdout and len(model.classes) == 2 and (data.targets == training.positive).any():
        plots["precision_recall"] = _precision_recall(holdout, training.positive)
    plots["labels"] = [] if shown is None else matrix_labels(model.classes, shown)
    return plots


def _answers(prediction: Prediction) -> Any:
    return prediction.winners if prediction.classes else prediction.values


def _plotted(answers: Any, shown: Ints | None) -> list[Any]:
    return (answers if shown is None else shown[answers]).tolist()


def _confusion_by_k(curve: Curve, score: Score) -> ConfusionByK:
    step = -(-len(curve.ks) // _SLIDER_STOPS)
    stops = sorted({*range(0, len(curve.ks), step), curve.ks.index(best_k(curve, score))})
    return {"k": [curve.ks[stop] for stop in stops], "counts": curve.confusion[stops].tolist()}


def _plane(model: Model, sample: Dataset, shown: Ints | None) -> Plane:
    points = model.projection.apply(model.encoder.points_of(sample.rows)).dense.astype(np.float64)
    center = points.mean(axis=0)
    axes = np.pad(principal_axes(points - center, 2), ((0, 0), (0, 1)))[:, :2]
    cast = (points - center) @ axes
    low, high = np.quantile(cast, [0.005, 0.995], axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1)
    low, high = low - margin, high + margin
    x, y = np.meshgrid(*(np.linspace(a, b, 2 * _GRID + 1)[1::2] for a, b in zip(low, high, strict=True)))
    plane = np.clip(center + np.stack([x.ravel(), y.ravel()], axis=1) @ axes.T, -LARGEST, LARGEST).astype(np.float32)
    regions = concatenate(map_blocks(lambda block: model.answer_points(Points(plane[block])), len(plane)))
    return {
        "x_range": [low[0], high[0]],
        "y_range": [low[1], high[1]],
        "explained": float(cast.var(axis=0).sum() / (points.var(axis=0).sum() or 1)),
        "grid": _plotted(_answers(regions).reshape(_GRID, _GRID), shown),
        "x": cast[:, 0].tolist(),
        "y": cast[:, 1].tolist(),
        "actual": _plotted(sample.targets, shown),
    }


def _precision_recall(holdout: HoldOut, positive: int) -> PrecisionRecall:
    targets, estimate = holdout.scoring.scorer.sample
    ranking = Ranking.of(targets == positive, estimate.probabilities[:, positive])
    precision, recall = np.append(ranking.precision[::-1], 1), np.append(ranking.recall[::-1], 0)
    kept = np.unique(np.linspace(0, len(recall) - 1, _CURVE_POINTS).astype(int))
    return {"precision": precision[kept].tolist(), "recall": recall[kept].tolist()}
