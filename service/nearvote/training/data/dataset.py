"""A table's columns as the arrays that training and evaluation work on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearvote.model.arrays import Floats, Ints
from nearvote.model.features.cells import is_missing
from nearvote.model.features.schema import Feature, Schema, quoted
from nearvote.options import TrainOptions
from nearvote.tables import Table
from nearvote.training.data.roles import FEATURE_KINDS, Role
from nearvote_client.errors import InvalidInputError
from nearvote_client.rows import Rows

MOST_CLASSES = 10_000
_MOST_WHOLE_NUMBER_CLASSES = 20
LARGEST_VALUE = 1e100


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target. Every array has an entry per row, or none."""

    schema: Schema
    """Names and kinds. Levels and words are learnt later, from training rows only."""
    rows: Rows
    classes: tuple[str, ...]
    """Empty for regression."""
    targets: NDArray[Any]
    weights: Floats
    numbers: Ints
    """0-based data rows of the table."""

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, index: Ints) -> "Dataset":
        rows, weights = self.rows.take(index), self.weights[index] if len(self.weights) else self.weights
        return replace(self, rows=rows, targets=self.targets[index], weights=weights, numbers=self.numbers[index])

    def class_counts(self) -> Ints:
        return np.bincount(self.targets, minlength=len(self.classes))

    def with_classes(self, known: Sequence[str] = ()) -> "Dataset":
        """Renumber the classes: `known` first, then the others that occur in these rows."""
        if not self.classes:
            return self
        present = [label for label, count in zip(self.classes, self.class_counts(), strict=True) if count]
        codes = {label: code for code, label in enumerate(dict.fromkeys([*known, *present]))}
        recode = np.array([codes.get(label, -1) for label in self.classes], np.int32)
        return replace(self, classes=tuple(codes), targets=recode[self.targets])

    def joined(self, later: "Dataset") -> "Dataset":
        """These rows and then `later`'s, whose classes must begin with ours."""
        top, bottom = self.rows, later.rows
        values, is_text = np.concatenate([top.values, bottom.values]), None
        if top.is_text is not None and bottom.is_text is not None:
            is_text = np.concatenate([top.is_text, bottom.is_text])
            values[len(self) :] += bottom.is_text * len(top.texts)
        rows = Rows(values, top.names, is_text, [*top.texts, *bottom.texts])
        arrays = (
            np.concatenate([getattr(part, name) for part in (self, later)])
            for name in ("targets", "weights", "numbers")
        )
        return Dataset(self.schema, rows, later.classes, *arrays)


def infer_task(table: Table, target: str) -> str:
    """Text, two values, or a few recurring whole numbers are classes. Other numbers are quantities."""
    if table.kind(target) != "number":
        return "classify"
    numbers = table.numbers(target)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    few = len(distinct) <= min(_MOST_WHOLE_NUMBER_CLASSES, len(numbers) / 2) and (distinct == distinct.round()).all()
    return "classify" if few or len(distinct) <= 2 else "regress"


def schema_from(table: Table, roles: list[Role], options: TrainOptions) -> Schema:
    declared = {table.require(name) for name in options.optional}
    features = (_feature_of(table, role, role.column in declared) for role in roles if role.role in FEATURE_KINDS)
    return Schema(tuple(features), tuple(table.columns), table.decimal)


def _feature_of(table: Table, role: Role, declared_optional: bool) -> Feature:
    feature = Feature(role.column, role.role)  # type: ignore[arg-type]
    if feature.kind == "date":
        (values, date_format), texts = table.dates(role.column), list[str]()
    else:
        (values, texts), date_format = _read_column(table, role.column, feature), None
    has_gaps = bool(np.isnan(values).any()) or (feature.kind == "category" and any(map(is_missing, texts)))
    return replace(feature, optional=declared_optional or has_gaps, date_format=date_format)


def column_for(table: Table, schema: Schema, name: str) -> str | None:
    """The table's column for one of the training table's. A file without a header is matched by its width."""
    if not table.has_header:
        for order in (schema.names, schema.columns):
            if len(order) == len(table.columns):
                return table.columns[order.index(name)] if name in order else None
    return table.find(name)


