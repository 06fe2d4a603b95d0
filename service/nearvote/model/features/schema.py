"""A model's features in order, and how a caller's raw cells are matched to them and read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from nearvote.model.arrays import Bools, Digests, Floats, Ints
from nearvote.model.features.cells import DecimalMark, spell_number
from nearvote.model.features.feature import ColumnValues, Encoding, Feature
from nearvote_client.errors import InvalidInputError, InvalidRowError, quoted
from nearvote_client.names import INDEX_NAMES, Names, places_of
from nearvote_client.rows import Rows, from_vectors
from nearvote_client.vectors import COMPACT

_FEWEST_TO_MERGE, _MOST_KEYS = 256, 2**22


class Cells(NamedTuple):
    """Rows after reading, in the model's feature order."""

    values: Floats
    """Rows x features: what each feature's `read` gave, or for a text its place in `texts`. NaN is missing."""
    texts: Sequence[str]


@dataclass(frozen=True, eq=False)
class Schema:
    features: tuple[Feature, ...]
    columns: tuple[str, ...] = ()
    """All of the training table's columns. Callers may send any by name; those that are no feature are ignored."""
    decimal: DecimalMark = "."

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def within(self) -> int | None:
        """The place of the feature that names a row's group, if there is one."""
        return next((place for place, each in enumerate(self.features) if each.encoding == Encoding.GROUP), None)

    @cached_property
    def measured(self) -> list[Feature]:
        """The features that have a part in the distance."""
        return [feature for place, feature in enumerate(self.features) if place != self.within]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every feature takes a number as it comes, so that a matrix of numbers needs no reading."""
        return bool(self._takes_numbers.all())

    @cached_property
    def is_slow(self) -> bool:
        return any(feature.is_slow for feature in self.features)

    @cached_property
    def vector_count(self) -> int:
        """The features that take a vector. An embedded text is one, since callers may send its embedding."""
        return sum(bool(feature.length) for feature in self.features)

    @cached_property
    def is_one_vector(self) -> bool:
        """Whether a vector is the only feature, so that a row may simply be its numbers."""
        return len(self.features) == self.vector_count == 1

    @cached_property
    def has_levels(self) -> Bools:
        """For each feature, whether it has levels."""
        return np.array([feature.encoding == Encoding.ONE_HOT for feature in self.features])

    @cached_property
    def typical_values(self) -> Floats:
        return np.array([feature.typical_value for feature in self.features])

    @cached_property
    def can_be_unseen(self) -> Bools:
        return np.array([feature.can_be_unseen for feature in self.features])

    @cached_property
    def _takes_numbers(self) -> Bools:
        return np.array([feature.takes_numbers for feature in self.features])

    @cached_property
    def _known_cells(self) -> list[Mapping[str | float, float]]:
        return [feature.known_cells for feature in self.features]

    @cached_property
    def _gap_numbers(self) -> Floats:
        """Markers x features, filled up with NaN."""
        return np.array(list(zip_longest(*(feature.gap_numbers for feature in self.features), fillvalue=math.nan)))

    def read(self, rows: Rows, first_row: int = 0) -> Cells:
        """Put the columns in order, and turn every cell into its feature's value. Errors count from `first_row`."""
        rows = self.in_order(rows, first_row)
        if len(self._gap_numbers):
            rows = self._without_gap_numbers(rows)
        if rows.is_text is None and self.is_numeric:
            return Cells(rows.values, ())
        return self._read_cells(self.prepared(rows), first_row)

    def prepared(self, rows: Rows, threads: int | None = 1) -> Rows:
        """Rows in this schema's order, with the slow work on their cells done. Reading them again is then quick."""
        if not self.is_slow:
            return rows
        values, added = rows.values.copy(), dict[str, int]()
        is_text = np.zeros(values.shape, np.bool_) if rows.is_text is None else rows.is_text.copy()
        for place, feature in enumerate(self.features):
            if feature.is_slow:
                cells = _as_texts(values[:, place].tolist(), is_text[:, place].tolist(), rows.texts)
                distinct = list(dict.fromkeys(cells))
                codes = {
                    cell: math.nan if ready is None else len(rows.texts) + added.setdefault(ready, len(added))
                    for cell, ready in zip(distinct, feature.prepared(distinct, threads), strict=True)
                }
                values[:, place] = [codes[cell] for cell in cells]
                is_text[:, place] = [not math.isnan(codes[cell]) for cell in cells]
        return rows._replace(values=values, is_text=is_text, texts=[*rows.texts, *added])

    def groups_of(self, cells: Cells | Rows) -> Digests | None:
        """Each row's group. Rows must come straight from a table, and so be in this schema's order."""
        if self.within is None:
            return None
        return self.features[self.within].groups(ColumnValues(cells.values[:, self.within], cells.texts))

    def in_order(self, rows: Rows, first_row: int) -> Rows:
        """A column for each feature, in this schema's order."""
        width = rows.values.shape[1]
        if rows.names == self.names and width == len(self.names):
            return rows
        if width > 1 and rows.is_text is None and self.is_one_vector and len(rows.names) <= 1:
            return self.in_order(from_vectors(rows.values)._replace(names=rows.names), first_row)
        if rows.names:
            if len(rows.names) != width:
                raise InvalidInputError(f"got {len(rows.names)} feature names for rows of {width} values")
            order = places_of(self.names, rows.names)
            if not rows.ignores_unknown_names:
                _check_names(self.names, self.columns, rows.names)
            is_text = None if rows.is_text is None else rows.is_text.take(order, axis=1)
            return Rows(rows.values.take(order, axis=1), self.names, is_text, rows.texts)
        if width != len(self.names):
            listed = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
            raise InvalidRowError(first_row, "", f"expected {len(self.names)} values ({listed}), got {width}")
        return rows

    def _without_gap_numbers(self, rows: Rows) -> Rows:
        is_gap = (rows.values[:, np.newaxis] == self._gap_numbers).any(axis=1)
        if rows.is_text is not None:
            is_gap &= ~rows.is_text
        return rows._replace(values=np.where(is_gap, np.nan, rows.values))

    def _read_cells(self, rows: Rows, first_row: int) -> Cells:
        is_text = np.zeros(rows.values.shape, np.bool_) if rows.is_text is None else rows.is_text
        values, width = rows.values.copy(), len(self.names)
        unread = (is_text | ~self._takes_numbers).ravel().nonzero()[0]
        distinct, copies = _distinct_cells(unread, values, is_text, len(rows.texts))
        texts, known, columns = rows.texts, self._known_cells, (distinct % width).tolist()
        raw = [
            texts[int(value)] if is_a_text else value
            for value, is_a_text in zip(values.take(distinct).tolist(), is_text.take(distinct).tolist(), strict=True)
        ]
        read = [known[column].get(cell) for column, cell in zip(columns, raw, strict=True)]

        passages: list[str] = []
        seen: dict[tuple[int, str | float], float] = {}  # Dates recur, and are slow to parse.
        for place in [place for place, value in enumerate(read) if value is None]:
            key = column, cell = columns[place], raw[place]
            if key not in seen:
                try:
                    value = math.nan if cell != cell else self._read_cell(self.features[column], cell)
                except ValueError as error:
                    raise InvalidRowError(
                        first_row + int(distinct[place]) // width, self.names[column], str(error)
                    ) from None
                if isinstance(value, str):
                    passages.append(value)
                    value = len(passages) - 1
                seen[key] = value
            read[place] = seen[key]
        values.ravel()[unread] = read if copies is None else np.array(read, np.float64)[copies]
        return Cells(values, passages)

    def _read_cell(self, feature: Feature, cell: str | float) -> str | float:
        if isinstance(cell, str) and cell.startswith(COMPACT) and not feature.length:
            raise ValueError(f"expected {feature.expected}, got a list of numbers")
        return feature.read(cell, self.decimal)


