"""Opens a source, tells its format from its first bytes, and makes tables of the parts that come back."""

import gzip
import hashlib
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

import polars as pl

from nearvote.model.features.cells import DecimalMark
from nearvote.options import ReadOptions
from nearvote.tables import formats
from nearvote.tables.decoding import text_blocks
from nearvote.tables.delimited import read_delimited
from nearvote.tables.parts import Part, joined
from nearvote.tables.table import Conventions, Table
from nearvote.tables.workbooks import read_workbook
from nearvote_client.errors import InvalidInputError


class PandasFrame(Protocol):
    """Stands for pandas.DataFrame, so that pandas need not be installed."""

    @property
    def iloc(self) -> Any: ...


Source: TypeAlias = str | Path | pl.DataFrame | PandasFrame
"""A file, a folder of Parquet files, "-" for standard input, or a data frame."""

Content: TypeAlias = pl.DataFrame | Path | IO[bytes]
"""A source once it is opened. Only a regular file or a folder stays a path, since only those can be read twice."""

DEFAULTS = ReadOptions()


def read_table(source: Source, options: ReadOptions = DEFAULTS, *, expect: Sequence[str] = ()) -> Table:
    """Read all of `source`. The column names in `expect` are evidence of whether and where it has a header."""
    name = _name_of(source)
    with _plain_errors(name), _opened(source, name) as opened, ThreadPoolExecutor(1) as background:
        content = opened if isinstance(opened, pl.DataFrame | Path) else io.BytesIO(opened.read())
        sha256 = background.submit(_sha256, content)
        whole = joined(list(_parts(content, name, options, expect)))
        return Table(name, whole, Conventions(options.decimal, options.date_order), sha256.result())


def read_batches(
    source: Source, options: ReadOptions = DEFAULTS, *, expect: Sequence[str] = (), decimal: DecimalMark | None = None
) -> Iterator[Table]:
    """Read `source` in batches, of bounded size for delimited text and Parquet.

    `decimal` settles the decimal mark only where the options and the rows so far leave it open.
    """
    name, first_row = _name_of(source), 0
    conventions = Conventions(options.decimal, options.date_order, usual_decimal=decimal)
    with _plain_errors(name), _opened(source, name) as content:
        for part in _parts(content, name, options, expect):
            yield Table(name, part, conventions, first_row=first_row)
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


@contextmanager
def _opened(source: Source, name: str) -> Iterator[Content]:
    if not isinstance(source, str | Path):
        yield formats.as_polars(source, name)
    elif str(source) == "-":
        yield sys.stdin.buffer
    elif (path := Path(source)).is_file() or path.is_dir():
        yield path
    else:
        with path.open("rb") as pipe:
            yield pipe


def _sha256(content: pl.DataFrame | Path | io.BytesIO) -> str:
    digest = hashlib.sha256()
    if isinstance(content, pl.DataFrame):
        digest.update(repr(content.schema).encode())
        digest.update(content.select(~pl.selectors.object()).hash_rows().to_numpy().tobytes())
    elif isinstance(content, Path):
        for path in partitions(content):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    else:
        digest.update(content.getvalue())
    return digest.hexdigest()


def _parts(content: Content, name: str, options: ReadOptions, expect: Sequence[str]) -> Iterator[Part]:
    """Yield at least one part, and none that is empty."""
    parts = (part for part in _read(content, name, options, expect) if not part.frame.is_empty())
    if (first := next(parts, None)) is None:
        raise InvalidInputError(f"{name} is empty")
    yield first
    yield from parts


def _read(content: Content, name: str, options: ReadOptions, expect: Sequence[str]) -> Iterator[Part]:
    if isinstance(content, pl.DataFrame):
        yield Part(content)
    elif not isinstance(content, Path):
        yield from _read_stream(content, None, name, options, expect)
    elif content.is_dir():
        yield from formats.read_parquet(partitions(content), name)
    else:
        with content.open("rb") as file:
            yield from _read_stream(file, content, name, options, expect)


def _read_stream(raw: Any, path: Path | None, name: str, options: ReadOptions, expect: Sequence[str]) -> Iterator[Part]:
    stream: Any = raw if hasattr(raw, "peek") else io.BufferedReader(io.BytesIO(raw.read()))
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
            yield from read_workbook(data, name, options, expect)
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
