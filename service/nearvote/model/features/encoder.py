"""Raw rows to points: the one transform that cross-validation, in-process prediction and the server share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearvote.model.arrays import Bools, Digests, Floats, Ints, Keys
from nearvote.model.features.drift import BINS
from nearvote.model.features.feature import MOST_COLUMNS, UNSEEN, ColumnValues, Encoding, Feature, FitSettings, Metric
from nearvote.model.features.lexicon import Lexicon
from nearvote.model.features.scaling import LARGEST, scale_and_mark, to_unit_length
from nearvote.model.features.schema import Cells, Schema
from nearvote.model.points import NO_TERMS, Points, Terms
from nearvote.model.saved import Arrays
from nearvote.model.threads import map_blocks
from nearvote_client.errors import InvalidInputError, InvalidRowError, quoted
from nearvote_client.results import RowFeatures, joined_row_features
from nearvote_client.rows import Rows

_ROWS_AT_ONCE = 8192


class Encoded(NamedTuple):
    points: Points
    drift_values: Floats
    """Rows x features: the numbers whose distribution is watched."""
    unseen: RowFeatures
    """For each row that has any, the features whose level did not occur in training."""
    missing: RowFeatures
    """Likewise, the features that are not optional and whose gap was filled."""
    cells: Cells | None = None
    """What an explanation starts from. Joining drops them."""

    @classmethod
    def joined(cls, parts: Sequence["Encoded"]) -> "Encoded":
        lengths = [len(part.points) for part in parts]
        return cls(
            Points.joined([part.points for part in parts]),
            np.concatenate([part.drift_values for part in parts]),
            joined_row_features((part.unseen for part in parts), lengths),
            joined_row_features((part.missing for part in parts), lengths),
        )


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
    """Multiplies the feature's columns. It is 0 for a constant feature."""
    idf: Floats
    """For each encoded column, how telling its word is. Empty means that texts become raw counts."""
    saturates: bool = False
    """Whether a value beyond LARGEST is clipped, not refused. Under the robust scale, training may have had one."""
    lexicon: Lexicon | None = None
    """There is one if any feature has terms."""
    groups: Digests | None = None
    """Under `--within`, the groups that have rows, in ascending order. A row of any other is refused."""

    @classmethod
    def fit(cls, schema: Schema, rows: Rows, settings: FitSettings) -> Self:
        """Learn from training rows, whose columns are in the schema's order."""
        fitted = [
            feature.fit(ColumnValues(rows.values[:, place].copy(), rows.texts), settings)
            for place, feature in enumerate(schema.features)
        ]
        idf = np.concatenate([each.idf or np.ones(each.feature.width) for each in fitted])
        if len(idf) > MOST_COLUMNS:
            raise InvalidInputError(f"the features encode to {len(idf):,} columns, and the limit is {MOST_COLUMNS:,}")
        with_terms = [place for place, each in enumerate(fitted) if each.feature.encoding == Encoding.TERMS]
        texts = {place: ColumnValues(rows.values[:, place], rows.texts) for place in with_terms}
        return cls(
            replace(schema, features=tuple(each.feature for each in fitted)),
            settings.metric,
            fill=np.array([each.fill for each in fitted], np.float64),
            mean=np.array([each.mean for each in fitted], np.float64),
            std=np.array([each.std for each in fitted], np.float64),
            weight=np.array([each.weight for each in fitted], np.float64),
            idf=idf,
            saturates=settings.scale == "robust",
            lexicon=Lexicon.of(texts) if texts else None,
            groups=_distinct(schema.groups_of(rows)),
        )

    def to_arrays(self) -> Arrays:
        return {
            "scaler.fill": self.fill,
            "scaler.mean": self.mean,
            "scaler.std": self.std,
            "scaler.weight": self.weight,
            "scaler.idf": self.idf,
            "scaler.saturates": np.array([self.saturates]),
            **(self.lexicon.to_arrays() if self.lexicon else {}),
            **({} if self.groups is None else {"scaler.groups": self.groups}),
        }

    @classmethod
    def from_arrays(cls, schema: Schema, metric: Metric, arrays: Arrays) -> Self:
        if len(arrays["scaler.mean"]) != len(schema.features):
            raise ValueError("features")
        return cls(
            schema,
            metric,
            fill=arrays["scaler.fill"],
            mean=arrays["scaler.mean"],
            std=arrays["scaler.std"],
            weight=arrays["scaler.weight"],
            idf=arrays["scaler.idf"],
            saturates=bool(np.any(arrays.get("scaler.saturates", False))),
            lexicon=Lexicon.from_arrays(arrays),
            groups=arrays.get("scaler.groups"),
        )

    @cached_property
    def starts(self) -> Ints:
        """Where each feature's columns begin, and where the last one's end."""
        return np.cumsum([0, *(feature.width for feature in self.schema.features)])

    @cached_property
    def width(self) -> int:
        """Cosine adds a column that is 1 for a zero vector, which then lies at distance 1 from every other vector."""
        return int(self.starts[-1]) + (self.metric == "cosine")

    def encode(self, rows: Rows, first_row: int = 0, *, flag_missing: bool = False, clip: bool = False) -> Encoded:
        """Errors count rows from `first_row`.

        `flag_missing` fills any gap. `clip` is for held-out rows of the training table, whose outliers must be scored.
        """
        return self.encode_cells(self.schema.read(rows, first_row), first_row, flag_missing, clip)

    def encode_cells(self, cells: Cells, first_row: int, flag_missing: bool, clip: bool) -> Encoded:
        points, drift_values = Points(np.zeros((len(cells.values), self.width), np.float32)), cells.values
        if self.schema.within is not None:
            points.groups = self._known_groups(cells, self.schema.within, first_row)
        clip = clip or self.saturates
        refused, any_unseen, any_missing = scale_and_mark(
            cells.values, flag_missing, clip, points.dense, *self._kernel_arrays
        )
        if refused >= 0:
            raise self._refusal(cells, refused, first_row)
        if self._self_encoding:
            drift_values, any_unseen = self._encode_others(cells, points), True
        if self.metric == "cosine":
            terms = points.terms or NO_TERMS
            to_unit_length(points.dense, terms.starts, terms.values)
        unseen = self._features_by_row((drift_values == UNSEEN) & self.schema.can_be_unseen) if any_unseen else {}
        missing = self._features_by_row(np.isnan(cells.values) & self._required) if any_missing else {}
        return Encoded(points, drift_values, unseen, missing, cells)

    def points_of(self, rows: Rows) -> Points:
        """The points of any number of rows from the training table."""
        dense = np.empty((len(rows.values), self.width), np.float32)

        def fill(block: slice) -> Points:
            points = self.encode(rows.take(block), flag_missing=True, clip=True).points
            dense[block] = points.dense
            return replace(points, dense=dense[:0])

        return replace(Points.joined(map_blocks(fill, len(dense), threads=1, size=_ROWS_AT_ONCE)), dense=dense)

    def drift_values_of(self, rows: Rows) -> Floats:
        """As `Encoded` has them, for any number of rows."""

        def of_block(block: slice) -> Floats:
            return self.encode(rows.take(block), flag_missing=True, clip=True).drift_values

        if not self._self_encoding:
            return self.schema.read(rows).values
        return np.concatenate(map_blocks(of_block, len(rows.values), threads=1, size=_ROWS_AT_ONCE))

    def with_features(self, features: Iterable[Feature]) -> Self:
        return replace(self, schema=replace(self.schema, features=tuple(features)))

    def for_stored_rows(self, unused: Bools, used_keys: Keys, groups: Digests | None) -> Self:
        """This encoder without the levels and words of the `unused` columns, and with just those terms and groups."""
        features = (
            feature.forgetting(unused[start:]) if weight else feature  # A constant's columns are zero anyway.
            for feature, start, weight in zip(self.schema.features, self.starts, self.weight, strict=False)
        )
        lexicon = self.lexicon and self.lexicon.with_keys(used_keys)
        return replace(self.with_features(features), lexicon=lexicon, groups=_distinct(groups))

    def for_any_group(self) -> Self:
        return replace(self, groups=None)

    def _known_groups(self, cells: Cells, place: int, first_row: int) -> Digests:
        feature, codes = self.schema.features[place], cells.values[:, place]
        groups = feature.groups(ColumnValues(codes, cells.texts))
        refused = groups == 0
        if self.groups is not None:
            refused = self.groups.take(self.groups.searchsorted(groups), mode="clip") != groups
        if refused.any():
            row = int(refused.argmax())
            problem = f"expected {feature.expected}, got a gap"
            if not math.isnan(codes[row]):
                problem = f"the model has no rows of {quoted(cells.texts[int(codes[row])])}; `update` can add some"
            raise InvalidRowError(first_row + row, feature.name, problem)
        return groups

    def _encode_others(self, cells: Cells, points: Points) -> Floats:
        """Adds to `points` the features that the kernel does not encode. Returns the drift values of all features."""
        drift_values, terms = cells.values.copy(), []
        for place in self._self_encoding:
            feature, column = self.schema.features[place], ColumnValues(cells.values[:, place], cells.texts)
            own, weight = slice(self.starts[place], self.starts[place + 1]), self.weight[place]
            if self.lexicon and feature.encoding == Encoding.TERMS:
                own_terms, drift_values[:, place] = self.lexicon.encode(column, place, weight)
                points.dense[np.isnan(column.values), own] = weight
                terms.append(own_terms)
            elif points.groups is not None and feature.encoding == Encoding.GROUP:
                drift_values[:, place] = points.groups % (BINS - 1)
            else:
                drift_values[:, place] = feature.encode(column, weight, self.idf[own], points.dense[:, own])
        points.terms = Terms.added(terms) if terms else None
        return drift_values

    def _features_by_row(self, flags: Bools) -> RowFeatures:
        by_row: RowFeatures = {}
        for row, place in np.argwhere(flags).tolist():
            by_row.setdefault(row, []).append(self.schema.names[place])
        return by_row

    @cached_property
    def _required(self) -> Bools:
        return np.array([not feature.optional for feature in self.schema.features])

    @cached_property
    def _kernel_arrays(self) -> tuple[Any, ...]:
        encodings = np.array([feature.encoding for feature in self.schema.features], np.int64)
        is_float32 = np.array([feature.is_float32 for feature in self.schema.features])
        return encodings, self._required, is_float32, self.starts, self.fill, self.mean, self.std, self.weight

    @cached_property
    def _self_encoding(self) -> list[int]:
        return [place for place, feature in enumerate(self.schema.features) if feature.encoding >= Encoding.OWN]

    def _refusal(self, cells: Cells, cell: int, first_row: int) -> InvalidRowError:
        row, place = divmod(cell, cells.values.shape[1])
        feature, value = self.schema.features[place], cells.values[row, place]
        got = "a gap" if math.isnan(value) and not feature.takes_numbers else value
        problem = f"expected {feature.expected}, got {got}"
        if math.isnan(value):
            problem += '; training had no missing value here, and missing="flag" fills one and flags its row'
        elif not math.isinf(value):
            problem = f"{value:g} is too large; it is beyond {LARGEST:g} after scaling"
        return InvalidRowError(first_row + row, feature.name, problem)


def _distinct(groups: Digests | None) -> Digests | None:
    return None if groups is None else np.unique(groups)
