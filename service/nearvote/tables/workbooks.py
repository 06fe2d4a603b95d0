"""Reads a sheet of a workbook as a grid of text, so that titles and headers are found as they are in CSV."""

import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearvote.tables.kinds import listing
from nearvote.tables.layout import MAX_TITLE_LINES, SAMPLE_LINES, find_layout
from nearvote.tables.opening import Opening
from nearvote.tables.parts import Part, refuse_totals
from nearvote.tables.records import Record
from nearvote.tables.sheet_xml import SheetXml, sheets_of
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.names import fold

_EARLY_MOMENT = r"^(?:1899|190[0-9])-[0-9]{2}-[0-9]{2} [0-9]{2}:"


def read_workbook(data: bytes, archive: zipfile.ZipFile | None, opening: Opening) -> Iterator[Part]:
    """`archive` is the same data as a zip file, which every workbook but the old .xls is."""
    import fastexcel

    try:
        grid = _Workbook(fastexcel.read_excel(data), sheets_of(archive, opening.name), opening).chosen_grid()
    except fastexcel.FastExcelError:
        raise InvalidInputError(f"{opening.name} is damaged, or is not a workbook") from None
    rows = enumerate(grid.head(SAMPLE_LINES).fill_null("").iter_rows(), 1)
    if sample := [Record(line, list(row)) for line, row in rows if any(map(str.strip, row))]:
        layout = find_layout(sample, opening.options.header, opening.expect, opening.where)
        lines = np.arange(layout.first_line, grid.height + 1)
        yield from refuse_totals([layout.select(grid[layout.first_line - 1 :], lines, opening.where)], opening.where)


class _Workbook:
    def __init__(self, book: Any, xml: dict[str, SheetXml], opening: Opening) -> None:
        self._book, self._xml, self._opening = book, xml, opening

    def chosen_grid(self) -> pl.DataFrame:
        """The sheet that was asked for, or else the visible one that has the most of the expected columns."""
        name, asked, titles = self._opening.name, self._opening.options.sheet, self._book.sheet_names
        if asked is not None:
            if asked not in titles:
                raise InvalidInputError(f"{name} has no sheet {quoted(asked)}; --sheet may name {listing(titles)}")
            return self._grid(asked)
        shown = [title for title in titles if not (title in self._xml and self._xml[title].is_hidden)]
        if len(shown) == 1:
            return self._grid(shown[0])
        heads = {title: self._load(title, "string", n_rows=MAX_TITLE_LINES) for title in shown}
        found = {
            title: self._names_found(head) for title, head in heads.items() if head.width and head.visible == "visible"
        }
        best = [title for title, count in found.items() if count == max(found.values())]
        if len(best) > 1:
            raise InvalidInputError(f"{name} has tables in the sheets {listing(best)}; choose one with --sheet")
        if len(found) > 1:
            self._opening.note(f"Of {name}, the sheet {quoted(best[0])} is read; --sheet changes that.")
        return self._grid(best[0]) if best else pl.DataFrame()

    def _names_found(self, head: Any) -> int:
        """The most in any row that could be a header. A sheet that explains the columns lists them downwards."""
        wanted = set(map(fold, self._opening.expect))
        rows = [[cell for cell in row if cell] for row in head.to_polars().rows()]
        widest = max(map(len, rows), default=0)
        top = next((place for place, row in enumerate(rows) if len(row) == widest), 0)
        return max((len(wanted.intersection(map(fold, row))) for row in rows[: top + 1]), default=0)

    def _load(self, title: str, dtypes: str | None, skip_rows: int = 0, n_rows: int | None = None) -> Any:
        if title in self._xml:
            self._xml[title].check_extent()
        return self._book.load_sheet(title, header_row=None, skip_rows=skip_rows, n_rows=n_rows, dtypes=dtypes)

    def _grid(self, title: str) -> pl.DataFrame:
        sheet = self._load(title, "string")
        if not sheet.width:
            return pl.DataFrame()
        # fastexcel rounds a number when it spells it, so the digits come from a second reading.
        grid = sheet.to_polars().select(
            pl.when(pl.col(exact.name).cast(pl.Float64, strict=False) != exact)
            .then(exact.cast(pl.String))
            .otherwise(pl.col(exact.name))
            for exact in self._load(title, "float").to_polars()
        )
        grid = self._with_durations(title, grid)
        margin = sheet.selected_columns[0].absolute_index
        for row, column, error in self._xml[title].error_cells() if title in self._xml else ():
            grid[row, column - margin] = error
        return grid

    def _with_durations(self, title: str, grid: pl.DataFrame) -> pl.DataFrame:
        """fastexcel spells a duration as a moment soon after the year 1899, and shows its type only in a row alone."""
        suspects: dict[int, list[str]] = {}
        for cells in grid:
            if (rows := cells.str.contains(_EARLY_MOMENT).arg_true()).len():
                suspects.setdefault(rows[0], []).append(cells.name)
        names = []
        for row, candidates in suspects.items():
            types = self._load(title, None, skip_rows=row, n_rows=1).to_polars().schema
            names += [name for name in candidates if types[name] == pl.Duration]
        if not names:
            return grid
        durations = self._load(title, "duration").to_polars()
        return grid.with_columns(durations[name].dt.to_string().fill_null(grid[name]) for name in names)
