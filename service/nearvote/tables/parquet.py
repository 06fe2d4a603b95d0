"""Reads Parquet files and folders, and Feather. Both store Arrow's types, some of which need translating."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from nearvote.tables.parts import Part
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.names import INDEX_NAMES

# Otherwise polars panics at a zone such as +05:30. Only the instant matters here, and that is stored in UTC.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

BATCH_CELLS = 2**22
MAGIC = b"PAR1"

_LAKES = {"_delta_log": "a Delta Lake table", ".hoodie": "a Hudi table", "metadata/*.metadata.json": "an Iceberg table"}
_PERIOD_STEPS = {"M": "mo", "Q-DEC": "q", "D": "d", "h": "h", "min": "m", "s": "s"}
_PERIOD_SPELLINGS = {"M": "%Y-%m", "Q-DEC": "%YQ%q", "D": "%Y-%m-%d"}


def files_in(folder: Path) -> list[Path]:
    """The Parquet files of a folder and its subfolders, in sorted order."""
    for pattern, lake in _LAKES.items():
        if any(folder.glob(pattern)):
            raise InvalidInputError(
                f"{folder} is {lake}, whose files also hold deleted rows; export its live rows as Parquet"
            )
    # Spark and Dask leave entries such as _metadata, _temporary/ and .part-0.parquet.crc beside the data.
    shown = (path for path in folder.rglob("*") if not any(_is_hidden(part) for part in path.relative_to(folder).parts))
    files = sorted(path for path in shown if path.is_file() and _is_parquet(path))
    if not files:
        raise InvalidInputError(f"{folder} is a folder with no Parquet files in it; name a file")
    return files


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(len(MAGIC)) == MAGIC


def read_folder(folder: Path, name: str) -> Iterator[Part]:
    """A subfolder named `year=2020`, as Hive and Spark write it, gives its rows that column."""
    names: list[str] = []
    for path in files_in(folder):
        pairs = (part.split("=", 1) for part in path.relative_to(folder).parent.parts if "=" in part)
        keys = {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}
        for part in read_parquet(path):
            added = {key: pl.lit(value, pl.String) for key, value in keys.items() if key not in part.frame.columns}
            frame = part.frame.with_columns(expression.alias(key) for key, expression in added.items())
            names = names or frame.columns
            if odd := sorted(set(names) ^ set(frame.columns)):
                raise InvalidInputError(f"{name}: only some of its files have the column {quoted(odd[0])}")
            ordered = pl.DataFrame([frame.get_column(column) for column in names])
            yield Part(ordered, is_typed=not added, categorical=part.categorical)


def read_parquet(file: Path | bytes) -> Iterator[Part]:
    # Spark's INT96 timestamps come as nanoseconds by default, which silently turns the year 9999 into 2262.
    schema = {
        column: pl.Datetime("us", dtype.time_zone)
        if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"
        else dtype
        for column, dtype in pl.scan_parquet(file, glob=False).collect_schema().items()
    }
    downcast = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False, schema=schema, cast_options=downcast)
    categorical = _pandas_categories(pl.read_parquet_metadata(file).get("pandas", "{}"))
    for frame in scan.collect_batches(chunk_size=BATCH_CELLS // max(len(schema), 1) + 1):
        yield Part(_translated(frame), categorical=categorical)


def read_feather(data: bytes) -> Part:
    return Part(_translated(pl.read_ipc(data) if data.startswith(b"ARROW1") else pl.read_ipc_stream(data)))


def _pandas_categories(metadata: str) -> frozenset[str]:
    """Parquet has no type for a category of numbers, so pandas says it beside the data."""
    try:
        return frozenset(
            each["field_name"] for each in json.loads(metadata)["columns"] if each["pandas_type"] == "categorical"
        )
    except (ValueError, LookupError, TypeError):
        return frozenset()


def _translated(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_plain(cells) for cells in frame.drop(INDEX_NAMES, strict=False)])


def _plain(cells: pl.Series) -> pl.Series:
    """Extension types as a CSV file would hold them. One that is not known stays, and is refused if it is used."""
    dtype: Any = cells.dtype
    if not dtype.is_extension():
        return cells
    storage = cells.ext.storage()
    if dtype.ext_name() == "pandas.period":
        frequency = json.loads(dtype.ext_metadata())["freq"]
        if frequency == "Y-DEC":
            return storage + 1970
        return _periods(storage, frequency) if frequency in _PERIOD_STEPS else cells
    if dtype.ext_name() == "pandas.interval":
        closed = json.loads(dtype.ext_metadata())["closed"]
        brackets = (
            ("[" if closed in ("left", "both") else "(") + "{}, {}" + ("]" if closed in ("right", "both") else ")")
        )
        return storage.struct.unnest().select(pl.format(brackets, "left", "right").alias(cells.name)).to_series()
    return storage if storage.dtype == pl.String else cells


def _periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from 1970."""
    steps = ordinals.cast(pl.String) + _PERIOD_STEPS[frequency]
    starts = pl.select(pl.datetime(1970, 1, 1).dt.offset_by(pl.lit(steps))).to_series()
    return starts.dt.to_string(_PERIOD_SPELLINGS.get(frequency, "%Y-%m-%d %H:%M:%S")).alias(ordinals.name)
