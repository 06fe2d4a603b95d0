"""Dates. The value of one is its Unix time, and it counts through its place in the day, the week and the year.

Those places recur, so a later date is not novel, and a model does not expire.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple, Self

import numpy as np

from nearvote.model.arrays import Float32s, Floats, Ints
from nearvote.model.features.cells import DecimalMark
from nearvote.model.features.feature import ColumnValues, Encoding, FitSettings, FittedFeature, TableColumn
from nearvote.model.features.moments import parse_date
from nearvote.model.features.number import ScaledFeature
from nearvote_client.errors import quoted

CycleName = Literal["day", "week", "year"]

_DAY = 86_400
_BINS = 12


class Cycle(NamedTuple):
    step: float
    """In seconds."""
    steps: int
    least_span: float
    """Training must span this many seconds, or later dates would fall on places that it never saw."""

    def places(self, seconds: Floats) -> Ints:
        return (np.floor(seconds / self.step) % self.steps).astype(np.int64)


CYCLES: dict[CycleName, Cycle] = {
    "day": Cycle(60, 1440, _DAY),
    "week": Cycle(_DAY, 7, 13 * _DAY),
    "year": Cycle(365.2425 * _DAY / 366, 366, 330 * _DAY),
}


class Trend(NamedTuple):
    """How early or late a date is. One beyond training's range counts as the nearest within it."""

    low: float
    high: float
    mean: float
    std: float


@dataclass(frozen=True, kw_only=True)
class DateFeature(ScaledFeature):
    kind: Literal["date"] = "date"
    cycles: tuple[CycleName, ...] = ()
    """Each has two columns, which put its places on a circle."""
    trend: Trend | None = None
    """It has one column."""
    orders_rows: bool = False
    """Whether the table runs forward in it. Then all later rows lie beyond training, and a trend says nothing."""
    is_linear: bool = False
    """A model of format 1 scales a date like any number."""

    expected = "a date"
    is_moment = True

    @property
    def encoding(self) -> Encoding:  # type: ignore[override]
        return Encoding.SCALED if self.is_linear else Encoding.OWN

    @property
    def width(self) -> int:
        return max(1, 2 * len(self.cycles) + bool(self.trend))

    def read(self, cell: str | float, decimal: DecimalMark) -> float:
        text = str(cell)
        try:
            return math.nan if self.is_gap(text) else parse_date(text, self.date_format)
        except (ValueError, OverflowError):
            raise ValueError(f"expected a date, got {quoted(text)}") from None

    def read_column(self, column: TableColumn) -> ColumnValues:
        return column.dates(self.date_format, self.is_gap)[0]

    def as_found_in(self, column: TableColumn, read: ColumnValues) -> Self:
        return replace(super().as_found_in(column, read), date_format=column.dates(None, self.is_gap)[1])

    def as_time_axis(self) -> Self:
        return replace(self, orders_rows=True)

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        """Each part that tells of the target weighs as one feature. If none does, all together weigh as one."""
        rows = np.flatnonzero(~np.isnan(column.values))
        seconds = column.values[rows]
        if not len(seconds) or not np.ptp(seconds):
            return FittedFeature(self, weight=0.0)
        bins: dict[str, Ints] = {name: _bins_of(CYCLES[name], seconds) for name in _covered_cycles(seconds)}
        trend = Trend(float(seconds.min()), float(seconds.max()), float(seconds.mean()), float(seconds.std()))
        if not self.orders_rows:
            bins["trend"] = ((seconds - trend.low) / (trend.high - trend.low) * (_BINS - 1)).round().astype(np.int64)
        telling = [name for name in bins if settings.tells_of_target(rows, bins[name])]
        parts = telling or list(bins)
        feature = replace(
            self, cycles=tuple(name for name in CYCLES if name in parts), trend=trend if "trend" in parts else None
        )
        return FittedFeature(feature, weight=1.0 if telling else len(parts) and len(parts) ** -0.5)

    def encode(self, column: ColumnValues, weight: float, idf: Floats, points: Float32s) -> Floats:
        """A gap stays at zero, which is equally far from every place on a circle."""
        rows = np.flatnonzero(~np.isnan(column.values))
        seconds = column.values[rows]
        for place, name in enumerate(self.cycles):
            points[rows, 2 * place : 2 * place + 2] = weight * _circle(name)[CYCLES[name].places(seconds)]
        if trend := self.trend:
            points[rows, -1] = weight * (np.clip(seconds, trend.low, trend.high) - trend.mean) / trend.std
        return column.values

    def drift_edges(self, values: Floats, count: int) -> Floats:
        """That time passes is no drift."""
        return np.full(count, np.inf)


def _covered_cycles(seconds: Floats) -> list[CycleName]:
    covered = [
        name for name, cycle in CYCLES.items() if np.ptp(seconds) >= cycle.least_span and np.ptp(cycle.places(seconds))
    ]
    moments = seconds.astype(np.int64).astype("datetime64[s]")
    if (moments == moments.astype("datetime64[M]")).all():  # The weekday on which a month begins means nothing.
        return ["year"] if "year" in covered and (moments != moments.astype("datetime64[Y]")).any() else []
    return covered


def _bins_of(cycle: Cycle, seconds: Floats) -> Ints:
    return cycle.places(seconds) * min(cycle.steps, _BINS) // cycle.steps


@cache
def _circle(name: CycleName) -> Floats:
    """Places x 2. A table gives a row the same bits in any batch, which NumPy's vectorised sine does not promise."""
    angles = [2 * math.pi * place / CYCLES[name].steps for place in range(CYCLES[name].steps)]
    return np.array([(math.cos(angle), math.sin(angle)) for angle in angles]).round(9) + 0.0
