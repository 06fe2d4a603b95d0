"""Opens a source, tells its format from its first bytes, and makes tables of the parts that come back."""

import gzip
import hashlib
import io
import lzma
import sys
import tarfile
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
from nearvote.tables import archives, parquet, text_formats
from nearvote.tables.arrays import read_arrays, read_frame
from nearvote.tables.decoding import text_blocks
from nearvote.tables.delimited import read_delimited
from nearvote.tables.opening import Opening
from nearvote.tables.parts import Part, joined
from nearvote.tables.table import Conventions, Table
from nearvote.tables.workbooks import read_workbook
from nearvote_client.errors import InvalidInputError

_MOST_WRAPPINGS = 3
_WORKBOOK_ENTRIES = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class PandasFrame(Protocol):
    """Stands for pandas.DataFrame, so that pandas need not be installed."""

    @property
    def iloc(self) -> Any: ...


Source: TypeAlias = str | Path | pl.DataFrame | PandasFrame
"""A file, a folder of Parquet files, "-" for standard input, or a data frame."""

Content: TypeAlias = Part | Path | IO[bytes]
"""A source once it is opened. Only a regular file or a folder stays a path, since only those can be read twice."""

DEFAULTS = ReadOptions()


def read_table(
    source: Source, options: ReadOptions = DEFAULTS, *, expect: Sequence[str] = (), decimal: DecimalMark | None = None
) -> Table:
    """Read all of `source`.

    The column names in `expect` are evidence of whether and where it has a header. `decimal` settles the decimal mark
    only where the options and the table leave it open.
    """
    opening = Opening(_name_of(source), options, expect)
    with _plain_errors(opening.name), _opened(source, opening.name) as opened, ThreadPoolExecutor(1) as background:
        content = opened if isinstance(opened, Part | Path) else io.BytesIO(opened.read())
        sha256 = background.submit(_sha256, content)
        whole = joined(list(_parts(content, opening)))
        return Table(opening.name, whole, _conventions(options, decimal), sha256.result(), notes=opening.notes)


def read_batches(
    source: Source, options: ReadOptions = DEFAULTS, *, expect: Sequence[str] = (), decimal: DecimalMark | None = None
) -> Iterator[Table]:
    """Like `read_table`, but in batches, which are of bounded size for delimited text and Parquet."""
    opening, conventions, first_row = Opening(_name_of(source), options, expect), _conventions(options, decimal), 0
    with _plain_errors(opening.name), _opened(source, opening.name) as content:
        for part in _parts(content, opening):
            yield Table(opening.name, part, conventions, first_row=first_row, notes=opening.notes)
            first_row += part.frame.height


def _conventions(options: ReadOptions, decimal: DecimalMark | None) -> Conventions:
    return Conventions(options.decimal, options.date_order, options.missing, usual_decimal=decimal)


def _name_of(source: Source) -> str:
    if not isinstance(source, str | Path):
        return "the data frame"
    return "standard input" if str(source) == "-" else Path(source).name or str(source)


@contextmanager
def _opened(source: Source, name: str) -> Iterator[Content]:
    if not isinstance(source, str | Path):
        yield read_frame(source, name)
    elif str(source) == "-":
        yield sys.stdin.buffer
    elif (path := Path(source).expanduser()).is_file() or path.is_dir():
        yield path
    else:
        with path.open("rb") as pipe:
            yield pipe


def _sha256(content: Part | Path | io.BytesIO) -> str:
    digest = hashlib.sha256()
    if isinstance(content, Part):
        digest.update(repr(content.frame.schema).encode())
        if (hashable := content.frame.select(~(pl.selectors.object() | pl.selectors.nested()))).width:
            digest.update(hashable.hash_rows().to_numpy().tobytes())
    elif isinstance(content, Path):
        for path in parquet.files_in(content) if content.is_dir() else [content]:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    else:
        digest.update(content.getvalue())
    return digest.hexdigest()


def _parts(content: Content, opening: Opening) -> Iterator[Part]:
    """Yield at least one part, and none that is empty."""
    parts = (part for part in _read(content, opening) if not part.frame.is_empty())
    if (first := next(parts, None)) is None:
        raise InvalidInputError(f"{opening.name} is empty")
    yield first
    yield from parts


def _read(content: Content, opening: Opening) -> Iterator[Part]:
    if isinstance(content, Part):
        yield content
    elif not isinstance(content, Path):
        yield from _read_stream(archives.peekable(content), opening)
    elif content.is_dir():
        yield from parquet.read_folder(content, opening.name)
    else:
        with content.open("rb") as file:
            if file.peek().startswith(parquet.MAGIC + b"\x15"):
                yield from parquet.read_parquet(content)
            else:
                yield from _read_stream(file, opening)


def _read_stream(stream: io.BufferedReader, opening: Opening, wrappings: int = 0) -> Iterator[Part]:
    head, name = stream.peek(), opening.name
    if wrappings > _MOST_WRAPPINGS:
        raise InvalidInputError(f"{name} is packed more than {_MOST_WRAPPINGS} times over; unpack it first")
    if inside := archives.decompressed(stream, head, name):
        yield from _read_stream(inside, opening, wrappings + 1)
    elif archives.is_tar(head):
        for member in archives.table_in_tar(stream, name):
            yield from _read_stream(member, opening, wrappings + 1)
    elif head.startswith(b"PK\x03\x04"):
        yield from _read_zip(stream.read(), opening, wrappings)
    elif head.startswith(b"\xd0\xcf\x11\xe0"):
        yield from read_workbook(stream.read(), None, opening)
    elif head.startswith(parquet.MAGIC + b"\x15"):
        yield from parquet.read_parquet(stream.read())
    elif head.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        yield parquet.read_feather(stream.read())
    elif head.startswith(b"\x93NUMPY"):
        yield read_arrays(stream.read(), name)
    else:
        yield from _read_text(text_blocks(stream, opening), opening)


def _read_zip(data: bytes, opening: Opening, wrappings: int) -> Iterator[Part]:
    archive = archives.checked_zip(data, opening.name)
    if _WORKBOOK_ENTRIES.intersection(archive.namelist()):
        yield from read_workbook(data, archive, opening)
    elif all(member.endswith(".npy") for member in archive.namelist()):
        yield read_arrays(data, opening.name)
    else:
        yield from _read_stream(archives.table_in_zip(archive, opening.name), opening, wrappings + 1)


def _read_text(blocks: Iterator[bytes], opening: Opening) -> Iterator[Part]:
    first = next(blocks, b"")
    if opening.options.separator is None and (read := text_formats.reader_for(first)):
        yield read(b"".join([first, *blocks]), opening)
    else:
        yield from read_delimited(chain([first], blocks), opening)


@contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InvalidInputError(f"{error.filename or name} does not exist") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError):
        raise InvalidInputError(f"{name} is damaged or cut short") from None
    except OSError as error:
        raise InvalidInputError(f"{name} cannot be read: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, NotImplementedError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInputError(f"{name} cannot be read as a table: {reason}") from None
