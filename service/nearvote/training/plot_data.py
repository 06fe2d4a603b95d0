"""The data behind the report's plots."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearvote.evaluation.scorer import (
    shown_labels,
)
from nearvote.model.features.encoder import LARGEST
from nearvote.model.model import Model
from nearvote.model.search.tree import principal_axes
from nearvote.model.threads import map_blocks
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.encoder import encode_all
from nearvote.training.selection.cross_validation import shown_classes
from nearvote.training.selection.tuning import TunedKnn, best_k
from nearvote.training.summary import HoldOut
from nearvote_client.results import concatenate

_DOTS = 600
_GRID = 40
_SLIDER_STOPS = 120
_CURVE_POINTS = 200


def plot_data(model: Model, training: TrainingSet, choice: TunedKnn, trial: HoldOut | None) -> dict[str, Any]:
    """Of bounded size for any table. Classes are given as places in `labels`."""
    data, plots = trial.test if trial else training.data, {}
    shown = shown_classes(training.data.class_counts()) if model.classes else None
    usable = np.flatnonzero(data.targets < len(model.classes)) if model.classes else np.arange(len(data))
    dots = sample_of(usable, _DOTS)

    def plotted(answers: Any) -> list[Any]:
        return (answers if shown is None else shown[answers]).tolist()

    plots["projection"] = _projection(model, data.take(dots), plotted)
    if trial:
        answers = trial.prediction.winners if model.classes else trial.prediction.values
        plots["dots"] = {"actual": plotted(data.targets[dots]), "predicted": plotted(answers[dots])}
    if shown is not None:
        ks = choice.curve.ks
        stops = sorted(
            {*range(0, len(ks), -(-len(ks) // _SLIDER_STOPS)), ks.index(best_k(choice.curve, training.score))}
        )
        plots["cv_confusion"] = {"k": [ks[stop] for stop in stops], "counts": choice.curve.confusion[stops].tolist()}
    if trial and len(model.classes) == 2 and (data.targets == training.positive).any():
        plots["precision_recall"] = _precision_recall(trial, training.positive)
    return plots | {"labels": [] if shown is None else shown_labels(model.classes, shown)}


def _projection(model: Model, sample: Dataset, plotted: Callable[[Any], list[Any]]) -> dict[str, Any]:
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


def _precision_recall(trial: HoldOut, positive: int) -> dict[str, Any]:
    from sklearn.metrics import precision_recall_curve

    targets, estimate = trial.scorer.sample
    precision, recall, _ = precision_recall_curve(targets == positive, estimate.probabilities[:, positive])
    kept = np.unique(np.linspace(0, len(recall) - 1, _CURVE_POINTS).astype(int))
    return {"precision": precision[kept].tolist(), "recall": recall[kept].tolist()}
