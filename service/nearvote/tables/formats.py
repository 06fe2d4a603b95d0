"""Reads the sources that name their own columns: Parquet, JSON Lines, NumPy arrays and data frames."""

import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearvote.tables.names import INDEX_NAMES, distinct_names, positional
from nearvote.tables.parts import Part
from nearvote_client.errors import InvalidInputError

BATCH_CELLS = 2**22


def read_parquet(files: Sequence[Path] | Sequence[bytes], name: str) -> Iterator[Part]:
    names: list[str] = []
    for file in files:
        scan = pl.scan_parquet(file, glob=False).drop(INDEX_NAMES, strict=False)
        own = scan.collect_schema().names()
        names = names or own
        if odd := sorted(set(names) ^ set(own)):
            raise InvalidInputError(f'{name}: only some of its files have the column "{odd[0]}"')
        for frame in scan.select(names).collect_batches(chunk_size=BATCH_CELLS // max(len(names), 1) + 1):
            yield Part(frame)


def read_json_lines(data: bytes, name: str) -> Part:
    lines = [(number, line) for number, line in enumerate(data.split(b"\n"), 1) if line.strip()]
    try:
        frame = pl.read_ndjson(data, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        if bad := next((number for number, line in lines if not _is_json_object(line)), None):
            raise InvalidInputError(f"{name}, line {bad}: expected one whole JSON object on each line") from None
        raise
    return Part(frame, np.array([number for number, _ in lines]))


def _is_json_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line, parse_constant=int), dict)
    except ValueError:
        return False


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
    if values.dtype.kind == "M":
        return pl.Series(values.astype("datetime64[us]"))
    return pl.Series(values.astype(values.dtype.newbyteorder("=")))


def as_polars(frame: Any, name: str) -> pl.DataFrame:
    """Take a polars or pandas frame. polars' own conversion from pandas needs pyarrow, which may be absent."""
    if not isinstance(frame, pl.DataFrame):
        if not hasattr(frame, "iloc") or frame.ndim != 2:
            raise InvalidInputError(f"expected a path or a polars or pandas DataFrame, got {type(frame).__name__}")
        if labels := [label for label in frame.index.names if label is not None and label not in frame.columns]:
            frame = frame.reset_index(labels)
        names = distinct_names(map(str, frame.columns), name)
        frame = pl.DataFrame({key: _from_pandas(frame.iloc[:, index]) for index, key in enumerate(names)})
    return frame.drop(INDEX_NAMES, strict=False)


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
        return _from_array(column.to_numpy())
    values = [None if absent else value for value, absent in zip(column.tolist(), column.isna(), strict=True)]
    if len({type(value) for value in values if value is not None}) == 1:
        cells = pl.Series(values, strict=False)
        if cells.dtype != pl.Object and cells.null_count() == column.isna().sum():
            return cells
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
