"""Dates, whose value is their time in Unix seconds."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from nearvote.model.features.cells import DecimalMark
from nearvote.model.features.feature import ColumnValues, TableColumn
from nearvote.model.features.moments import parse_date
from nearvote.model.features.number import ScaledFeature
from nearvote_client.errors import quoted


@dataclass(frozen=True, kw_only=True)
class DateFeature(ScaledFeature):
    kind: Literal["date"] = "date"

    expected = "a date"

    def read(self, cell: str | float, decimal: DecimalMark) -> float:
        text = str(cell)
        try:
            return math.nan if self.is_gap(text) else parse_date(text, self.date_format)
        except (ValueError, OverflowError):
            raise ValueError(f"expected a date, got {quoted(text)}") from None

    def read_column(self, column: TableColumn) -> ColumnValues:
        return column.dates(self.date_format, self.is_gap)[0]

    def as_found_in(self, column: TableColumn) -> Self:
        read, date_format = column.dates(None, self.is_gap)
        return replace(self, optional=self.optional or bool(np.isnan(read.values).any()), date_format=date_format)
