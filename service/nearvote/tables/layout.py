"""Finds the table among the first records of a file: where it starts, what its columns are called, what to drop."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearvote.model.features.cells import is_missing, is_number
from nearvote.tables.dates import DATE
from nearvote.tables.parts import Part
from nearvote.tables.records import Record
from nearvote_client.errors import InvalidInputError
from nearvote_client.names import INDEX_NAMES, distinct_names, fold, is_positional, positional

SAMPLE_LINES = 500
MAX_TITLE_LINES = 50


@dataclass(frozen=True)
class Layout:
    first_line: int
    """Where the data starts."""
    width: int
    """Fields in each record of data."""
    names: dict[int, str]
    """The fields that are columns, by position."""
    has_header: bool

    def select(self, fields: pl.DataFrame, lines: NDArray[np.int64], where: Callable[[int], str]) -> Part:
        """Name the columns of `fields`, leaving out blank rows, row labels and the field after a last separator."""
        if set(fields.dtypes) == {pl.String()} and _blank(fields[:, 0]).any():
            filled = fields.select(~pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")).to_series()
            fields, lines = fields.filter(filled), lines[filled.to_numpy()]
        columns = fields.get_columns()
        for cells in columns[max(self.names) + 1 :]:
            if (rows := (~_blank(cells)).arg_true()).len():
                raise InvalidInputError(f'{where(lines[rows[0]])}: "{cells[rows[0]]}" lies beyond the last column')
        return Part(
            pl.DataFrame({name: columns[index] for index, name in self.names.items()}),
            lines,
            self.has_header,
            is_typed=False,
        )


def _blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") == ""


def is_value(text: str) -> bool:
    """Whether `text` is a number or a date, which names and titles seldom are."""
    return is_number(text, ".") or is_number(text, ",") or re.match(DATE, text.strip()) is not None


def usual_width(records: Sequence[Record]) -> int:
    counts = Counter(len(record.fields) for record in records)
    return max(counts, key=lambda width: (counts[width], width))


def find_layout(
    sample: Sequence[Record], header: bool | None, expect: Sequence[str], where: Callable[[int], str]
) -> Layout:
    """Work out the layout from `sample`, the first records that are not blank. `where` describes a line."""
    sample = [Record(line, [field.strip() for field in fields]) for line, fields in sample]
    width = usual_width(sample)
    start = None if header is False else _expected_header(sample, expect)
    if start is None:
        start = _first_row(sample, width)
        if header is None:
            header = _is_header(sample[start:], expect)
        if header is None:
            raise InvalidInputError(
                f"{where(sample[start].line)} could be column names or data; say which with --header or --no-header"
            )
    first, body = sample[start], sample[start + 1 :]
    if header is False:
        columns = width
        while columns > 1 and _is_unused(sample[start:], columns - 1) and positional(columns - 1) not in expect:
            columns -= 1
        return Layout(first.line, width, {index: positional(index) for index in range(columns)}, has_header=False)
    return _named_layout(first, body, where)


def _named_layout(header: Record, body: Sequence[Record], where: Callable[[int], str]) -> Layout:
    if not body:
        raise InvalidInputError(
            f"{where(header.line)}: there are no rows below the column names; if this line is data, pass --no-header"
        )
    if _holds_units(body):
        raise InvalidInputError(
            f"{where(body[0].line)} holds units or placeholders, which would be taken for data; remove it"
        )
    # The header breaks a tie.
    written, width = list(header.fields), usual_width([*body, *body, header])
    while len(written) > 1 and not written[-1] and _is_unused(body, len(written) - 1):
        written.pop()
    spare = range(len(written), width)
    if len(spare) == 1 and len(written) > 1 and not _is_unused(body, spare[0]) and _has_row_names(body, width):
        written.insert(0, "")
    elif width < len(written) or not all(_is_unused(body, index) for index in spare):
        width = len(header.fields)
    names = dict(enumerate(distinct_names(written, where(header.line), "rename one, or pass --no-header")))
    if len(names) > 1 and written[0] in INDEX_NAMES:
        del names[0]
    return Layout(body[0].line, width, names, has_header=True)


def _holds_units(body: Sequence[Record]) -> bool:
    """Whether the first row has nothing but two or more words or dashes, each above a column of values."""
    first, *others = (fields for _, fields in body[:21])
    filled = [index for index, cell in enumerate(first) if not is_missing(cell)]
    if len(filled) < 2 or len(others) < 3 or any(letter.isdigit() for index in filled for letter in first[index]):
        return False
    return all(2 * sum(index < len(row) and is_value(row[index]) for row in others) > len(others) for index in filled)


def _has_row_names(body: Sequence[Record], width: int) -> bool:
    """R starts every row with a label of its own, and writes no name above them."""
    return len({fields[0] for _, fields in body}) == len(body) and len(body[0].fields) == width


def _is_unused(records: Sequence[Record], index: int) -> bool:
    return not any(fields[index] for _, fields in records if index < len(fields))


def _expected_header(sample: Sequence[Record], expect: Sequence[str]) -> int | None:
    """The record that holds most of the expected names, looking no further than the first row of data."""
    wanted, width = set(map(fold, expect)), usual_width(sample)
    matches = []
    for index, (_, fields) in enumerate(sample[:MAX_TITLE_LINES]):
        filled = [field for field in fields if field]
        if found := len(wanted.intersection(map(fold, filled))):
            matches.append((found, len(filled), -index))
        if len(filled) == width and any(map(is_value, filled)):
            break
    if not matches:
        return None
    _, filled_count, position = max(matches)
    # A title may be the very name of the target.
    return -position if filled_count > 1 or width <= 2 else None


def _first_row(sample: Sequence[Record], width: int) -> int:
    """Skip what stands above the table: any partial rows above a full header, but otherwise only captions."""
    used = sum(not _is_unused(sample[len(sample) // 2 :], index) for index in range(width))
    for index, (_, fields) in enumerate(sample[:MAX_TITLE_LINES]):
        filled = [field for field in fields if field]
        has_values = any(map(is_value, filled))
        is_full = used <= len(filled) + (len(filled) > 1 and fields[0] == "") <= width
        if is_full and not has_values and _is_header(sample[index:], ()):
            return index
        if used <= len(filled) <= width or (has_values and (len(filled) > 2 or is_value(filled[0]))):
            break
    first_cells = Counter(fields[0] for _, fields in sample)
    for index, (_, (first, *others)) in enumerate(sample):
        could_be_row = len(others) + 1 == width and (used <= 2 or first_cells[first] > 1)
        if any(others) or is_value(first) or could_be_row:
            return index
    return 0


def _is_header(records: Sequence[Record], expect: Sequence[str]) -> bool | None:
    """Whether the first record names the columns; None if it could go either way."""
    first, body = records[0].fields, [fields for _, fields in records[1:]]
    expects_none = bool(expect) and all(map(is_positional, expect))
    if not body:
        return not expects_none and not any(map(is_value, first))
    words = values = repeats = 0
    # Columns are paired from the right where row labels push the data over by one.
    shift = int(len(body[0]) == len(first) + 1 and body[0][-1] != "")
    for index, cell in enumerate(first, shift):
        below = [fields[index] for fields in body if index < len(fields)]
        known = [text for text in below[-20:] if not is_missing(text)]
        if is_missing(cell):
            continue
        if is_value(cell):
            values += 1
        elif 2 * sum(map(is_value, known)) > len(known):
            words += 1
        else:
            repeats += cell in below
    if words > values:
        return True
    counts_up = len(first) > 2 and first == [str(index) for index in range(len(first))]
    if words or counts_up:
        return False if expects_none else None
    return not (values or repeats or expects_none)
