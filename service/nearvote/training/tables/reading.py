"""Opens a source, tells its format from its first bytes, and makes tables of the parts that come back."""

import gzip
import hashlib
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from nearvote.model.cells import DecimalMark
from nearvote.options import ReadOptions
from nearvote.training.tables import formats
from nearvote.training.tables.decoding import text_blocks
from nearvote.training.tables.delimited import read_delimited
from nearvote.training.tables.layout import Part
from nearvote.training.tables.table import Conventions, Table
from nearvote_client.errors import InvalidInputError


class PandasFrame(Protocol):
    """Stands for pandas.DataFrame, so that pandas need not be installed."""

    @property
    def iloc(self) -> Any: ...


Source: TypeAlias = str | Path | pl.DataFrame | PandasFrame
"""A file, a folder of Parquet files, "-" for standard input, or a data frame."""

DEFAULTS = ReadOptions()


def read_table(source: Source, options: ReadOptions = DEFAULTS, *, expect: Sequence[str] = ()) -> Table:
    """Read all of `source`. The column names in `expect` are evidence of whether and where it has a header."""
    digest = hashlib.sha256()
    parts = list(_parts(source, options, expect, digest))
    first = parts[0]
    with _plain_errors(_name_of(source)):
        frame = pl.concat([part.frame for part in parts], how="vertical_relaxed")
    lines = None if first.lines is None else np.concatenate([part.lines for part in parts if part.lines is not None])
    whole = Part(frame, lines, first.has_header, first.separator)
    return Table(_name_of(source), whole, Conventions(options.decimal, options.date_order), digest.hexdigest())


def read_batches(
    source: Source, options: ReadOptions = DEFAULTS, *, expect: Sequence[str] = (), decimal: DecimalMark | None = None
) -> Iterator[Table]:
    """Read `source` in batches, of bounded size for delimited text and Parquet.

    `decimal` settles the decimal mark only where the options and the rows so far leave it open.
    """
    conventions = Conventions(options.decimal, options.date_order, usual_decimal=decimal)
    first_row = 0
    for part in _parts(source, options, expect, None):
        yield Table(_name_of(source), part, conventions, first_row=first_row)
        first_row += part.frame.height


def partitions(source: str | Path) -> list[Path]:
    """The Parquet files of a folder in sorted order, or else `source` alone."""
    path = Path(source)
    if source == "-" or not path.is_dir():
        return [path]
    # Spark and Dask leave files such as _metadata and .part-0.parquet.crc beside the data.
    files = [file for file in path.iterdir() if file.suffix.lower() in (".parquet", ".pq") and file.name[0] not in "._"]
    if not files:
        raise InvalidInputError(f"{source} is a folder with no Parquet files in it; name a file")
    return sorted(files)


def _name_of(source: Source) -> str:
    if not isinstance(source, str | Path):
        return "the data frame"
    return "standard input" if str(source) == "-" else Path(source).name or str(source)


def _parts(source: Source, options: ReadOptions, expect: Sequence[str], digest: Any) -> Iterator[Part]:
    """Yield at least one part, none of them empty, and feed the content to `digest` unless that is None."""
    name = _name_of(source)
    with _plain_errors(name):
        parts = (part for part in _read(source, name, options, expect, digest) if not part.frame.is_empty())
        if (first := next(parts, None)) is None:
            raise InvalidInputError(f"{name} is empty")
        yield first
        yield from parts


def _read(source: Source, name: str, options: ReadOptions, expect: Sequence[str], digest: Any) -> Iterator[Part]:
    if not isinstance(source, str | Path):
        part = formats.read_frame(source, name)
        if digest is not None:
            digest.update(repr(part.frame.schema).encode() + part.frame.hash_rows().to_numpy().tobytes())
        yield part
    elif str(source) == "-":
        yield from _read_stream(_hashed(sys.stdin.buffer, digest), None, name, options, expect)
    elif Path(source).is_dir():
        files = partitions(source)
        for file in files if digest is not None else ():
            with file.open("rb") as stream:
                _hashed(stream, digest)
        yield from formats.read_parquet(files, name)
    else:
        path = Path(source)
        with path.open("rb") as stream:
            yield from _read_stream(_hashed(stream, digest), path if path.is_file() else None, name, options, expect)


def _hashed(stream: Any, digest: Any) -> IO[bytes]:
    """Feed `stream` to `digest`, and return a stream of the same bytes."""
    if digest is None:
        return stream
    if not stream.seekable():
        stream = io.BytesIO(stream.read())
    start = stream.tell()
    hashlib.file_digest(stream, lambda: digest)
    stream.seek(start)
    return stream


def _read_stream(raw: Any, path: Path | None, name: str, options: ReadOptions, expect: Sequence[str]) -> Iterator[Part]:
    stream = raw if hasattr(raw, "peek") else io.BufferedReader(io.BytesIO(raw.read()))
    magic = stream.peek(8)
    if magic.startswith(b"\x1f\x8b"):
        yield from _read_stream(gzip.GzipFile(fileobj=stream), None, name, options, expect)
    elif magic.startswith(b"PAR1\x15"):
        yield from formats.read_parquet([path] if path else [stream.read()], name)
    elif magic.startswith(b"\x93NUMPY"):
        yield formats.read_arrays(stream.read(), name)
    elif magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        data = stream.read()
        if data.startswith(b"PK") and zipfile.ZipFile(io.BytesIO(data)).namelist()[0].endswith(".npy"):
            yield formats.read_arrays(data, name)
        else:
            yield from formats.read_workbook(data, name, options, expect)
    else:
        blocks = text_blocks(stream, name, options.encoding)
        first = next(blocks, b"")
        if re.match(rb'\s*(\[\s*)?\{\s*"', first):
            yield formats.read_json_lines(b"".join([first, *blocks]), name)
        else:
            yield from read_delimited(chain([first], blocks), name, options, expect)


@contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InvalidInputError(f"{error.filename or name} does not exist") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile):
        raise InvalidInputError(f"{name} is damaged or cut short") from None
    except OSError as error:
        raise InvalidInputError(f"{name} cannot be read: {error.strerror or error}") from None
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInputError(f"{name} cannot be read as a table: {reason}") from None
