"""Reads a table's targets and weights, which make its rows a dataset."""

import re

import numpy as np

from nearvote.evaluation.scores import Task
from nearvote.model.arrays import Floats
from nearvote.model.features.cells import is_missing
from nearvote.model.features.schema import Schema
from nearvote.tables import Table
from nearvote.training.data.columns import bad_cell, require_column, rows_from
from nearvote.training.data.dataset import Dataset
from nearvote_client.errors import InvalidInputError, quoted

MOST_CLASSES = 10_000
LARGEST_VALUE = 1e100
_MOST_WHOLE_NUMBER_CLASSES = 20


def infer_task(table: Table, target: str) -> Task:
    """Text, two values, or a few recurring whole numbers are classes. Other numbers are quantities."""
    if table.kind(target) != "number":
        return "classify"
    numbers = table.numbers(target)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    few = len(distinct) <= min(_MOST_WHOLE_NUMBER_CLASSES, len(numbers) / 2) and (distinct == distinct.round()).all()
    return "classify" if few or len(distinct) <= 2 else "regress"


def dataset_from(table: Table, schema: Schema, target: str, task: Task, weight: str | None = None) -> Dataset:
    """Rows without a target, or with a weight of 0, are left out."""
    column, classes = require_column(table, schema, target), tuple[str, ...]()
    if task == "classify":
        targets, classes = _read_labels(table, column)
    else:
        targets = _within(table, column, table.numbers(column), LARGEST_VALUE)
    usable, weights = ~np.isnan(targets), np.empty(0)
    if weight:
        weight_column = require_column(table, schema, weight)
        weights = _within(table, weight_column, table.numbers(weight_column), LARGEST_VALUE)
        if len(bad := np.flatnonzero(usable & ~(weights >= 0))):
            raise bad_cell(table, bad[0], weight_column, f"expected a weight of 0 or more, got {weights[bad[0]]}")
        usable &= weights > 0
    if task == "classify":
        targets = np.nan_to_num(targets).astype(np.int32)
    numbers = table.first_row + np.arange(len(table))
    data = Dataset(schema, rows_from(table, schema), classes, table.label_type(column), targets, weights, numbers)
    return data if usable.all() else data.take(np.flatnonzero(usable))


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


def _read_labels(table: Table, column: str) -> tuple[Floats, tuple[str, ...]]:
    codes, labels = table.column(column).texts()
    # `NA` can be a class, but among numbers it is a gap.
    numeric = table.kind(column) == "number"
    kept = [label for label in labels if not (label == "?" or (numeric and is_missing(label)))]
    if len(kept) > MOST_CLASSES:
        raise InvalidInputError(f"{quoted(column)} has {len(kept):,} classes, and the limit is {MOST_CLASSES:,}")
    kept.sort(key=lambda label: (float(label) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", label) else np.inf, label))
    places = {label: float(place) for place, label in enumerate(kept)}
    recode = np.array([*(places.get(label, np.nan) for label in labels), np.nan])
    return recode[np.nan_to_num(codes, nan=len(labels)).astype(np.intp)], tuple(kept)


def _within(table: Table, column: str, numbers: Floats, largest: float) -> Floats:
    if len(bad := np.flatnonzero(np.abs(numbers) > largest)):
        raise _too_large(table, bad[0], column, numbers[bad[0]], largest)
    return numbers


def _too_large(table: Table, row: int, column: str, value: float, largest: float) -> InvalidInputError:
    return bad_cell(table, row, column, f"expected a finite number within ±{largest:g}, got {value}")
