"""One shape for every way of passing rows: arrays, lists, dicts, and pandas or polars frames."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote_client.errors import InvalidInputError, InvalidRowError


class Rows(NamedTuple):
    """A matrix of raw cells, each a number, a text or missing."""

    values: NDArray[np.float64]
    """Rows x columns. NaN is missing; a text cell holds its index into `texts`."""
    names: tuple[str, ...] = ()
    """Empty means that the columns are in the model's order."""
    is_text: NDArray[np.bool_] | None = None
    texts: Sequence[str] = ()

    def take(self, index: slice | NDArray[np.integer]) -> "Rows":
        """Select rows, keeping only the texts that they use."""
        if self.is_text is None:
            return Rows(self.values[index], self.names)
        values, is_text = self.values[index].copy(), self.is_text[index]
        used, values[is_text] = np.unique(values[is_text].astype(np.intp), return_inverse=True)
        return Rows(values, self.names, is_text, [self.texts[code] for code in used.tolist()])


def as_rows(data: Any, names: Sequence[str] = ()) -> Rows:
    """Convert a 2-D array, lists, dicts or a frame. `names` labels the columns of an array or of lists."""
    if isinstance(data, Rows):
        return data
    if isinstance(data, Mapping):
        data = [data]
    if hasattr(data, "columns"):
        rows = _from_frame(data)
    elif isinstance(data, np.ndarray) and data.dtype.kind in "fiu":
        rows = Rows(np.ascontiguousarray(np.ma.filled(data.astype(np.float64, copy=False), np.nan)))
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        rows = _from_records(list(data))
    else:
        raise InvalidInputError(f"expected rows as an array, lists, dicts or a frame, got {type(data).__name__}")
    if rows.values.ndim != 2:
        raise InvalidInputError(f"expected rows x features, got shape {rows.values.shape}; pass one row as [row]")
    if not rows.values.size:
        raise InvalidInputError("expected at least one row of values, got none")
    return rows._replace(names=tuple(names)) if len(names) and not rows.names else rows


def from_cells(cells: Sequence[Any], width: int, names: Sequence[str] = ()) -> Rows:
    """Build rows from a flat, row-major list of Python values."""
    codes: dict[str, int] = {}
    cells = [cell if type(cell) in (str, float) else _plain(cell) for cell in cells]
    is_text = bytes([type(cell) is str for cell in cells])
    numbers = [codes.setdefault(cell, len(codes)) if type(cell) is str else cell for cell in cells]
    values = np.array(numbers, np.float64).reshape(-1, width)
    mask = np.frombuffer(is_text, np.bool_).reshape(-1, width) if codes else None
    return Rows(values, tuple(names), mask, list(codes))


def side_by_side(blocks: Sequence[Rows], names: Sequence[str] = ()) -> Rows:
    """Join blocks of columns that have the same number of rows."""
    values = np.concatenate([block.values for block in blocks], axis=1)
    is_text = np.zeros(values.shape, np.bool_)
    texts: list[str] = []
    start = 0
    for block in blocks:
        columns = slice(start, start := start + block.values.shape[1])
        if block.is_text is not None:
            is_text[:, columns] = block.is_text
            values[:, columns] += block.is_text * len(texts)
            texts += block.texts
    return Rows(np.ascontiguousarray(values), tuple(names), is_text if texts else None, texts)


def common_width(widths: Sequence[int]) -> int:
    """The number of cells in each row, which must be the same throughout."""
    if not widths or not widths[0]:
        raise InvalidInputError("expected at least one row of values, got none")
    if widths.count(widths[0]) != len(widths):
        row = next(row for row, width in enumerate(widths) if width != widths[0])
        raise InvalidRowError(row, "", f"expected {widths[0]} values like row 0, got {widths[row]}")
    return widths[0]


def _from_records(records: list[Any]) -> Rows:
    names = []
    if all(isinstance(record, Mapping) for record in records):
        names = list(dict.fromkeys(name for record in records for name in record))
        records = [list(map(record.get, names)) for record in records]
    if not all(isinstance(record, list | tuple | np.ndarray) for record in records):
        raise InvalidInputError("expected every row to be a list, or every row a dict; pass one row as [row]")
    width = common_width([len(record) for record in records])
    return from_cells([cell for record in records for cell in record], width, list(map(str, names)))


def _from_frame(frame: Any) -> Rows:
    labels = list(frame.columns)
    if not labels or len(set(labels)) < len(labels):
        raise InvalidInputError("expected a frame with columns, each under a name of its own")
    blocks = []
    for label in labels:
        array = frame[label].to_numpy()
        if array.dtype.kind in "fiu":
            blocks.append(Rows(array.astype(np.float64).reshape(-1, 1)))
        else:
            blocks.append(from_cells(frame[label].to_list(), 1))
    # pandas numbers the columns of a frame that was made from a bare array.
    return side_by_side(blocks, [] if labels == list(range(len(labels))) else list(map(str, labels)))


def _plain(cell: Any) -> str | float:
    if cell is None:
        return math.nan
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, int) and abs(cell) > 2**53:
        return str(cell)  # as a double, a long code would lose its last digits
    if isinstance(cell, int | np.number):
        return float(cell)
    if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, np.datetime64) and np.isnat(cell)):
        return math.nan
    if isinstance(cell, str | date | np.datetime64):
        return str(cell)
    try:
        return cell.decode() if isinstance(cell, bytes) else float(cell)
    except (TypeError, ValueError):
        raise InvalidInputError(f"expected a number, text, boolean or date, got {cell!r:.60}") from None
