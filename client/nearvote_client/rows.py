"""One shape for every way of passing rows: arrays, lists, dicts, and pandas or polars frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote_client.errors import InvalidInputError, InvalidRowError
from nearvote_client.frames import (
    LONG_INTEGER,
    cells_by_row,
    cells_of,
    coded_texts,
    doubles_of,
    has_long_integers,
    has_numbered_columns,
    named_places,
    plain_cell,
    series_at,
)
from nearvote_client.names import places_of
from nearvote_client.vectors import compact_rows

OnMissing = Literal["refuse", "flag"]
"""What to do with a gap in a feature that had none in training."""

_NO_KEY = object()
_SHORT_FRAME = 32


class Rows(NamedTuple):
    """A matrix of raw cells, each a number, a text or missing. A vector is a compact text."""

    values: NDArray[np.float64]
    """Rows x columns. NaN is missing; a text cell holds its index into `texts`."""
    names: tuple[str, ...] = ()
    """Empty means that the columns are in the model's order."""
    is_text: NDArray[np.bool_] | None = None
    texts: Sequence[str] = ()
    ignores_unknown_names: bool = False
    """A frame may have any other columns. In a dict, an unknown name is more likely a typing mistake."""

    def take(self, index: slice | NDArray[np.integer]) -> "Rows":
        """Select rows, keeping only the texts that they use."""
        if self.is_text is None:
            return self._replace(values=self.values[index])
        values, is_text = self.values[index].copy(), self.is_text[index]
        codes = values[is_text].astype(np.intp)
        if len(codes) < len(self.texts):
            used, values[is_text] = np.unique(codes, return_inverse=True)
        else:  # The same without a sort.
            is_used = np.bincount(codes, minlength=len(self.texts)) > 0
            used, values[is_text] = np.flatnonzero(is_used), (np.cumsum(is_used) - 1.0)[codes]
        return self._replace(values=values, is_text=is_text, texts=[self.texts[code] for code in used.tolist()])


def flags_missing(missing: OnMissing) -> bool:
    if missing not in ("refuse", "flag"):
        raise InvalidInputError(f'missing must be "refuse" or "flag", got {missing!r:.60}')
    return missing == "flag"


def as_rows(data: Any, names: Sequence[str] = (), features: tuple[str, ...] = ()) -> Rows:
    """Convert a 2-D array, lists, dicts or a frame. `names` labels the columns of an array or of lists.

    If the model's `features` are given, the other columns of a frame or of dicts are left untouched.
    """
    if isinstance(data, Rows):
        return data
    if isinstance(data, np.ndarray) and data.dtype.kind in "fiu":
        rows = from_numbers(data)
    elif hasattr(data, "columns"):
        rows = _from_frame(data, features)
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        rows = _from_records([data] if isinstance(data, Mapping) else list(data), names, features)
    else:
        raise InvalidInputError(f"expected rows as an array, lists, dicts or a frame, got {type(data).__name__}")
    if rows.values.ndim != 2:
        raise InvalidInputError(f"expected rows x features, got shape {rows.values.shape}; pass one row as [row]")
    if not rows.values.size:
        raise InvalidInputError("expected at least one row of values, got none")
    return rows._replace(names=tuple(names)) if len(names) and not rows.names else rows


def from_numbers(array: NDArray[Any]) -> Rows:
    if array.dtype.kind != "f" and array.ndim == 2 and has_long_integers(array):
        return from_cells(array.ravel().tolist(), array.shape[1])
    return Rows(np.ascontiguousarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan)))


def from_vectors(matrix: NDArray[Any]) -> Rows:
    """One column, in which each row of the matrix is a cell."""
    count = len(matrix)
    return Rows(
        np.arange(count, dtype=np.float64).reshape(-1, 1), (), np.ones((count, 1), np.bool_), compact_rows(matrix)
    )


