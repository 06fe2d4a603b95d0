"""Test scores for each value of a column, which need not be a feature."""

from itertools import pairwise

import numpy as np

from nearvote.evaluation.confusion import SHOWN_CLASSES, shown_classes, shown_labels
from nearvote.evaluation.intervals import wilson_interval
from nearvote.evaluation.measures import Array
from nearvote.evaluation.scores import SCORES
from nearvote.model.arrays import Ints
from nearvote.model.estimate import Estimate
from nearvote.results import Subgroup
from nearvote.tables import Table


def subgroup_scores(
    table: Table, name: str, rows: Ints, targets: Array, estimate: Estimate, positive: int | None
) -> list[Subgroup]:
    """`targets` and `estimate` belong to those `rows` of the table. `positive` is set if there are two classes."""
    groups, names = _groups(table, table.require(name), rows)
    shown = shown_classes(np.bincount(groups, minlength=len(names)))
    subgroups = []
    for place, label in enumerate(shown_labels(names, shown)):
        if len(members := np.flatnonzero(shown[groups] == place)):
            subgroups.append(_subgroup(label, targets[members], estimate.take(members), positive))
    return subgroups


def _groups(table: Table, column: str, rows: Ints) -> tuple[Ints, list[str]]:
    """Each row's group, and their names. Numbers with many values go by quartile."""
    codes, names, _ = table.column(column).texts()
    codes = codes[rows]
    numbers = table.numbers(column)[rows] if table.kind(column) == "number" else None
    if numbers is not None:  # Texts are in alphabetical order, in which 10 comes before 9.
        distinct, first = np.unique(numbers, return_index=True)
        names = [names[int(code)] for code in codes[first[~np.isnan(distinct)]]]
        codes = np.searchsorted(distinct, numbers).astype(np.float64)
    if numbers is not None and len(np.unique(codes)) > SHOWN_CLASSES:
        cuts = np.unique(np.nanquantile(numbers, np.linspace(0, 1, 5), method="nearest"))
        codes = np.where(np.isnan(numbers), np.nan, np.searchsorted(cuts[1:-1], numbers))
        names = [f"{'over' if n else 'from'} {low:g} to {high:g}" for n, (low, high) in enumerate(pairwise(cuts))]
    names = [*names, "(missing)"]
    present, groups = np.unique(np.nan_to_num(codes, nan=len(names) - 1).astype(np.int64), return_inverse=True)
    return groups, [names[code] for code in present]


def _subgroup(label: str, targets: Array, estimate: Estimate, positive: int | None) -> Subgroup:
    subgroup: Subgroup = {"group": label, "rows": len(targets)}
    if not len(estimate.winners):
        subgroup["rmse"], subgroup["mae"] = SCORES["rmse"].of(targets, estimate), SCORES["mae"].of(targets, estimate)
        return subgroup
    subgroup["accuracy"] = SCORES["accuracy"].of(targets, estimate)
    subgroup["interval"] = wilson_interval(subgroup["accuracy"], len(targets))
    if positive is not None and (targets == positive).any():
        subgroup["positives"] = int((targets == positive).sum())
        subgroup["recall"] = float(np.mean(estimate.winners[targets == positive] == positive))
    return subgroup
