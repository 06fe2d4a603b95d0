"""Reads a table's targets and weights, which make its rows a dataset."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearvote.evaluation.scores import Task
from nearvote.model.arrays import Floats
from nearvote.model.features.feature import Feature
from nearvote.model.features.levels import Levels, commonest_spellings
from nearvote.model.features.number import NumberFeature
from nearvote.model.features.schema import Schema
from nearvote.model.features.vocabulary import count_texts
from nearvote.options import FitOptions
from nearvote.store.manifest import Manifest
from nearvote.tables import Table
from nearvote.training.data.columns import require_column, rows_from, with_declared_gaps
from nearvote.training.data.dataset import Dataset
from nearvote_client.errors import InvalidInputError, quoted

MOST_CLASSES = 10_000
LARGEST_VALUE = 1e100
_MOST_WHOLE_NUMBER_CLASSES = 20
_AS_CLASSES = "pass --task classify if these are classes"


@dataclass(frozen=True)
class Target:
    """How to read the target column of any table."""

    feature: Feature
    task: Task
    classes: Sequence[str] = ()
    """Those that training had, which other spellings are matched to."""
    keeps_case: bool = False

    @classmethod
    def of_version(cls, manifest: Manifest) -> "Target":
        keeps_case = manifest.provenance.options.get("case") == "keep"
        return cls(manifest.provenance.target_feature, manifest.task, manifest.classes, keeps_case)

    def labels(self, table: Table, column: str) -> dict[str, str]:
        """The class of each spelling in the column. Those that mark a gap are absent."""
        counts = count_texts(with_declared_gaps(self.feature, table, column).read_column(table.column(column)))
        known = Levels(self.classes, self.keeps_case)
        labels = {text: self.classes[place] for text in counts if (place := known.find(text)) is not None}
        # `NA` can be a class, but among numbers it is a gap.
        among_numbers = NumberFeature(name=column, gap_markers=table.describe(column).gap_markers)
        is_numeric = table.kind(column) == "number"
        others = Counter(
            {
                text: count
                for text, count in counts.items()
                if text not in ("", "?") and text not in labels and not (is_numeric and among_numbers.is_gap(text))
            }
        )
        return labels | commonest_spellings(others, self.keeps_case)


def target_of(table: Table, options: FitOptions) -> Target:
    """The target of a training table."""
    column = table.require(options.target)
    task, kind, keeps_case = options.task or _infer_task(table, column), table.kind(column), options.case == "keep"
    if task == "classify":
        return Target(table.feature(column, "category"), task, keeps_case=keeps_case)
    _refuse_doubt(table, column)
    return Target(table.feature(column, kind if kind in ("duration", "time of day") else "number"), task)


def _infer_task(table: Table, column: str) -> Task:
    """Text, two values, or a few recurring whole numbers are classes. Other numbers are quantities."""
    kind = table.kind(column)
    if kind not in ("number", "duration", "time of day"):
        return "classify"
    _refuse_doubt(table, column)
    numbers = table.numbers(column, _AS_CLASSES)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    are_whole = (distinct == distinct.round()).all()
    if kind == "number" and are_whole and len(distinct) <= 100 and table.texts(column).str.contains("^0[0-9]$").any():
        return "classify"
    few = len(distinct) <= min(_MOST_WHOLE_NUMBER_CLASSES, len(numbers) / 2) and are_whole
    return "classify" if few or len(distinct) <= 2 else "regress"


def _refuse_doubt(table: Table, column: str) -> None:
    if doubt := table.describe(column).doubt:
        raise InvalidInputError(
            f"{table.name}, column {quoted(column)}: {doubt}; convert them to one, or {_AS_CLASSES}"
        )


def dataset_from(table: Table, schema: Schema, target: Target, weight: str | None = None, remedy: str = "") -> Dataset:
    """Rows without a target, or with a weight of 0, are left out. `remedy` is for a bad cell of a feature."""
    column, classes = require_column(table, schema, target.feature.name), tuple[str, ...]()
    if target.task == "classify":
        targets, classes = _read_labels(table, column, target)
    else:
        values = table.read(column, with_declared_gaps(target.feature, table, column)).values
        targets = _within(table, column, values, LARGEST_VALUE)
    usable, weights = ~np.isnan(targets), np.empty(0)
    if weight:
        weight_column = require_column(table, schema, weight)
        weights = _within(table, weight_column, table.numbers(weight_column), LARGEST_VALUE)
        if len(bad := np.flatnonzero(usable & ~(weights >= 0))):
            raise table.bad_cell(bad[0], weight_column, f"expected a weight of 0 or more, got {weights[bad[0]]}")
        usable &= weights > 0
    if target.task == "classify":
        targets = np.nan_to_num(targets).astype(np.int32)
    rows, numbers = rows_from(table, schema, remedy), table.first_row + np.arange(len(table))
    data = Dataset(schema, rows, classes, table.label_type(column), targets, weights, numbers)
    data = data if usable.all() else data.take(np.flatnonzero(usable))
    return replace(data, rows=schema.prepared(data.rows, threads=None))


def check_values(table: Table, data: Dataset, largest: float) -> None:
    """Refuse training values that would overflow a variance or a distance."""
    if not len(data):
        raise InvalidInputError(f"{table.name} has no row with a target")
    values = data.rows.values
    too_large = (values > largest) | (values < -largest)
    if too_large.any():
        row, place = np.argwhere(too_large)[0]
        column = require_column(table, data.schema, data.schema.names[place])
        raise _too_large(table, data.numbers[row], column, values[row, place], largest)


def _read_labels(table: Table, column: str, target: Target) -> tuple[Floats, tuple[str, ...]]:
    labels, cells = target.labels(table, column), table.column(column).texts()
    classes = sorted(set(labels.values()), key=_label_order)
    if len(classes) > MOST_CLASSES:
        raise InvalidInputError(f"{quoted(column)} has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}")
    places = {label: float(place) for place, label in enumerate(classes)}
    by_text = [places[labels[text]] if text in labels else np.nan for text in cells.texts]
    return cells.recoded(by_text, np.nan), tuple(classes)


def _label_order(label: str) -> tuple[float, str]:
    return float(label) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", label) else np.inf, label


def _within(table: Table, column: str, numbers: Floats, largest: float) -> Floats:
    if len(bad := np.flatnonzero(np.abs(numbers) > largest)):
        raise _too_large(table, bad[0], column, numbers[bad[0]], largest)
    return numbers


def _too_large(table: Table, row: int, column: str, value: float, largest: float) -> InvalidInputError:
    return table.bad_cell(row, column, f"expected a finite number within ±{largest:g}, got {value}")