def from_cells(cells: Sequence[Any], width: int, names: Sequence[str] = ()) -> Rows:
    """Build rows from a flat, row-major list of Python values."""
    if set(map(type, cells)) == {float}:
        return Rows(np.array(cells).reshape(-1, width), tuple(names))
    plain: list[Any] = []
    try:
        plain.extend(cell if type(cell) in (str, float) else _plain(cell) for cell in cells)
    except ValueError as error:
        row, column = divmod(len(plain), width)
        raise InvalidRowError(row, names[column] if len(names) == width else "", str(error)) from None
    codes: dict[str, int] = {}
    is_text = bytes([type(cell) is str for cell in plain])
    numbers = [codes.setdefault(cell, len(codes)) if type(cell) is str else cell for cell in plain]
    values = np.array(numbers, np.float64).reshape(-1, width)
    mask = np.frombuffer(is_text, np.bool_).reshape(-1, width) if codes else None
    return Rows(values, tuple(names), mask, list(codes))


def side_by_side(blocks: Sequence[Rows], names: Sequence[str] = ()) -> Rows:
    """Join blocks of columns that have the same number of rows."""
    by_column = np.concatenate([block.values.T for block in blocks])
    is_text = np.zeros(by_column.shape, np.bool_)
    texts: list[str] = []
    start = 0
    for block in blocks:
        columns = slice(start, start := start + block.values.shape[1])
        if block.is_text is not None:
            is_text[columns] = block.is_text.T
            by_column[columns] += is_text[columns] * len(texts)
            texts += block.texts
    return Rows(by_column.T.copy(), tuple(names), is_text.T.copy() if texts else None, texts)


def common_width(widths: Sequence[int]) -> int:
    """The number of cells in each row, which must be the same throughout."""
    if not widths or not widths[0]:
        raise InvalidInputError("expected at least one row of values, got none")
    if widths.count(widths[0]) != len(widths):
        row = next(row for row, width in enumerate(widths) if width != widths[0])
        raise InvalidRowError(row, "", f"expected {widths[0]} values like row 0, got {widths[row]}")
    return widths[0]


def _from_records(records: list[Any], names: Sequence[str], features: tuple[str, ...]) -> Rows:
    if records and all(isinstance(record, Mapping) for record in records):
        keys = list(dict.fromkeys(key for record in records for key in record))
        names = tuple(map(str, keys))
        if features and keys and names != features:
            used = set(places_of(features, names))
            keys = [key if place in used else _NO_KEY for place, key in enumerate(keys)]
        records = [list(map(record.get, keys)) for record in records]
    if not all(isinstance(record, list | tuple | np.ndarray) for record in records):
        raise InvalidInputError("expected every row to be a list, or every row a dict; pass one row as [row]")
    width = common_width([len(record) for record in records])
    return from_cells([cell for record in records for cell in record], width, names)


def _from_frame(frame: Any, features: tuple[str, ...]) -> Rows:
    is_numbered, own_width = has_numbered_columns(frame), len(frame.columns)
    frame, names, places = named_places(frame)
    if not places:
        raise InvalidInputError("expected a frame with columns, got none")
    if is_numbered and not (features and set(features) <= set(names)):
        labels, names, places = names[-own_width:], (), places[-own_width:]
    elif features:
        labels, names, places = features, features, tuple(places[place] for place in places_of(features, names))
    else:
        labels = names
    if 0 < len(frame) <= _SHORT_FRAME:
        rows = from_cells(cells_by_row(frame, places), len(places), labels)
    else:
        rows = side_by_side(list(map(_from_series, series_at(frame, places), labels)))
    return Rows(rows.values, names, rows.is_text, rows.texts, ignores_unknown_names=not features)


def _from_series(column: Any, name: str) -> Rows:
    if (doubles := doubles_of(column)) is not None:
        return Rows(doubles.reshape(-1, 1))
    if coded := coded_texts(column):
        codes = coded[0].reshape(-1, 1)
        return Rows(codes, (), ~np.isnan(codes), coded[1])
    return from_cells(cells_of(column), 1, [name])


def _plain(cell: Any) -> str | float:
    """As `plain_cell`, but quicker for the usual numbers."""
    is_usual = type(cell) in (int, np.int64, np.float64) and -LONG_INTEGER < cell < LONG_INTEGER
    return float(cell) if is_usual else plain_cell(cell)
