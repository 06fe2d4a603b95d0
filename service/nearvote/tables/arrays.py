"""Reads NumPy's files, and data frames."""

import io
from typing import Any

import numpy as np
import polars as pl

from nearvote.model.features.cells import spell_number
from nearvote.tables.parts import Part
from nearvote_client.errors import InvalidInputError
from nearvote_client.frames import cells_of, columns_of, is_pandas, plain_cell
from nearvote_client.names import distinct_names, positional


def read_arrays(data: bytes, name: str) -> Part:
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        arrays = {"c": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError:
        raise InvalidInputError(f"{name} is damaged, or holds Python objects, which are not safe to load") from None
    has_header = not isinstance(loaded, np.ndarray)
    columns = []
    for key, array in arrays.items():
        what = f'{name}: array "{key}"' if has_header else name
        if array.ndim not in (1, 2) or array.dtype.kind not in "biufUSM":
            raise InvalidInputError(f"{what} must be rows of numbers or text, not {array.ndim}-D {array.dtype}")
        if array.ndim == 2:
            columns += [(f"{key}{index}", values) for index, values in enumerate(array.T, 1)]
        else:
            columns.append((key if has_header else positional(0), array))
        if len(array) != len(columns[0][1] if columns else array):
            raise InvalidInputError(f"{what} has {len(array)} rows, but the arrays before it have {len(columns[0][1])}")
    names = distinct_names((key for key, _ in columns), name)
    frame = pl.DataFrame([_from_array(values).alias(key) for key, (_, values) in zip(names, columns, strict=True)])
    return Part(frame, has_header=has_header)


def _from_array(values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "S":
        return pl.Series(np.char.decode(values, errors="replace"))
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    is_half = values.dtype == np.float16
    return pl.Series(values.astype(np.float32 if is_half else values.dtype.newbyteorder("=")))


def read_frame(frame: Any, name: str) -> Part:
    """Take a polars or pandas frame. polars' own conversion from pandas needs pyarrow, which may be absent."""
    columns = columns_of(frame)
    names = distinct_names((label for label, _ in columns), name)
    if not is_pandas(frame):
        return Part(pl.DataFrame([cells.alias(label) for label, cells in columns]))
    converted = pl.DataFrame(
        [_from_pandas(cells).alias(label) for label, (_, cells) in zip(names, columns, strict=True)]
    )
    return Part(converted, categorical=frozenset(label for label, cells in columns if cells.dtype.name == "category"))


def _from_pandas(column: Any) -> pl.Series:
    """Cells that are no single values stay objects, which are refused only if their column is used."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufMm":
        return _from_array(column.to_numpy())
    values = [None if absent else value for value, absent in zip(cells_of(column), column.isna(), strict=True)]
    types = {type(value) for value in values} - {type(None)}
    if types == {float} and getattr(column.dtype, "itemsize", 8) == 4:
        return pl.Series(values, dtype=pl.Float32)
    if types in ({str}, {bool}, {float}) or (types == {int} and all(abs(value or 0) < 2**63 for value in values)):
        return pl.Series(values)
    try:
        cells = list(map(plain_cell, values))
    except ValueError:
        return pl.Series(values, dtype=pl.Object)
    if all(isinstance(cell, float) for cell in cells):
        return pl.Series(cells)
    return pl.Series(
        [cell if isinstance(cell, str) else None if cell != cell else spell_number(cell) for cell in cells]
    )
