"""Vectors, such as embeddings. Their dimensions share one scale, so their geometry stays as it came."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from nearvote.model.arrays import Float32s, Floats
from nearvote.model.features.cells import DecimalMark, is_missing
from nearvote.model.features.feature import ColumnValues, Encoding, Feature, FitSettings, FittedFeature, TableColumn
from nearvote.model.features.vector_texts import expanded, numbers_in
from nearvote.model.principal_axes import principal_axes
from nearvote_client.errors import quoted
from nearvote_client.vectors import COMPACT, compact_rows

_LARGEST = 1e12
"""Of any entry, before or after scaling. The squares of 50,000 of these still add up within float32."""
_SAMPLE_ROWS = 2000
_DRIFT_AXES = 3
_TAIL = 0.05


@dataclass(frozen=True, kw_only=True)
class VectorFeature(Feature):
    kind: Literal["vector"] = "vector"
    center: str = ""
    """The mean vector, which fills a gap. It and the axes are compact texts."""
    axes: tuple[str, ...] = ()
    """The first principal axes."""
    usual_distances: tuple[float, float] = (0.0, 0.0)
    """Nine in ten training vectors lie between these distances from the center."""

    encoding = Encoding.OWN
    expected = "a list of numbers"
    is_sent_as_text = False
    usual_metric = "cosine"

    @property
    def width(self) -> int:
        return self.length

    def read(self, cell: str | float, decimal: DecimalMark) -> float | str:
        text = str(cell).strip()
        if not text.startswith(COMPACT) and (is_missing(text) or self.is_gap_marker(text)):
            return math.nan
        try:
            numbers = numbers_in(text)
        except ValueError:
            raise ValueError(f"expected a list of {self.length:,} numbers, got {quoted(text)}") from None
        if len(numbers) != self.length:
            raise ValueError(f"expected a list of {self.length:,} numbers, got one of {len(numbers):,}")
        if not np.abs(numbers).max() <= _LARGEST:
            place = int(np.argmin(np.abs(numbers) <= _LARGEST))
            raise ValueError(f"expected finite numbers within ±{_LARGEST:g}, got {numbers[place]:g} at index {place}")
        return text if text.startswith(COMPACT) else compact_rows([numbers])[0]

    def read_column(self, column: TableColumn) -> ColumnValues:
        """Its texts are compact, so that equal vectors are equal cells however they were written."""
        written = column.texts() if self.gap_markers else column.vectors()  # A marker matches a cell as written.
        places, codes, refused = dict[str, int](), list[float](), {}
        for code, text in enumerate(written.texts):
            try:
                value = self.read(text, ".")
            except ValueError as error:
                value, refused[code] = math.nan, str(error)
            codes.append(places.setdefault(value, len(places)) if isinstance(value, str) else value)
        bad_rows = np.flatnonzero(np.isin(written.values, list(refused))).tolist()
        problems = {row: refused[int(written.values[row])] for row in bad_rows}
        return ColumnValues(written.recoded(codes, math.nan), list(places), problems)

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        """One factor gives all dimensions together the spread of one standardised number."""
        present = column.values[~np.isnan(column.values)]
        if not len(present):
            return FittedFeature(replace(self, center=compact_rows(np.zeros((1, self.length)))[0]), weight=0.0)
        codes = present[:: -(-len(present) // _SAMPLE_ROWS)]
        sample = self._matrix(ColumnValues(codes, column.texts)).astype(np.float64)
        center = sample.mean(axis=0)
        near, far = np.quantile(np.linalg.norm(sample - center, axis=1), [_TAIL, 1 - _TAIL]).tolist()
        axes = principal_axes(sample - center, _DRIFT_AXES).T
        feature = replace(
            self, center=compact_rows([center])[0], axes=tuple(compact_rows(axes)), usual_distances=(near, far)
        )
        deviations = sample.std(axis=0)
        spread = float(deviations.sum() if settings.metric == "manhattan" else np.linalg.norm(deviations))
        return FittedFeature(feature, weight=1 / spread if spread and settings.scale != "none" else 1.0)

    def encode(self, column: ColumnValues, weight: float, idf: Floats, points: Float32s) -> Floats:
        """It is not centered, since cosine measures from the origin."""
        from nearvote.model.features.scaling import bin_and_scale  # numba, which reading a table does without

        vectors, bins = self._matrix(column), np.empty(len(column.values))
        bin_and_scale(vectors, self._center, self._axes, *self.usual_distances, weight, _LARGEST, bins)
        points[:], bins[np.isnan(column.values)] = vectors, np.nan
        return bins

    def drift_edges(self, values: Floats, count: int) -> Floats:
        return np.arange(count, dtype=np.float64) + 0.5

    @cached_property
    def _center(self) -> Float32s:
        return expanded(self.center)

    @cached_property
    def _axes(self) -> Floats:
        return np.array(list(map(expanded, self.axes)), np.float64).reshape(-1, self.length)

    def _matrix(self, column: ColumnValues) -> Float32s:
        return np.array(
            [self._center if math.isnan(code) else expanded(column.texts[int(code)]) for code in column.values.tolist()]
        )
