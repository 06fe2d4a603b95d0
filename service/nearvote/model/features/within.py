"""The `--within` column, such as a tenant or a region. It says who may be a neighbour, and adds no distance."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from nearvote.model.arrays import Digests, Floats
from nearvote.model.features.cells import DecimalMark, spell_number
from nearvote.model.features.feature import ColumnValues, Encoding, Feature, FitSettings, FittedFeature, TableColumn
from nearvote.model.features.levels import identifier_keys


@dataclass(frozen=True, kw_only=True)
class WithinFeature(Feature):
    """A group is known by a digest, so no name is stored. Names match as strictly as identifiers do."""

    kind: Literal["within"] = "within"
    ignores_case: bool = False

    encoding = Encoding.GROUP
    expected = "the name of a group"

    @property
    def width(self) -> int:
        return 0

    def read(self, cell: str | float, decimal: DecimalMark) -> float | str:
        text = cell if isinstance(cell, str) else spell_number(cell)
        return math.nan if self.is_gap(text) else text

    def read_column(self, column: TableColumn) -> ColumnValues:
        """A gap is a bad cell, since nothing could stand in for it."""
        read = column.texts()
        gaps = np.flatnonzero(read.recoded(np.array(list(map(self.is_gap, read.texts)), np.bool_), True)).tolist()
        return read._replace(problems=dict.fromkeys(gaps, f"expected {self.expected}, got a gap"))

    def as_found_in(self, column: TableColumn, read: ColumnValues) -> Self:
        return self

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        return FittedFeature(self)

    def groups(self, column: ColumnValues) -> Digests:
        names, places = column.distinct_texts()
        return identifier_keys(map(str.casefold, names) if self.ignores_case else names)[places]

    def identities(self, column: ColumnValues) -> Floats:
        return np.unique(self.groups(column), return_inverse=True)[1].astype(np.float64)

    def drift_edges(self, values: Floats, count: int) -> Floats:
        """The encoder spreads the groups over the bins by their digests."""
        return np.arange(count, dtype=np.float64) + 0.5
