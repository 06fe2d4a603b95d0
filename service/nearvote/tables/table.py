"""A table whose cells stay as written until a feature reads a column."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from nearvote.model.arrays import Floats, Ints
from nearvote.model.features.cells import ANY_OTHER, DecimalMark
from nearvote.model.features.feature import ColumnValues, Feature
from nearvote.model.features.kinds import FEATURE_KINDS
from nearvote.tables.column import Column
from nearvote.tables.dates import DateOrder, proven_order
from nearvote.tables.kinds import Description, describe, missing_option
from nearvote.tables.parts import Part
from nearvote.tables.values import ColumnReader
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.labels import LabelType
from nearvote_client.names import Names


@dataclass
class Conventions:
    """How a file writes its cells. Its batches share one, so that what one proves holds for the next."""

    decimal: DecimalMark | None
    """Given or proven."""
    date_order: DateOrder | None
    """Given."""
    missing: Sequence[str] = ()
    """Given, each as MARKER or COLUMN=MARKER."""
    usual_decimal: DecimalMark | None = None
    """To fall back on."""
    proven_order: DateOrder | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """Methods take a name from `columns`, and count rows from the start of this table or batch."""

    name: str
    _part: Part = field(repr=False)
    conventions: Conventions = field(repr=False)
    sha256: str = ""
    first_row: int = 0
    notes: Sequence[str] = ()
    """What the reader decided about the file as a whole."""
    _descriptions: dict[str, Description] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self._part.frame.height

    @cached_property
    def columns(self) -> list[str]:
        return self._part.frame.columns

    @property
    def has_header(self) -> bool:
        return self._part.has_header

    @property
    def separator(self) -> str | None:
        return self._part.separator

    def take(self, rows: Ints, columns: Sequence[str] | None = None) -> "Table":
        """Some rows, and perhaps only some columns. What the whole table has proven about its cells still holds."""
        part, conventions = self._part, replace(self.conventions, usual_decimal=self.settled_decimal)
        frame = part.frame if columns is None else pl.DataFrame([part.frame.get_column(name) for name in columns])
        taken = replace(part, frame=frame[rows], lines=None if part.lines is None else part.lines[rows])
        return Table(self.name, taken, conventions, self.sha256, self.first_row + int(rows[0]), self.notes)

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
            hint += ", ..." if len(self.columns) > 12 else ""
        if not self.has_header:
            hint = f"it has no header, so its columns are c1 to {self.columns[-1]} (pass --header if it has one)"
        raise InvalidInputError(f'{self.name} has no column "{name}"; {hint}')

    def label_type(self, column: str) -> LabelType | None:
        """The type of the cells, if the source declares one. In a file of text they have none."""
        if not self._part.is_typed:
            return None
        dtype = self._part.frame.schema[column]
        if dtype.is_numeric():
            return "int" if dtype.is_integer() else "float"
        return "bool" if dtype == pl.Boolean else "str"

    def declared_gaps(self, column: str) -> tuple[str, ...]:
        """The markers that `--missing` gives for this column."""
        markers = []
        for entry in self.conventions.missing:
            name, equals, marker = entry.rpartition("=")
            scope = self.find(name) if equals else None
            if scope in (None, column):
                markers.append((marker if scope else entry).strip())
        return tuple(markers)

    def describe(self, column: str) -> Description:
        if column not in self._descriptions:
            self._descriptions[column] = describe(column, self._columns[column], self.declared_gaps(column))
        return self._descriptions[column]

    def kind(self, column: str) -> str:
        """What most of the cells are. The few that are not make `read` raise."""
        return self.describe(column).kind

    def feature(self, column: str, kind: str) -> Feature:
        """A feature of that kind which reads cells as this column writes them."""
        found, declared = self.describe(column), self.declared_gaps(column)
        if kind in ("category", "text", "embedding"):
            return FEATURE_KINDS[kind](kind=kind, name=column, gap_markers=declared)
        markers = (*declared, *found.gap_markers)
        return FEATURE_KINDS[kind](
            kind=kind,
            name=column,
            unit=found.unit,
            gap_markers=markers,
            date_format=found.date_format,
            length=found.length,
        )

    def column(self, name: str) -> ColumnReader:
        return ColumnReader(self, name, self._readable(name))

    def read(self, column: str, feature: Feature, remedy: str = "") -> ColumnValues:
        """Refuses the first cell that the feature cannot read. `remedy` is what else this command lets the user do."""
        if self._columns[column].holds_lists and not feature.length:
            raise InvalidInputError(
                f"{self.name}, column {quoted(column)}: expected {feature.expected} in each cell, got lists; "
                "only lists of one length can be a feature, and --ignore leaves out a column"
            )
        values = feature.read_column(self.column(column))
        if values.problems:
            row, spellings = min(values.problems), self.texts(column).gather(list(values.problems)).unique().sort()
            ways = ["mend the cell" if len(values.problems) == 1 else f"mend all {len(values.problems):,} such cells"]
            if len(spellings) <= 3 and feature.takes_numbers:
                options = " ".join(missing_option(column, text) for text in spellings)
                ways.append(f"pass {options} if that marks a gap")
            elif feature.kind == self.kind(column) == "number":
                ways.append(f"pass {missing_option(column, ANY_OTHER)} to take them all for gaps")
            raise self.bad_cell(row, column, f"{values.problems[row]}; {', or '.join(filter(None, [*ways, remedy]))}")
        return values

    def numbers(self, column: str, remedy: str = "") -> Floats:
        """The cells as floats, which are seconds for dates and times. NaN is missing. The array may be read-only."""
        kind = self.kind(column)
        return self.read(
            column, self.feature(column, "number" if kind in ("category", "empty") else kind), remedy
        ).values

    def texts(self, column: str) -> pl.Series:
        """The cells as written, without outer spaces; null where blank."""
        return self._readable(column).texts.alias(column)

    def bad_cell(self, row: int, column: str, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self.where(int(row))}, column {quoted(column)}: {problem}")

    @property
    def decimal(self) -> DecimalMark:
        return self.settled_decimal or "."

    @cached_property
    def settled_decimal(self) -> DecimalMark | None:
        conventions = self.conventions
        if conventions.decimal is None:
            numeric = (cells for name, cells in self._columns.items() if cells.is_text and self.kind(name) == "number")
            votes = Counter(cells.proven_mark() for cells in numeric)
            if votes["."] or votes[","]:
                conventions.decimal = "," if votes[","] > votes["."] else "."
        return conventions.decimal or conventions.usual_decimal

    def date_order(self, column: str) -> DateOrder | None:
        """By the option, else by this column, else by the rest of the file."""
        conventions = self.conventions
        order = conventions.date_order or proven_order(self._columns[column].texts) or conventions.proven_order
        if order is None:
            others = (
                cells.texts for name, cells in self._columns.items() if cells.is_text and self.kind(name) == "date"
            )
            order = next(filter(None, map(proven_order, others)), None)
        conventions.proven_order = conventions.proven_order or order
        return order

    @cached_property
    def _columns(self) -> dict[str, Column]:
        # Making a Column casts its cells, and polars releases the GIL meanwhile.
        declared = [name in self._part.categorical for name in self.columns]
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return dict(zip(self.columns, pool.map(Column, self._part.frame, declared), strict=True))

    @cached_property
    def _names(self) -> Names:
        return Names(self.columns)

    def _readable(self, column: str) -> Column:
        cells = self._columns[column]
        if not cells.is_readable:
            raise InvalidInputError(
                f"{self.name}, column {quoted(column)}: expected a number, date, text or vector in each cell, got "
                f"{cells.cells.dtype!s:.60}; convert the column, or train without it by --ignore"
            )
        return cells
