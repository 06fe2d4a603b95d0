"""Numbers, and the scaling that every feature with ordered values shares."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.features.amounts import DecimalMarkError, parse_amount
from nearvote.model.features.cells import ANY_OTHER, BOOLEANS, GAP_MARKERS, MISSING, DecimalMark
from nearvote.model.features.feature import ColumnValues, Feature, FitSettings, FittedFeature, TableColumn

_is_plain = re.compile(r"-?[0-9]+(?:\.[0-9]+)?").fullmatch
_MEDIAN_ROWS = 10_000
_NORMAL_QUARTILE_RANGE = 1.349


@dataclass(frozen=True, kw_only=True)
class ScaledFeature(Feature):
    """A feature whose value is one number, which is standardised. A gap becomes the median."""

    takes_numbers = True

    def is_gap(self, text: str) -> bool:
        folded = text.strip().lower()
        return folded in MISSING or folded in GAP_MARKERS or self.is_gap_marker(text)

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        values, missing = column.values, np.isnan(column.values)
        if missing.all():
            return FittedFeature(self, weight=0.0)
        # If no training row needs the median, that of some evenly spaced rows will do, and is quicker.
        fill = _median(values[~missing] if missing.any() else values[:: 1 + len(values) // _MEDIAN_ROWS])
        values[missing] = fill
        if is_constant(values) or not (std := float(values.std())):
            return FittedFeature(self, fill, float(values[0]), weight=0.0)
        if settings.scale == "robust":
            return FittedFeature(self, fill, *_median_and_spread(values[~missing]))
        if settings.scale == "standard":
            return FittedFeature(self, fill, float(values.mean()), std)
        return FittedFeature(self, fill)

    def drift_edges(self, values: Floats, count: int) -> Floats:
        present = values[~np.isnan(values)]
        if not len(present):
            return np.full(count, np.inf)
        cuts, repeats = np.unique(
            np.quantile(present, np.linspace(0.1, 0.9, count), method="lower"), return_counts=True
        )
        # A value that fills several deciles gets a bin of its own, so that a move to either side of it shows.
        margin = np.abs(cuts) * 2.0**-22 + np.finfo(np.float64).tiny  # It spans a rounding to float32.
        edges = np.sort(np.concatenate([cuts + margin, (cuts - margin)[repeats > 1]]))
        return np.pad(edges, (0, count - len(edges)), constant_values=np.inf)


@dataclass(frozen=True, kw_only=True)
class NumberFeature(ScaledFeature):
    kind: Literal["number"] = "number"
    float32: bool = False
    """Whether training had it as float32. Then 0.1 from a CSV file is the same value as 0.1 from that frame."""

    expected = "a finite number"
    is_sent_as_text = False

    @property
    def is_float32(self) -> bool:
        return self.float32

    def read(self, cell: str | float, decimal: DecimalMark) -> float:
        text = str(cell)
        if decimal == "." and not self.gap_markers and _is_plain(text):  # The usual case, five times as fast.
            return float(text)
        if self.is_gap(text):
            return math.nan
        if (boolean := BOOLEANS.get(text.strip().lower())) is not None:
            return boolean
        try:
            value = parse_amount(text, decimal, self.unit)
        except ValueError as error:
            if ANY_OTHER in self.gap_markers and not isinstance(error, DecimalMarkError):
                return math.nan
            raise
        return math.nan if value in self.gap_numbers else value

    def read_column(self, column: TableColumn) -> ColumnValues:
        read = column.numbers(self.read)
        if self.gap_numbers:
            return read._replace(values=np.where(np.isin(read.values, self.gap_numbers), np.nan, read.values))
        return read

    def as_found_in(self, column: TableColumn, read: ColumnValues) -> Self:
        return replace(super().as_found_in(column, read), float32=column.is_float32)


def _median(values: Floats) -> float:
    """As `numpy.median`, whose checks take most of the time on a small table."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _median_and_spread(values: Floats) -> tuple[float, float]:
    """A spread that wild values do not move, and that for a normal distribution is its standard deviation.

    Where the middle half is one value, such as 0 for most amounts, it is the typical distance of the others from that.
    """
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    if not is_constant(np.array([low, high])):
        return median, (high - low) / _NORMAL_QUARTILE_RANGE
    distances = np.abs(values - median)
    others = distances[distances > high - low]
    return median, float(np.median(others) if len(others) else distances.max())


def is_constant(column: Floats) -> bool:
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