def require_column(table: Table, schema: Schema, name: str) -> str:
    if column := column_for(table, schema, name):
        return column
    if table.has_header:
        return table.require(name)
    raise InvalidInputError(
        f"{table.name} has no header and {len(table.columns)} columns, so {quoted(name)} cannot be found; "
        f"the training table had {len(schema.columns)}, of which {len(schema.names)} are features"
    )


def rows_from(table: Table, schema: Schema) -> Rows:
    """The features of every row, read as the kinds that they were in training."""
    values = np.empty((len(schema.features), len(table)))
    is_text = np.zeros(values.shape, np.bool_) if schema.is_worded else None
    texts: list[str] = []
    for place, feature in enumerate(schema.features):
        values[place], levels = _read_column(table, require_column(table, schema, feature.name), feature)
        if is_text is not None and levels:
            values[place] += len(texts)
            is_text[place] = ~np.isnan(values[place])
            texts += levels
    return Rows(values.T.copy(), schema.names, None if is_text is None else is_text.T.copy(), texts)


def ids_of(table: Table, schema: Schema, name: str) -> list[str]:
    return table.texts(require_column(table, schema, name)).fill_null("").to_list()


def _read_column(table: Table, column: str, feature: Feature) -> tuple[Floats, list[str]]:
    if feature.kind == "number":
        return table.numbers(column), []
    if feature.kind == "date":
        return table.dates(column, feature.date_format)[0], []
    return coded(table.texts(column))


def coded(texts: pl.Series) -> tuple[Floats, list[str]]:
    """Each cell's place among the sorted distinct texts, or NaN; and those texts."""
    levels = texts.drop_nulls().unique().sort()
    return texts.cast(pl.Enum(levels)).to_physical().cast(pl.Float64).to_numpy(), levels.to_list()


def dataset_from(table: Table, schema: Schema, target: str, task: str, weight: str | None = None) -> Dataset:
    """Rows without a target, or with a weight of 0, are left out."""
    column, classes = require_column(table, schema, target), tuple[str, ...]()
    if task == "classify":
        targets, classes = _read_labels(table, column)
    else:
        targets = _within(table, column, table.numbers(column), LARGEST_VALUE)
    usable, weights = ~np.isnan(targets), np.empty(0)
    if weight:
        column = require_column(table, schema, weight)
        weights = _within(table, column, table.numbers(column), LARGEST_VALUE)
        if len(bad := np.flatnonzero(usable & ~(weights >= 0))):
            raise bad_cell(table, bad[0], column, f"expected a weight of 0 or more, got {weights[bad[0]]}")
        usable &= weights > 0
    if task == "classify":
        targets = np.nan_to_num(targets).astype(np.int32)
    data = Dataset(schema, rows_from(table, schema), classes, targets, weights, table.first_row + np.arange(len(table)))
    return data if usable.all() else data.take(np.flatnonzero(usable))


def check_values(table: Table, data: Dataset, largest: float) -> None:
    """Refuse training values that would overflow a variance or a distance."""
    if not len(data):
        raise InvalidInputError(f"{table.name} has no row with a target")
    for feature in data.schema.features:
        if feature.kind == "number":
            column = require_column(table, data.schema, feature.name)
            _within(table, column, table.numbers(column), largest)


def _read_labels(table: Table, column: str) -> tuple[Floats, tuple[str, ...]]:
    codes, labels = coded(table.texts(column))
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
        raise bad_cell(table, bad[0], column, f"expected a finite number within ±{largest:g}, got {numbers[bad[0]]}")
    return numbers


def bad_cell(table: Table, row: int, column: str, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{table.where(int(row))}, column {quoted(column)}: {problem}")


@contextmanager
def naming_lines(table: Table, rows: Ints | None = None) -> Iterator[None]:
    """Turn a model's "row 3" into the file's own line. `rows` are those of the table that the model was given."""
    try:
        yield
    except InvalidInputError as error:
        if not (match := re.match(r"row (\d+)", str(error))):
            raise
        row = int(match[1]) if rows is None else int(rows[int(match[1])]) - table.first_row
        raise InvalidInputError(table.where(row) + str(error)[match.end() :]) from None
