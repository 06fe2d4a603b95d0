"""Finds a model's features among the columns of a table, and reads them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nearvote.model.arrays import Ints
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


def rows_from(table: Table, schema: Schema) -> Rows:
    """The features of every row, read as the kinds that they were in training."""
    values = np.empty((len(schema.features), len(table)))
    is_text = None if schema.is_numeric else np.zeros(values.shape, np.bool_)
    texts: list[str] = []
    for place, feature in enumerate(schema.features):
        column = feature.read_column(table.column(require_column(table, schema, feature.name)))
        values[place] = column.values
        if is_text is not None and column.texts:
            values[place] += len(texts)
            is_text[place] = ~np.isnan(values[place])
            texts += column.texts
    return Rows(values.T.copy(), schema.names, None if is_text is None else is_text.T.copy(), texts)


def ids_of(table: Table, schema: Schema, name: str) -> list[str]:
    return table.texts(require_column(table, schema, name)).fill_null("").to_list()


def bad_cell(table: Table, row: int, column: str, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{table.where(int(row))}, column {quoted(column)}: {problem}")


@contextmanager
def naming_lines(table: Table, numbers: Ints | None = None) -> Iterator[None]:
    """Make a model's "row 3" the file's own line. `numbers` are the data rows that the model got, if not all."""
    try:
        yield
    except InvalidRowError as error:
        row = error.row if numbers is None else int(numbers[error.row]) - table.first_row
        raise InvalidInputError(error.at(table.where(row))) from None