def _as_texts(values: list[float], are_texts: list[bool], texts: Sequence[str]) -> list[str]:
    """The cells of one column, with "" for a gap."""
    return [
        texts[int(value)] if is_text else "" if math.isnan(value) else spell_number(value)
        for value, is_text in zip(values, are_texts, strict=True)
    ]


def _distinct_cells(places: Ints, values: Floats, is_text: Bools, text_count: int) -> tuple[Ints, Ints | None]:
    """Of some flat places, those where a column first has a cell, and for each place its own among them.

    Where that would not pay, all places count as distinct.
    """
    if len(places) < _FEWEST_TO_MERGE:
        return places, None
    codes, are_numbers, width = values.take(places), ~is_text.take(places), values.shape[1]
    numbers, ranks = np.unique(codes[are_numbers], return_inverse=True)
    if (size := (text_count + len(numbers)) * width) > _MOST_KEYS:
        return places, None
    codes[are_numbers] = text_count + ranks
    keys, order = codes.astype(np.intp) * width + places % width, np.arange(len(places))
    by_key = np.empty(size, np.intp)
    by_key[keys[::-1]] = order[::-1]  # The last write wins, which is the first place.
    firsts = np.flatnonzero(by_key[keys] == order)
    by_key[keys[firsts]] = order[: len(firsts)]
    return places[firsts], by_key[keys]


@lru_cache(maxsize=64)
def _check_names(features: tuple[str, ...], columns: tuple[str, ...], given: tuple[str, ...]) -> None:
    known, seen = Names((*features, *columns, *INDEX_NAMES)), set()
    for name in given:
        if (match := known.find(name)) is None:
            raise InvalidInputError(f"the model has no feature {quoted(name)}")
        if match in seen:
            raise InvalidInputError(f"feature {quoted(match)} is given twice")
        seen.add(match)
