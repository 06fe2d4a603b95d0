"""Reads a sheet of a workbook as a grid of text, so that titles and headers are found as they are in CSV."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import reduce
from xml.etree import ElementTree

import numpy as np
import polars as pl

from nearvote.options import ReadOptions
from nearvote.tables.layout import SAMPLE_LINES, find_layout
from nearvote.tables.parts import Part, refuse_totals
from nearvote.tables.records import Record
from nearvote_client.errors import InvalidInputError

_LINKS = "xl/_rels/workbook.xml.rels"
_ERROR_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]* t="e".*?<v>([^<]*)', re.DOTALL)


def read_workbook(data: bytes, name: str, options: ReadOptions, expect: Sequence[str]) -> Iterator[Part]:
    def where(line: int) -> str:
        return f"{name}, line {line}"

    grid = _sheet_as_text(data, name, options)
    rows = enumerate(grid.head(SAMPLE_LINES).fill_null("").iter_rows(), 1)
    if sample := [Record(line, list(row)) for line, row in rows if any(map(str.strip, row))]:
        layout = find_layout(sample, options.header, expect, where)
        part = layout.select(grid[layout.first_line - 1 :], np.arange(layout.first_line, grid.height + 1), where)
        yield from refuse_totals([part], where)


def _sheet_as_text(data: bytes, name: str, options: ReadOptions) -> pl.DataFrame:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        filled = [title for title in book.sheet_names if book.load_sheet(title, header_row=None).width]
        chosen = filled if options.sheet is None else [title for title in filled if title == options.sheet]
        if not filled:
            return pl.DataFrame()
        if len(chosen) != 1:
            sheets = ", ".join(f'"{title}"' for title in filled)
            raise InvalidInputError(f"{name} has tables in the sheets {sheets}; choose one with --sheet")
        sheet = book.load_sheet(chosen[0], header_row=None, skip_rows=0, dtypes="string")
        floats = book.load_sheet(chosen[0], header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError:
        raise InvalidInputError(f"{name} is damaged, or is not a workbook") from None
    # fastexcel rounds a number when it spells it, so the digits come from a second reading.
    grid = sheet.to_polars().select(
        pl.when(pl.col(exact.name).cast(pl.Float64, strict=False) != exact)
        .then(exact.cast(pl.String))
        .otherwise(pl.col(exact.name))
        for exact in floats
    )
    margin = sheet.selected_columns[0].absolute_index
    for row, column, error in _error_cells(data, book.sheet_names.index(chosen[0])):
        grid[row, column - margin] = error
    return grid


def _error_cells(data: bytes, sheet: int) -> Iterator[tuple[int, int, str]]:
    """Yield the row, column and text of cells such as #DIV/0!, which fastexcel passes off as blank."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "xl/workbook.xml" not in archive.namelist():
        return
    entry = ElementTree.XML(archive.read("xl/workbook.xml")).findall(".//{*}sheet")[sheet]
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    targets = {item.get("Id"): item.get("Target") for item in ElementTree.XML(archive.read(_LINKS))}
    content = archive.read(posixpath.join("/xl", targets[link] or "").lstrip("/"))
    for letters, number, error in _ERROR_CELL.findall(content) if b't="e"' in content else ():
        column = reduce(lambda total, letter: total * 26 + letter - ord("A") + 1, letters, 0)
        yield int(number) - 1, column - 1, error.decode()
