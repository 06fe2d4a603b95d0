"""Raw rows to points: the one transform that cross-validation, in-process prediction and the server share."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numba
import numpy as np

from nearvote.model.arrays import Bools, Float32s, Floats, Ints
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.features.schema import UNSEEN, Cells, Schema, cell_error, words_of
from nearvote.model.search.distance import Metric
from nearvote_client.errors import InvalidInputError
from nearvote_client.rows import Rows

LARGEST = 1e15
"""The largest scaled value. Squares of these still add up within float32."""

_NUMBER, _CATEGORY, _TEXT = range(3)
_KINDS = {"number": _NUMBER, "date": _NUMBER, "category": _CATEGORY, "text": _TEXT}


class Encoded(NamedTuple):
    points: Float32s
    cells: Floats
    """Rows x features, as `Cells.values`."""
    unseen: dict[int, list[str]]


@dataclass(frozen=True, eq=False)
class Encoder:
    """The arrays have an entry per feature, except `idf`."""

    schema: Schema
    metric: Metric
    fill: Floats
    """What replaces a missing cell."""
    mean: Floats
    std: Floats
    weight: Floats
    """Multiplies the feature's columns. 0 for a constant feature."""
    idf: Floats
    """Per encoded column, how telling a word is. Empty means that texts become raw counts."""

    @cached_property
    def starts(self) -> Ints:
        """Where each feature's columns begin, and where the last one's end."""
        return np.cumsum([0, *(feature.width for feature in self.schema.features)])

    @cached_property
    def width(self) -> int:
        """Cosine adds a column that is 1 for a zero vector, which so lies at distance 1 from every other."""
        return int(self.starts[-1]) + (self.metric == "cosine")

    @cached_property
    def _plan(self) -> tuple[Ints, Bools, Ints, Floats, Floats, Floats, Floats]:
        kinds = np.array([_KINDS[feature.kind] for feature in self.schema.features])
        optional = np.array([feature.optional for feature in self.schema.features])
        return kinds, optional, self.starts, self.fill, self.mean, self.std, self.weight

    @cached_property
    def _text_features(self) -> list[int]:
        return [place for place, feature in enumerate(self.schema.features) if feature.kind == "text"]

    def encode(self, rows: Rows, first_row: int = 0, *, strict: bool = True) -> Encoded:
        """Errors count rows from `first_row`.

        Held-out rows of the training table are not `strict`: any cell may be missing, and outliers are clipped.
        """
        cells = self.schema.read(rows, first_row)
        points = np.zeros((len(cells.values), self.width), np.float32)
        bad, any_unseen = _encode(cells.values, *self._plan, strict, points)
        if bad >= 0:
            raise self._refusal(cells, bad, first_row)
        for place in self._text_features:
            self._count_words(cells, place, points[:, self.starts[place] : self.starts[place + 1]])
        if self.metric == "cosine":
            _normalize(points)
        unseen: dict[int, list[str]] = {}
        if any_unseen:
            for row, place in np.argwhere((cells.values == UNSEEN) & (self._plan[0] == _CATEGORY)).tolist():
                unseen.setdefault(row, []).append(self.schema.names[place])
        return Encoded(points, cells.values, unseen)

    def _count_words(self, cells: Cells, place: int, columns: Float32s) -> None:
        """Unit-length TF-IDF, so that two unrelated texts differ as much as two levels of a category."""
        codes = self.schema.features[place].codes
        idf = self.idf[self.starts[place] :]
        for row, text in enumerate(cells.values[:, place].tolist()):
            words = () if math.isnan(text) else words_of(cells.texts[int(text)])
            counts = Counter(int(codes[word]) for word in words if word in codes)
            amounts: list[float] = list(counts.values())
            if len(self.idf):
                counts = counts or Counter([columns.shape[1] - 1])
                amounts = [(1 + math.log(count)) * idf[column] for column, count in counts.items()]
                scale = self.weight[place] / math.hypot(*amounts)
                amounts = [amount * scale for amount in amounts]
            columns[row, list(counts)] = amounts

    def _refusal(self, cells: Cells, cell: int, first_row: int) -> InvalidInputError:
        row, place = divmod(cell, cells.values.shape[1])
        feature, value = self.schema.features[place], cells.values[row, place]
        expected = "a finite number" if feature.kind == "number" else f"a {feature.kind}"
        if math.isnan(value):
            problem = (
                f"expected {expected}, got nan; a missing value is accepted only if training had some, or --optional"
            )
        elif math.isinf(value):
            problem = f"expected {expected}, got {value}"
        else:
            problem = f"{value:g} is too large; it is beyond {LARGEST:g} after scaling"
        return cell_error(first_row + row, feature, problem)


@kernel(
    *(reads("float64", 2), reads("int64"), reads("boolean"), reads("int64"), *[reads("float64")] * 4),
    *(numba.boolean, writes("float32", 2)),
)
def _encode(
    cells: Floats,
    kinds: Ints,
    optional: Bools,
    starts: Ints,
    fill: Floats,
    mean: Floats,
    std: Floats,
    weight: Floats,
    strict: bool,
    points: Float32s,
) -> tuple[int, bool]:
    """Returns the flat index of the first refused cell or -1, and whether any level was unseen."""
    any_unseen = False
    for row in range(len(cells)):
        for place in range(len(kinds)):
            value = cells[row, place]
            if np.isnan(value):
                if strict and not optional[place]:
                    return row * len(kinds) + place, False
                value = fill[place]
            if kinds[place] == _NUMBER:
                scaled = (value - mean[place]) / std[place] * weight[place] if weight[place] else 0.0
                if np.isinf(value) or (strict and abs(scaled) > LARGEST):
                    return row * len(kinds) + place, False
                points[row, starts[place]] = min(max(scaled, -LARGEST), LARGEST) + 0.0  # no negative zero
            elif kinds[place] == _CATEGORY:
                if value == UNSEEN:  # no column is set, so it is equally far from every level
                    any_unseen = True
                else:
                    points[row, starts[place] + int(value)] = weight[place]
    return -1, any_unseen


@kernel(writes("float32", 2))
def _normalize(points: Float32s) -> None:
    for point in points:
        squares = 0.0
        for value in point:
            squares += np.float64(value) ** 2
        if squares == 0:
            point[-1] = squares = 1.0
        length = np.sqrt(squares)
        for column in range(len(point)):
            point[column] = point[column] / length
