"""Splits blocks of lines into fields: quickly where a block is regular, and record by record where it is not."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from nearvote.model.arrays import Ints

SPACES = " "
"""The separator that stands for any run of spaces and tabs."""

NO_SEPARATOR = "\0"
"""The separator of a file with one column. Decoded text never holds it."""

FIELD_LIMIT = 2**24
csv.field_size_limit(max(csv.field_size_limit(), FIELD_LIMIT))


class Record(NamedTuple):
    line: int
    fields: list[str]


class QuoteError(Exception):
    """The record that starts at `line` has a quote that is not closed, or not closed where its field ends."""

    def __init__(self, line: int, *, unfinished: bool) -> None:
        self.line = line
        self.unfinished = unfinished
        """Whether more lines could still close it."""


def split_regular(block: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """Return a row for each record, blank ones too, or None unless every one is plainly `width` fields."""
    block, separator = _single_separators(block, separator)
    quoted = b'"' in block
    if not separator.isascii() or (quoted and not _is_plainly_quoted(block, separator)):
        return None
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    try:
        frame = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # polars pads a short line with nulls, so only a count of the separators tells it from one that ends blank.
    if frame[:, -1].has_nulls():
        in_cells = sum(cells.str.count_matches(separator, literal=True).sum() for cells in frame) if quoted else 0
        if block.count(separator.encode()) - in_cells != frame.height * (width - 1):
            return None
    return frame


def lines_of_rows(block: bytes, fields: pl.DataFrame) -> Ints:
    """How many lines each row of a regular block takes, since a field in quotes may have line breaks."""
    if b'"' not in block or block.count(b"\n") == fields.height:
        return np.ones(fields.height, np.int64)
    breaks = fields.select(pl.all().str.count_matches("\n", literal=True)).sum_horizontal()
    return 1 + breaks.to_numpy().astype(np.int64)


def end_of_records(block: bytes) -> int:
    """Where the last line ends that leaves no quote open."""
    end, quotes = len(block), block.count(b'"') if b'"' in block else 0
    while quotes % 2:
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return end


def split_records(block: bytes, separator: str, first_line: int) -> Iterator[Record]:
    """Yield the records that are not blank, or raise QuoteError after the last good one."""
    block, separator = _single_separators(block, separator)
    return _records(io.StringIO(block.decode()), separator, first_line)


def split_lines(block: bytes, separator: str, first_line: int) -> Iterator[Record]:
    """Yield each line as a record of its own, in which a stray quote is an ordinary character."""
    block, separator = _single_separators(block, separator)
    for number, line in enumerate(block.decode().split("\n"), first_line):
        try:
            yield from _records([line], separator, number)
        except QuoteError:
            yield Record(number, line.split(separator))


def sample_records(head: bytes, separator: str) -> list[Record]:
    """The records of the first lines of a file, which may stop inside a quote or be split on a wrong guess."""
    records: list[Record] = []
    try:
        records.extend(split_records(head, separator, 1))
    except QuoteError as error:
        records += [record for record in split_lines(head, separator, 1) if record.line >= error.line]
    return records


def _records(lines: Iterable[str], separator: str, first_line: int) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for fields in reader:
            if any(map(str.strip, fields)):
                yield Record(line, fields)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise QuoteError(line, unfinished="end of data" in str(error)) from None


def _single_separators(block: bytes, separator: str) -> tuple[bytes, str]:
    if separator != SPACES:
        return block, separator
    fields = pl.Series([block.decode()]).str.replace_all(r'[ \t]*("(?:[^"\n]|"")*"|[^ \t\n]+)[ \t]*', "${1}\t")
    return fields.item().encode().replace(b"\t\n", b"\n"), "\t"


def _is_plainly_quoted(block: bytes, separator: str) -> bool:
    """Whether quotes only ever enclose a whole field."""
    ends = rf"\x{ord(separator):02x}\n"
    return pl.Series([block.decode()]).str.contains(rf'^(?:(?:"(?:[^"]|"")*"|[^"{ends}]*)[{ends}])*$').item()
