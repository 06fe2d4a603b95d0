"""Which columns a pandas or polars frame has, and what each Python value in one is. The trainer asks here too.

Neither library is imported, so the client needs neither.
"""

import math
import re
import sys
from collections.abc import Sequence, Sized
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote_client.errors import InvalidInputError
from nearvote_client.names import INDEX_NAMES, named
from nearvote_client.vectors import compact_cell, compact_rows

LONG_INTEGER = 2**53
"""From here on, a double cannot hold every whole number."""

_ARROW_FLOAT_LISTS = re.compile(r"(large_|fixed_size_)?list<\w+: (float|double)\b")


def is_pandas(frame: Any) -> bool:
    return hasattr(frame, "iloc")


def has_numbered_columns(frame: Any) -> bool:
    """pandas numbers the columns of a frame that was made from a bare array."""
    return (
        is_pandas(frame) and frame.columns.dtype.kind == "i" and list(frame.columns) == list(range(len(frame.columns)))
    )


def named_places(frame: Any) -> tuple[Any, tuple[str, ...], tuple[int, ...]]:
    """The frame with any named pandas index as columns, and the names and places of all but saved row labels."""
    if not is_pandas(frame) and hasattr(frame, "get_columns"):  # pandas is slow to say that it lacks a name.
        return frame, *_names_and_places(tuple(frame.columns))
    if not (is_pandas(frame) and frame.ndim == 2):
        raise InvalidInputError(f"expected a polars or pandas DataFrame, got {type(frame).__name__}")
    levels = [label for label in frame.index.names if label is not None and label not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return frame, *_names_and_places(tuple(map(str, frame.columns.tolist())))


def columns_of(frame: Any) -> list[tuple[str, Any]]:
    """Each column's name and series, unconverted."""
    frame, names, places = named_places(frame)
    return list(zip(names, series_at(frame, places), strict=True))


def series_at(frame: Any, places: Sequence[int]) -> list[Any]:
    series = [column for _, column in frame.items()] if is_pandas(frame) else frame.get_columns()
    return [series[place] for place in places]


def cells_by_row(frame: Any, places: Sequence[int]) -> list[Any]:
    """Those columns of a short frame as a flat list of Python values. To make a pandas series takes longer."""
    if is_pandas(frame):
        # Taking a lone row is quicker still, but would round long whole numbers if it made floats of them.
        row = frame.iloc[0] if len(frame) == 1 else None
        rows = [row.tolist()] if row is not None and row.dtype == object else frame.to_numpy(object).tolist()
        return [cells[place] for cells in rows for place in places]
    return [cell for row in zip(*map(cells_of, series_at(frame, places)), strict=True) for cell in row]


@lru_cache(maxsize=16)
def _names_and_places(labels: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    names = named(labels)
    places = tuple(place for place, label in enumerate(labels) if not _is_row_labels(label, place))
    return tuple(names[place] for place in places), places


def _is_row_labels(label: str, place: int) -> bool:
    return label in INDEX_NAMES and (label != "" or place == 0)


def doubles_of(column: Any) -> NDArray[np.float64] | None:
    """A series as doubles with NaN for its gaps, or None if it holds anything that a double cannot."""
    dtype = column.dtype
    is_numeric = dtype.kind in "fiu" if is_pandas(column) else dtype.is_numeric() and "128" not in str(dtype)
    if not is_numeric or (array := column.to_numpy()).dtype.kind not in "fiu" or has_long_integers(array):
        return None
    return array.astype(np.float64)


def coded_texts(column: Any) -> tuple[NDArray[np.float64], list[str]] | None:
    """Each cell's place among a series' distinct texts, or NaN, and those texts. None if it holds anything else."""
    if not is_pandas(column):
        if not str(column.dtype).startswith(("String", "Categorical", "Enum")):
            return None
        column = column.cast(str)
        distinct = column.drop_nulls().unique()
        codes = column.cast(sys.modules["polars"].Enum(distinct)).to_physical()
        return codes.to_numpy().astype(np.float64), distinct.to_list()
    if column.dtype.kind not in "OU":
        return None
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError):  # It holds lists.
        return None
    texts = distinct.tolist()
    return (np.where(codes < 0, np.nan, codes), texts) if set(map(type, texts)) == {str} else None


def cells_of(column: Any) -> list[Any]:
    """A series as Python values. A vector comes as an array or a compact text, and not as an object for each number."""
    if is_pandas(column):
        return column.to_numpy().tolist() if _ARROW_FLOAT_LISTS.match(column.dtype.name) else column.to_list()
    if not holds_lists_of_numbers(column):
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
