"""Reads CSV and its relatives, a block at a time."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import polars as pl

from nearvote.tables.layout import SAMPLE_LINES, Layout, find_layout
from nearvote.tables.opening import Opening
from nearvote.tables.parts import Part, refuse_totals
from nearvote.tables.records import (
    SPACES,
    QuoteError,
    Record,
    end_of_records,
    lines_of_rows,
    sample_records,
    split_lines,
    split_records,
    split_regular,
)
from nearvote.tables.separators import find_separator, named_separator
from nearvote_client.errors import InvalidInputError

EXCEL_HINT = re.compile(rb'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)


def read_delimited(blocks: Iterator[bytes], opening: Opening) -> Iterator[Part]:
    options, expect, where = opening.options, opening.expect, opening.where
    start = next(blocks, b"")
    while len(_first_lines(start, SAMPLE_LINES)) == len(start) and (block := next(blocks, b"")):
        start += block
    if hint := EXCEL_HINT.match(start):
        start = start[hint.end() :]
    head = _first_lines(start, SAMPLE_LINES)
    if options.separator is not None:
        separator = named_separator(options.separator)
    else:
        separator = hint[1].decode() if hint else find_separator(head, expect)
    if sample := sample_records(head, separator):
        layout = find_layout(sample, options.header, expect, where)
        data = chain([start[len(_first_lines(start, layout.first_line - 1)) :]], blocks)
        for part in refuse_totals(_split(data, separator, layout, where), where):
            yield replace(part, separator=separator)


def _first_lines(block: bytes, count: int) -> bytes:
    return b"".join(islice(io.BytesIO(block), count))


def _split(blocks: Iterator[bytes], separator: str, layout: Layout, where: Callable[[int], str]) -> Iterator[Part]:
    """Make a part of each block, in the quickest way that the block allows."""
    line, unfinished = layout.first_line, b""
    # The empty block marks the end, where an open quote can wait no longer.
    for arrived in chain(filter(None, blocks), [b""]):
        block, unfinished = unfinished + arrived, b""
        if not block:
            return
        whole = block[: end_of_records(block)] if arrived else block
        if whole and (fields := split_regular(whole, separator, layout.width)) is not None:
            spans = lines_of_rows(whole, fields)
            yield layout.select(fields, line + np.cumsum(spans) - spans, where)
            line, unfinished = line + int(spans.sum()), block[len(whole) :]
            continue
        records: list[Record] = []
        try:
            records.extend(split_records(block, separator, line))
        except QuoteError as error:
            rest = block[len(_first_lines(block, error.line - line)) :]
            if error.unfinished and arrived:
                unfinished = rest
            elif separator in ("\t", SPACES):
                # Tab-separated text is usually written with no quoting at all.
                records += split_lines(rest, separator, error.line)
            else:
                raise InvalidInputError(
                    f"{where(error.line)}: a field opens with a quote but does not end with one"
                ) from None
        lines = np.array([record.line for record in records], np.int64)
        yield layout.select(_as_frame(records, layout.width, where), lines, where)
        line += block.count(b"\n") - unfinished.count(b"\n")


def _as_frame(records: Sequence[Record], width: int, where: Callable[[int], str]) -> pl.DataFrame:
    for line, fields in records:
        if len(fields) != width:
            raise InvalidInputError(
                f"{where(line)}: expected {width} field{'s' * (width != 1)}, got {len(fields)}; "
                "mend the line, or name the right --separator"
            )
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    return pl.DataFrame([fields for _, fields in records], schema, orient="row")
