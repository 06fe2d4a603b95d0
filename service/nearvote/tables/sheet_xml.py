"""What fastexcel does not tell of an xlsx sheet: how far it extends before it is loaded, and its error cells."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from xml.etree import ElementTree

import polars as pl

from nearvote_client.errors import InvalidInputError, quoted

MOST_CELLS = 50_000_000
"""In the rectangle that a sheet's cells span. All of it is held in memory, whether filled or not."""

_MOST_CELLS_IF_NEARLY_EMPTY = 5_000_000
_LINKS = "xl/_rels/workbook.xml.rels"
# Some writers put a prefix such as "x:" before every tag. A cell that closes itself holds only a style.
_FILLED_CELL = r'<(?:\w+:)?c\s(?:[^>]*\s)?r="[A-Z]{1,3}[0-9]{1,9}"(?:[^>]*[^/>])?>'
_ERROR_CELL = re.compile(r'<(?:\w+:)?c\s([^>]*\bt="e"(?:[^>]*[^/>])?)>.*?<(?:\w+:)?v>([^<]*)', re.DOTALL)
_PLACE = r'\br="([A-Z]+)([0-9]+)"'


@dataclass(frozen=True)
class SheetXml:
    archive: zipfile.ZipFile
    path: str
    name: str
    """What messages call the sheet."""
    is_hidden: bool

    def check_extent(self) -> None:
        """fastexcel aborts the process if it cannot allocate the rectangle."""
        count, rows, columns, corner = self._extent
        if rows * columns > (limit := MOST_CELLS if 20 * count > rows * columns else _MOST_CELLS_IF_NEARLY_EMPTY):
            raise InvalidInputError(
                f"{self.name} reaches to {corner}, which spans {rows * columns:,} cells, and the limit is {limit:,}; "
                "delete any stray cell out there, or save the table as CSV"
            )

    def error_cells(self) -> Iterator[tuple[int, int, str]]:
        """Yield the row, column and text of cells such as #DIV/0!, which fastexcel passes off as blank."""
        for attributes, error in _ERROR_CELL.findall(self._content) if 't="e"' in self._content else ():
            if place := re.search(_PLACE, attributes):
                yield int(place[2]) - 1, _column_number(place[1]) - 1, error

    @cached_property
    def _content(self) -> str:
        return self.archive.read(self.path).decode(errors="replace")

    @cached_property
    def _extent(self) -> tuple[int, int, int, str]:
        """The filled cells, the rows and the columns that they reach to, and that corner's name."""
        tags = pl.Series([self._content]).str.extract_all(_FILLED_CELL)[0]
        if not len(tags):
            return 0, 0, 0, ""
        letters = max(tags.str.extract(_PLACE, 1).unique(), key=_column_number)
        rows = int(tags.str.extract(_PLACE, 2).cast(pl.Int64).to_numpy().max())
        return len(tags), rows, _column_number(letters), f"{letters}{rows}"


def sheets_of(archive: zipfile.ZipFile | None, name: str) -> dict[str, SheetXml]:
    """By title. A workbook in another format than xlsx has none."""
    if archive is None or "xl/workbook.xml" not in archive.namelist():
        return {}
    try:
        targets = {item.get("Id"): item.get("Target", "") for item in ElementTree.XML(archive.read(_LINKS))}
        sheets = {}
        for entry in ElementTree.XML(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            title, link = entry.get("name", ""), next(value for key, value in entry.items() if key.endswith("}id"))
            path = archive.getinfo(posixpath.join("/xl", targets[link]).lstrip("/")).filename
            is_hidden = entry.get("state", "visible") != "visible"
            sheets[title] = SheetXml(archive, path, f"{name}, sheet {quoted(title)},", is_hidden)
    except (ElementTree.ParseError, KeyError, StopIteration):
        raise InvalidInputError(f"{name} is damaged, or is not a workbook") from None
    return sheets


def _column_number(letters: str) -> int:
    return reduce(lambda total, letter: total * 26 + ord(letter) - ord("A") + 1, letters, 0)
