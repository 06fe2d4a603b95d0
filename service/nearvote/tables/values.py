"""One column of a table as a feature reads it.

The feature says what a cell means. This adds only what takes the whole file to know: its decimal mark, and whether
days or months come first.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import polars as pl

from nearvote.model.features.amounts import AMOUNT, DecimalMarkError
from nearvote.model.features.cells import DecimalMark
from nearvote.model.features.feature import ColumnValues
from nearvote.tables.column import Column
from nearvote.tables.dates import DATE_OR_PERIOD, formats_of, order_of, seconds
from nearvote_client.errors import quoted

if TYPE_CHECKING:
    from nearvote.tables.table import Table

_EXAMPLES = 20


@dataclass(frozen=True)
class ColumnReader:
    """A `TableColumn`."""

    table: "Table"
    name: str
    column: Column

    @property
    def is_float32(self) -> bool:
        return self.column.cells.dtype == pl.Float32

    def texts(self) -> ColumnValues:
        return self.column.coded

    def vectors(self) -> ColumnValues:
        return self.column.vectors

    def numbers(self, read: Callable[[str, DecimalMark], float]) -> ColumnValues:
        if self.column.cells.dtype.is_numeric():
            return ColumnValues(self.column.bare_numbers(".").to_numpy())
        mark = self.table.decimal
        if self.table.settled_decimal is None:
            self._refuse_doubtful_numbers()
        bare = self.column.bare_numbers(mark)
        if bare.null_count() == self.column.cells.null_count():
            return ColumnValues(bare.to_numpy())
        return self._each_spelling(lambda text: read(text, mark), bare)

    def seconds(self, read: Callable[[str], float]) -> ColumnValues:
        cells = self.column.cells
        if cells.dtype in (pl.Time, pl.Duration):
            return ColumnValues(cells.cast(pl.Duration("us")).to_physical().to_numpy() / 1e6)
        return self._each_spelling(read)

    def dates(self, date_format: str | None, is_gap: Callable[[str], bool]) -> tuple[ColumnValues, str | None]:
        """`date_format` settles the order of day and month only where the options and the file leave it open."""
        if self.column.cells.dtype in (pl.Date, pl.Datetime):
            return ColumnValues(self.column.cells.dt.epoch("us").to_numpy() / 1e6), None
        distinct = self.column.texts.drop_nulls().unique(maintain_order=True)
        shaped = distinct.filter(distinct.str.contains(DATE_OR_PERIOD))
        examples = list(islice((text for text in shaped if seconds(text, None) is None), _EXAMPLES))
        example, formats = next(
            ((text, found) for text in examples if (found := self._formats(text, date_format))), ("", [])
        )

        def reading(candidate: str | None) -> tuple[ColumnValues, str | None]:
            def read(text: str) -> float:
                value = math.nan if is_gap(text) else seconds(text, candidate)
                if value is None:
                    like = f" like {quoted(example)}" if example else ""
                    raise ValueError(f"expected a date{like}, got {quoted(text)}")
                return value

            return self._each_spelling(read), candidate

        # "May" fits both short and full month names, so one example can leave two formats to try.
        readings = [reading(each) for each in formats] or [reading(date_format if examples else None)]
        return min(readings, key=lambda each: len(each[0].problems))

    def _formats(self, example: str, stored: str | None) -> list[str]:
        order = self.table.date_order(self.name) or order_of(stored)
        dots_follow_order = self.table.conventions.date_order is not None or (stored or "").startswith("%m.")
        candidates = formats_of(example, order, dots_follow_order=dots_follow_order)
        if {"dmy", "mdy"} <= set(map(order_of, candidates)):
            problem = "could be day first or month first; say which with --date-order dmy or --date-order mdy"
            raise self.table.bad_cell(
                self.column.texts.index_of(example) or 0, self.name, f"{quoted(example)} {problem}"
            )
        return candidates

    def _each_spelling(self, read: Callable[[str], float], known: pl.Series | None = None) -> ColumnValues:
        """Read each distinct text once, except in the rows whose value is `known`."""
        texts = self.column.texts
        unread = (texts if known is None else texts.filter(known.is_null())).drop_nulls().unique()
        parsed, refused = [], {}
        for text in unread.to_list():
            try:
                parsed.append(read(text))
            except ValueError as error:
                parsed.append(math.nan)
                refused[text] = f"{error} (--decimal sets it)" if isinstance(error, DecimalMarkError) else str(error)
        values = texts.replace_strict(
            unread, pl.Series(parsed, dtype=pl.Float64), default=None, return_dtype=pl.Float64
        )
        bad_rows = texts.is_in(list(refused)).arg_true() if refused else pl.Series(dtype=pl.UInt32)
        problems = dict(zip(bad_rows, map(refused.__getitem__, texts.gather(bad_rows)), strict=True))
        return ColumnValues((values if known is None else known.fill_null(values)).to_numpy(), problems=problems)

    def _refuse_doubtful_numbers(self) -> None:
        # 1.234 is in doubt only between semicolons, the separator of places that write a decimal comma.
        marks = "[0-9][.,][0-9]" if self.table.separator == ";" else "[0-9],[0-9]"
        if self.table.separator != ";" and self.column.is_plain:
            return
        texts = self.column.texts
        if (row := (texts.str.contains(marks) & texts.str.contains(AMOUNT)).index_of(True)) is not None:
            problem = "could hold a decimal mark or a thousands mark; name the decimal mark with --decimal"
            raise self.table.bad_cell(row, self.name, f"{quoted(texts[row])} {problem}")
