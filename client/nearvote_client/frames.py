"""Which columns a pandas or polars frame has, and what each Python value in one is. The trainer asks here too.

Neither library is imported, so the client needs neither.
"""

import math
from collections.abc import Sized
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote_client.errors import InvalidInputError
from nearvote_client.names import INDEX_NAMES, named
from nearvote_client.vectors import compact_cell, compact_rows

LONG_INTEGER = 2**53
"""From here on, a double cannot hold every whole number."""


def is_pandas(frame: Any) -> bool:
    return hasattr(frame, "iloc")


def has_numbered_columns(frame: Any) -> bool:
    """pandas numbers the columns of a frame that was made from a bare array."""
    return (
        is_pandas(frame) and frame.columns.dtype.kind == "i" and list(frame.columns) == list(range(len(frame.columns)))
    )


def columns_of(frame: Any) -> list[tuple[str, Any]]:
    """Each column's name and series, unconverted. A named pandas index counts, and saved row labels do not."""
    if hasattr(frame, "get_columns"):
        labels, series = frame.columns, frame.get_columns()
    elif is_pandas(frame) and frame.ndim == 2:
        levels = [label for label in frame.index.names if label is not None and label not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        labels, series = list(map(str, frame.columns)), [column for _, column in frame.items()]
    else:
        raise InvalidInputError(f"expected a polars or pandas DataFrame, got {type(frame).__name__}")
    columns = zip(labels, named(labels), series, strict=True)
    return [(name, column) for place, (label, name, column) in enumerate(columns) if not _is_row_labels(label, place)]


def _is_row_labels(label: str, place: int) -> bool:
    return label in INDEX_NAMES and (label != "" or place == 0)


def doubles_of(column: Any) -> NDArray[np.float64] | None:
    """A series as doubles with NaN for its gaps, or None if it holds anything that a double cannot."""
    dtype = column.dtype
    is_numeric = dtype.kind in "fiu" if is_pandas(column) else dtype.is_numeric() and "128" not in str(dtype)
    if not is_numeric or (array := column.to_numpy()).dtype.kind not in "fiu" or has_long_integers(array):
        return None
    return array.astype(np.float64)


def cells_of(column: Any) -> list[Any]:
    """A series as Python values. polars would make an object of each number of a vector, so those come compact."""
    if is_pandas(column) or not holds_lists_of_numbers(column):
        return column.to_list()
    lists = column.arr.to_list() if hasattr(column.dtype, "size") else column
    lengths = lists.list.len()
    if lengths.null_count() or lengths.n_unique() != 1 or not lengths[0]:
        return [None if cell is None else compact_rows([cell.cast(float).to_numpy()])[0] for cell in lists]
    return compact_rows(lists.list.explode().cast(float).to_numpy().reshape(len(lists), -1))


def holds_lists_of_numbers(column: Any) -> bool:
    """For a polars series."""
    return hasattr(column.dtype, "inner") and column.dtype.inner.is_numeric()


def has_long_integers(array: NDArray[Any]) -> bool:
    return bool(array.size) and bool((array >= LONG_INTEGER).any() or (array <= -LONG_INTEGER).any())


def plain_cell(cell: Any) -> str | float:
    """Any single value or vector as a text, a number, or NaN for a gap. Raises ValueError for anything else."""
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return math.nan
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, np.datetime64 | np.timedelta64):
        in_microseconds = cell.astype(f"{cell.dtype.kind}8[us]")
        return plain_cell(in_microseconds.item())
    if isinstance(cell, timedelta):
        seconds = Decimal(cell // timedelta(microseconds=1)).scaleb(-6)
        return f"{'-' if seconds < 0 else ''}PT{abs(seconds).normalize():f}S"
    is_whole = isinstance(cell, int | np.integer) or (
        isinstance(cell, Decimal) and cell.is_finite() and cell == int(cell)
    )
    if is_whole and abs(int(cell)) >= LONG_INTEGER:
        return str(int(cell))  # As a double, a long code would lose its last digits.
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise ValueError(f"expected text in UTF-8, got {cell!r:.60}") from None
    if hasattr(cell, "__float__") and not isinstance(cell, Sized | complex):
        return float(cell)
    if vector := compact_cell(cell):
        return vector
    if isinstance(cell, Sized) or " object at 0x" in str(cell):
        raise ValueError(f"expected a number, text, boolean, date or list of numbers, got {cell!r:.60}")
    return str(cell)  # Dates, times, periods and intervals are spelled as in a CSV file.
