"""One column's cells, and the ways to read them. Each reading is worked out once, when first needed."""

from functools import cached_property
from typing import Literal

import polars as pl

from nearvote.model.features.cells import MISSING, NUMBER, RESPELLINGS, DecimalMark
from nearvote.tables.dates import DATE

Kind = Literal["number", "date", "category", "empty"]

STRAY_SHARE = 0.1
"""Up to this share of other cells are mistakes in a column of numbers or dates; more make it a category."""

FEW_LEVELS = 10
"""Up to this many spellings such as "36 months" are the levels of a category; more are measurements."""

_DIGITS = "[-+−]?[0-9][0-9.,]*"
_DRESSED_NUMBER = rf"^(?:-?[$€£¥]\s?{_DIGITS}|{_DIGITS}(?:\s?[%€$£]|\s[a-zA-Zµ°]{{1,4}}|-)|\({_DIGITS}\))$"
_SPREADSHEET_ERROR = r"^#(?:DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?|#+)$"


class Column:
    def __init__(self, cells: pl.Series) -> None:
        self.is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)
        # polars would take a name such as "^a$" for a pattern.
        self.cells = (cells.cast(pl.String) if self.is_text else cells).alias("cell")
        self._literals = self.cells.cast(pl.Float64, strict=False).rechunk() if self.is_text else None
        self._fits: dict[DecimalMark, pl.Series] = {}

    @cached_property
    def is_plain(self) -> bool:
        """Whether the cells are text, and all float literals: the usual case, which needs no patterns."""
        return self._literals is not None and self._literals.null_count() == self.cells.null_count()

    @cached_property
    def texts(self) -> pl.Series:
        cells = self.cells
        if cells.dtype.is_float():
            cells = cells.fill_nan(None)
            whole = cells.cast(pl.Int64, strict=False)
            cells = whole if whole.eq_missing(cells).all() else cells
        elif cells.dtype == pl.Duration:
            cells = cells.dt.to_string()
        texts = cells.cast(pl.String).str.strip_chars()
        return texts.set(texts == "", None)

    @cached_property
    def present(self) -> pl.Series:
        """The texts, with null for every spelling of a missing value."""
        return self.texts.set(self.texts.str.to_lowercase().is_in(MISSING).fill_null(False), None)

    @cached_property
    def kind(self) -> Kind:
        dtype = self.cells.dtype
        if self.cells.null_count() == self.cells.len():
            return "empty"
        if dtype.is_numeric() or self.is_plain:
            if self.numbers(".").is_nan().all():
                return "empty"
            return "category" if self.is_plain and self._is_code else "number"
        if dtype in (pl.Date, pl.Datetime):
            return "date"
        return self._kind_of_text() if self.is_text else "category"

    def _kind_of_text(self) -> Kind:
        texts = self.present
        if not (total := texts.count()):
            return "empty"
        numbers = self.fits(".") | self.fits(",")
        others = texts.filter(~numbers)
        others = others.filter(~others.str.contains(_SPREADSHEET_ERROR))
        dressed = others.filter(others.str.contains(_DRESSED_NUMBER))
        measured = dressed.n_unique() > FEW_LEVELS or 2 * numbers.sum() >= total
        if _are_strays(others.len() - measured * dressed.len(), total):
            return "category" if self._is_code else "number"
        return "date" if _are_strays(total - int(others.str.contains(DATE).sum()), total) else "category"

    @property
    def _is_code(self) -> bool:
        """Whether these are whole numbers whose leading zeros would be lost, as in postcodes."""
        texts = self.cells if self.is_plain else self.present
        if texts.head(100).str.contains("[.,]").any():
            return False
        zeros = texts.filter(texts.str.starts_with("0"))
        return zeros.str.contains("^0[0-9]+$").any() and not texts.str.contains("[.,]").any()

    def fits(self, mark: DecimalMark) -> pl.Series:
        """Which cells are numbers under `mark`; null where missing."""
        if mark not in self._fits:
            self._fits[mark] = self.present.str.contains(NUMBER[mark])
        return self._fits[mark]

    @cached_property
    def proven_mark(self) -> DecimalMark | None:
        """The decimal mark under which more of the cells are numbers, if most of them are."""
        if not self.is_text or self.kind != "number":
            return None
        if self.is_plain:
            # Most columns show their hand early, or have no fraction to show, which spares a search of every cell.
            first, values = self.cells.head(100), self.numbers(".")
            if (first.str.contains(".", literal=True) & ~first.str.contains(NUMBER[","])).any():
                return "."
            if (values == values.floor()).all():
                return None
        points, commas = self.fits(".").sum(), self.fits(",").sum()
        return None if points == commas else "." if points > commas else ","

    def numbers(self, mark: DecimalMark) -> pl.Series:
        """The cells as floats, with null or NaN for those that are missing or not numbers."""
        if self.cells.dtype.is_numeric():
            return self.cells.cast(pl.Float64)
        if self._literals is not None and self.is_plain and mark == ".":
            return self._literals
        respelled = self.present.str.replace_many(RESPELLINGS[mark])
        return respelled.set(~self.fits(mark).fill_null(False), None).cast(pl.Float64)


def _are_strays(count: int, total: int) -> bool:
    # In a very short column, a single slip is already more than the share.
    return count <= STRAY_SHARE * total or (count == 1 and total > 2)
