"""Reads what comes back with a neighbour: its identifier, and its `--show` cells as the table held them."""

import math
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

from nearvote.model.arrays import Ints
from nearvote.model.features.cells import is_missing
from nearvote.model.features.schema import Schema
from nearvote.model.origins import Origins
from nearvote.tables import Table
from nearvote.training.data.columns import require_column
from nearvote_client.errors import InvalidInputError, quoted


def origins_of(
    table: Table, schema: Schema, id_column: str | None, names: Iterable[str], rows: Ints, as_text: Container[str] = ()
) -> Origins:
    """`names` are the columns to show. Those in `as_text` stay text even if these cells could be numbers."""
    ids = table.texts(require_column(table, schema, id_column)).gather(rows).fill_null("") if id_column else ()
    shown: dict[str, list[Any]] = {}
    for name in names:
        column = require_column(table, schema, name)
        if table.kind(column) == "vector":
            raise InvalidInputError(f"--show takes numbers, dates and texts, and {quoted(column)} holds lists")
        texts = table.texts(column)
        values = _values_of(
            texts.drop_nulls().unique().to_list() if len(rows) else [],
            "str" if name in as_text else table.label_type(column),
        )
        shown[name] = list(map(values.get, texts.gather(rows)))
    return Origins.of(rows, ids, shown)


def _values_of(texts: list[str], declared_type: str | None) -> dict[str, Any]:
    """In a file of text, a column becomes numbers only if no spelling is lost, as it would be in 007 or 1.50."""
    if declared_type == "bool":
        return {text: text == "true" for text in texts}
    if declared_type in ("int", "float"):
        numbers = {text: int(text) if declared_type == "int" else float(text) for text in texts}
        return {text: number if math.isfinite(number) else text for text, number in numbers.items()}
    if declared_type is None:
        with suppress(ValueError):
            if numbers := {text: _same_number(text) for text in texts if not is_missing(text)}:
                return numbers
    return {text: text for text in texts}


def _same_number(text: str) -> int | float:
    number = int(text) if text.lstrip("-").isdecimal() else float(text)
    if str(number) != text or len(text) > 40 or not math.isfinite(number):
        raise ValueError(text)
    return number
