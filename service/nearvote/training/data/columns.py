"""Finds a model's features among the columns of a table, and reads them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from nearvote.model.arrays import Digests, Ints
from nearvote.model.features.feature import ColumnValues, Feature
from nearvote.model.features.levels import identifier_keys
from nearvote.model.features.schema import Schema
from nearvote.tables import Table
from nearvote_client.errors import InvalidInputError, InvalidRowError, quoted
from nearvote_client.rows import Rows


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


def rows_from(table: Table, schema: Schema, remedy: str = "") -> Rows:
    """The features of every row, read as they were in training. `remedy` is for the message about a bad cell."""
    return _as_rows(schema, len(table), (table.read(*pair, remedy) for pair in _features_in(table, schema)))


def rows_despite_bad_cells(table: Table, schema: Schema) -> tuple[Rows, dict[int, str]]:
    """A bad cell becomes a gap. Also returns, for each row that has one, what is wrong."""
    columns, problems = [], dict[int, str]()
    for name, feature in _features_in(table, schema):
        columns.append(column := feature.read_column(table.column(name)))
        for row, problem in column.problems.items():
            problems.setdefault(row, str(table.bad_cell(row, name, problem)))
    return _as_rows(schema, len(table), columns), problems


def _features_in(table: Table, schema: Schema) -> Iterator[tuple[str, Feature]]:
    for feature in schema.features:
        column = require_column(table, schema, feature.name)
        yield column, with_declared_gaps(feature, table, column)


def with_declared_gaps(feature: Feature, table: Table, column: str) -> Feature:
    """The feature, which also knows the markers that `--missing` gives for this table."""
    added = [marker for marker in table.declared_gaps(column) if marker not in feature.gap_markers]
    return replace(feature, gap_markers=(*feature.gap_markers, *added)) if added else feature


def _as_rows(schema: Schema, count: int, columns: Iterable[ColumnValues]) -> Rows:
    values = np.empty((len(schema.features), count))
    is_text = None if schema.is_numeric else np.zeros(values.shape, np.bool_)
    texts: list[str] = []
    for place, column in enumerate(columns):
        values[place] = column.values
        if is_text is not None and column.texts:
            values[place] += len(texts)
            is_text[place] = ~np.isnan(values[place])
            texts += column.texts
    return Rows(values.T.copy(), schema.names, None if is_text is None else is_text.T.copy(), texts)


def keys_of(table: Table, schema: Schema, identifiers: Sequence[str]) -> Digests:
    """Rows x identifiers, as `Seen` holds them. A column that the table lacks is all 0."""
    keys = np.zeros((len(table), len(identifiers)), np.uint64)
    for place, name in enumerate(identifiers):
        if column := column_for(table, schema, name):
            cells = table.column(column).texts()
            keys[:, place] = cells.recoded(identifier_keys(cells.texts), np.uint64(0))
    return keys


@contextmanager
def naming_lines(table: Table, numbers: Ints | None = None) -> Iterator[None]:
    """Make a model's "row 3" the file's own line. `numbers` are the data rows that the model got, if not all."""
    try:
        yield
    except InvalidRowError as error:
        row = error.row if numbers is None else int(numbers[error.row]) - table.first_row
        raise InvalidInputError(error.at(table.where(row))) from None
