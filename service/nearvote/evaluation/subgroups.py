"""Test scores for each value of a column, which need not be a feature."""

from itertools import pairwise
from typing import Any

import numpy as np

from nearvote.evaluation.scorer import shown_labels, wilson_interval
from nearvote.evaluation.scores import SCORES
from nearvote.model.arrays import Ints
from nearvote.model.predictors.vote import Estimate
from nearvote.tables import Table
from nearvote.training.data.dataset import Dataset, coded
from nearvote.training.selection.cross_validation import SHOWN_CLASSES, shown_classes


def subgroup_scores(table: Table, name: str, test: Dataset, estimate: Estimate, positive: int) -> list[dict[str, Any]]:
    groups, names = _groups(table, table.require(name), test.numbers)
    shown = shown_classes(np.bincount(groups, minlength=len(names)))
    members = (
        (label, np.flatnonzero(shown[groups] == place)) for place, label in enumerate(shown_labels(names, shown))
    )
    return [
        {"group": label, "rows": len(rows), **_scores(test.targets[rows], estimate.take(rows), positive)}
        for label, rows in members
        if len(rows)
    ]


def _groups(table: Table, column: str, rows: Ints) -> tuple[Ints, list[str]]:
    """Each row's group, and their names. Numbers with many values go by quartile."""
    codes, names = coded(table.texts(column)[rows])
    if len(names) > SHOWN_CLASSES and table.kind(column) == "number":
        numbers = table.numbers(column)[rows]
        cuts = np.unique(np.nanquantile(numbers, np.linspace(0, 1, 5), method="nearest"))
        codes = np.where(np.isnan(numbers), np.nan, np.searchsorted(cuts[1:-1], numbers))
        names = [f"{'over' if n else 'from'} {low:g} to {high:g}" for n, (low, high) in enumerate(pairwise(cuts))]
    return np.nan_to_num(codes, nan=len(names)).astype(np.int64), [*names, "(missing)"]


def _scores(targets: Any, estimate: Estimate, positive: int) -> dict[str, Any]:
    classes = estimate.probabilities.shape[1]
    if not classes:
        return {name: SCORES[name].of(targets, estimate) for name in ("rmse", "mae")}
    accuracy = SCORES["accuracy"].of(targets, estimate)
    scores = {"accuracy": accuracy, "interval": wilson_interval(accuracy, len(targets))}
    if classes == 2 and (targets == positive).any():
        scores["recall"] = float(np.mean(estimate.winners[targets == positive] == positive))
    return scores
