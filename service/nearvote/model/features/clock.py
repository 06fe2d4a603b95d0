"""Times of day and durations, whose value is a number of seconds."""

import math
from dataclasses import dataclass
from typing import Literal

from nearvote.model.features.cells import DecimalMark
from nearvote.model.features.feature import ColumnValues, TableColumn
from nearvote.model.features.moments import parse_seconds
from nearvote.model.features.number import ScaledFeature
from nearvote_client.errors import quoted


@dataclass(frozen=True, kw_only=True)
class ClockFeature(ScaledFeature):
    """Both kinds read the same spellings, since a file of text cannot say which of the two `00:03:00` is."""

    def read(self, cell: str | float, decimal: DecimalMark = ".") -> float:
        text = str(cell)
        try:
            return math.nan if self.is_gap(text) else parse_seconds(text, self.date_format)
        except ValueError:
            raise ValueError(f"expected {self.expected}, got {quoted(text)}") from None

    def read_column(self, column: TableColumn) -> ColumnValues:
        return column.seconds(self.read)


@dataclass(frozen=True, kw_only=True)
class TimeOfDayFeature(ClockFeature):
    kind: Literal["time of day"] = "time of day"

    expected = "a time of day"


@dataclass(frozen=True, kw_only=True)
class DurationFeature(ClockFeature):
    kind: Literal["duration"] = "duration"

    expected = "a duration"
