"""A table whose cells stay as written until a column is asked for as numbers, dates or texts."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearvote.model.features.cells import DecimalMark, is_number
from nearvote.model.features.feature import ColumnValues
from nearvote.model.features.names import Names
from nearvote.tables.column import Column, Kind
from nearvote.tables.dates import DATE, DateOrder, formats_of, order_of, proven_order, seconds
from nearvote.tables.parts import Part
from nearvote_client.errors import InvalidInputError
from nearvote_client.labels import LabelType

_OTHER_ROLES = "mend the cell, or pass the column to --categorical or --ignore"


@dataclass
class Conventions:
    """How a file writes numbers and dates. Its batches share one, so that what one proves holds for the next."""

    decimal: DecimalMark | None
    """Given or proven."""
    date_order: DateOrder | None
    """Given."""
    usual_decimal: DecimalMark | None = None
    """To fall back on."""
    proven_order: DateOrder | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """Methods take a name from `columns`, and count rows from the start of this table or batch."""

    name: str
    _part: Part = field(repr=False)
    _conventions: Conventions = field(repr=False)
    sha256: str = ""
    first_row: int = 0

    def __len__(self) -> int:
        return self._part.frame.height

    @cached_property
    def columns(self) -> list[str]:
        return self._part.frame.columns

    @property
    def has_header(self) -> bool:
        return self._part.has_header

    @property
    def decimal(self) -> DecimalMark:
        return self._settled_decimal or "."

    def where(self, row: int) -> str:
        """The place of `row` in the source, counted from 1."""
        if self._part.lines is None:
            return f"{self.name}, row {self.first_row + row + 1}"
        return f"{self.name}, line {self._part.lines[row]}"

    def find(self, name: str) -> str | None:
        """The column called `name`, or else the only one that differs from it just in case or outer spaces."""
        return self._names.find(name)

    def require(self, name: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        if nearest := self._names.similar_to(name):
            hint = "did you mean " + " or ".join(f'"{column}"' for column in nearest) + "?"
        else:
            hint = "it has " + ", ".join(f'"{column}"' for column in self.columns[:12])
            hint += ", ..." * (len(self.columns) > 12)
        if not self.has_header:
            hint = f"it has no header, so its columns are c1 to {self.columns[-1]} (pass --header if it has one)"
        raise InvalidInputError(f'{self.name} has no column "{name}"; {hint}')

    def column(self, name: str) -> "ColumnOf":
        return ColumnOf(self, name)

    def label_type(self, column: str) -> LabelType | None:
        """The type of the cells, if the source declares one. In a file of text they have none."""
        if not self._part.is_typed:
            return None
        dtype = self._part.frame.schema[column]
        return (
            "bool" if dtype == pl.Boolean else "int" if dtype.is_integer() else "float" if dtype.is_numeric() else "str"
        )

    def kind(self, column: str) -> Kind:
        """What most of the cells are. The few that are not make `numbers` or `dates` raise."""
        return self._columns[column].kind

    def texts(self, column: str) -> pl.Series:
        """The cells as written, without outer spaces; null where blank."""
        cells = Column(self._part.as_written(column)) if column in self._part.spellings else self._single_values(column)
        return cells.texts.alias(column)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """The cells as floats; NaN where missing. The array may be read-only."""
        cells = self._single_values(column)
        if cells.cells.dtype.is_numeric():
            return cells.numbers(".").to_numpy()
        mark = self.decimal
        if not (cells.is_plain and mark == ".") and (row := _first(~cells.fits(mark))) is not None:
            if is_number(cells.texts[row], "," if mark == "." else "."):
                problem = f'expected a number with the decimal mark "{mark}"'
                raise self._refusal(row, column, problem, f"check --decimal, {_OTHER_ROLES}")
            raise self._refusal(row, column, "expected a number", _OTHER_ROLES)
        if self._settled_decimal is None:
            self._refuse_doubtful_numbers(column)
        return cells.numbers(mark).to_numpy()

    def dates(self, column: str, date_format: str | None = None) -> tuple[NDArray[np.float64], str | None]:
        """The cells as Unix seconds, NaN where missing, and their strptime format unless they are ISO or native.

        `date_format` settles the order of day and month only where the options and the file leave it open.
        """
        cells = self._single_values(column)
        if cells.cells.dtype in (pl.Date, pl.Datetime):
            return cells.cells.dt.epoch("us").to_numpy() / 1e6, None
        texts = cells.present
        distinct = texts.drop_nulls().unique(maintain_order=True)
        shaped = distinct.filter(distinct.str.contains(DATE))
        example = next((text for text in shaped if seconds(text, None) is None), None)
        candidates: list[str | None] = [*self._date_formats(column, example, date_format)] if example else []
        unread = []
        # "May" fits both short and full month names, so one example can leave two formats to try.
        for candidate in candidates or [None]:
            values = pl.Series([seconds(text, candidate) for text in distinct], dtype=pl.Float64)
            if (index := _first(values.is_null())) is None:
                by_row = texts.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
                return by_row.to_numpy(), candidate
            unread.append(index)
        row = texts.index_of(distinct[max(unread)]) or 0
        problem = f'expected a date like "{example}"' if candidates else "expected a date"
        raise self._refusal(row, column, problem, f"check --date-order, {_OTHER_ROLES}")

    @cached_property
    def _columns(self) -> dict[str, Column]:
        # Making a Column casts its cells, and polars releases the GIL meanwhile.
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return dict(zip(self.columns, pool.map(Column, self._part.frame), strict=True))

    @cached_property
    def _names(self) -> Names:
        return Names(self.columns)

    @cached_property
    def _settled_decimal(self) -> DecimalMark | None:
        conventions = self._conventions
        if conventions.decimal is None:
            votes = Counter(
                "." if name in self._part.spellings else cells.proven_mark for name, cells in self._columns.items()
            )
            if votes["."] or votes[","]:
                conventions.decimal = "," if votes[","] > votes["."] else "."
        return conventions.decimal or conventions.usual_decimal

    def _refuse_doubtful_numbers(self, column: str) -> None:
        cells = self._columns[column]
        # 1.234 is in doubt only between semicolons, the separator of places that write a decimal comma.
        marks = "[.,]" if self._part.separator == ";" else ","
        if marks == "," and cells.is_plain:
            return
        if (row := _first(cells.present.str.contains(marks))) is not None:
            raise InvalidInputError(
                f'{self.where(row)}, column "{column}": "{cells.texts[row]}" could hold a decimal mark or a '
                "thousands mark; say which is the decimal mark with --decimal . or --decimal ,"
            )

    def _date_formats(self, column: str, example: str, stored: str | None) -> list[str]:
        conventions = self._conventions
        texts = self._columns[column].present
        order = conventions.date_order or proven_order(texts) or conventions.proven_order
        if order is None:
            others = (other.present for other in self._columns.values() if other.is_text and other.kind == "date")
            order = next(filter(None, map(proven_order, others)), None)
        conventions.proven_order = conventions.proven_order or order
        dots_follow_order = conventions.date_order is not None or (stored or "").startswith("%m.")
        candidates = formats_of(example, order or order_of(stored), dots_follow_order=dots_follow_order)
        if {"dmy", "mdy"} <= set(map(order_of, candidates)):
            raise InvalidInputError(
                f'{self.where(texts.index_of(example) or 0)}, column "{column}": "{example}" could be day first or '
                "month first; say which with --date-order dmy or --date-order mdy"
            )
        return candidates

    def _single_values(self, column: str) -> Column:
        dtype = self._columns[column].cells.dtype
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            raise InvalidInputError(
                f'{self.name}, column "{column}": expected one number, date or text in each cell, got '
                f"{dtype.base_type()}; split the column, or pass it to --ignore"
            )
        return self._columns[column]

    def _refusal(self, row: int, column: str, problem: str, remedy: str) -> InvalidInputError:
        text = " ".join(self._columns[column].texts[row].split())
        shown = text if len(text) <= 40 else text[:37] + "..."
        return InvalidInputError(f'{self.where(row)}, column "{column}": {problem}, got "{shown}"; {remedy}')


@dataclass(frozen=True)
class ColumnOf:
    """One column of a table, as a feature reads it."""

    table: Table
    name: str

    def numbers(self) -> NDArray[np.float64]:
        return self.table.numbers(self.name)

    def dates(self, date_format: str | None) -> tuple[NDArray[np.float64], str | None]:
        return self.table.dates(self.name, date_format)

    def texts(self) -> ColumnValues:
        """Each cell's place among the sorted distinct texts."""
        texts = self.table.texts(self.name)
        levels = texts.drop_nulls().unique().sort()
        return ColumnValues(texts.cast(pl.Enum(levels)).to_physical().cast(pl.Float64).to_numpy(), levels.to_list())


def _first(flags: pl.Series) -> int | None:
    return next(iter(flags.arg_true().head(1)), None)
