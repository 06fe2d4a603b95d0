"""Numbers, and the scaling that every feature with ordered values shares."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.features.cells import BOOLEANS, DecimalMark, is_missing, parse_number
from nearvote.model.features.feature import ColumnValues, Feature, FitSettings, FittedFeature, TableColumn
from nearvote_client.errors import quoted


@dataclass(frozen=True, kw_only=True)
class ScaledFeature(Feature):
    """A feature whose value is one number, which is standardised. A gap becomes the median."""

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        values, missing = column.values, np.isnan(column.values)
        if missing.all():
            return FittedFeature(self, weight=0.0)
        # A required feature is filled only in a separate test table. The mean will do for that, and needs no sorting.
        fill = float(np.median(values[~missing]) if self.optional or missing.any() else values.mean())
        values[missing] = fill
        if _is_constant(values) or not (std := float(values.std())):
            return FittedFeature(self, fill, float(values[0]), weight=0.0)
        return (
            FittedFeature(self, fill, float(values.mean()), std) if settings.standardize else FittedFeature(self, fill)
        )

    def drift_edges(self, values: Floats, count: int) -> Floats:
        present = values[~np.isnan(values)]
        return np.quantile(present, np.linspace(0.1, 0.9, count)) if len(present) else np.full(count, np.inf)


@dataclass(frozen=True, kw_only=True)
class NumberFeature(ScaledFeature):
    kind: Literal["number"] = "number"

    expected = "a finite number"
    is_sent_as_text = False

    def read(self, cell: str | float, decimal: DecimalMark) -> float:
        text = str(cell)
        if is_missing(text):
            return math.nan
        try:
            return BOOLEANS[text] if text in BOOLEANS else parse_number(text, decimal)
        except ValueError:
            raise ValueError(f"expected a number, got {quoted(text)}") from None

    def read_column(self, column: TableColumn) -> ColumnValues:
        return ColumnValues(column.numbers())


def _is_constant(column: Floats) -> bool:
    """Whether the values are one number, give or take its rounding to float64 or to float32.

    The spread alone cannot tell: 0.3 and float32(0.3) lie further apart, for their size, than consecutive Unix
    seconds. But those are whole numbers, or take many values.
    """
    low, high = float(column.min()), float(column.max())
    size = max(-low, high)
    if high - low > size * 2.0**-23:
        return False
    if low != high and low.is_integer() and high.is_integer() and size < 2.0**53:
        return False
    noise = size * 2.0**-49
    return bool(((column - low <= noise) | (high - column <= noise)).all())
