"""A model's features, and how a caller's raw cells are matched to them and read."""

import hashlib
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from nearvote.model.arrays import Floats, Ints
from nearvote.model.features.cells import DecimalMark, is_missing, parse_date, parse_number
from nearvote_client.errors import InvalidInputError
from nearvote_client.rows import Rows

Kind = Literal["number", "date", "category", "text"]

UNSEEN = -1.0
_WORD = re.compile(r"\w+")
_BOOLEANS = {"true": 1.0, "false": 0.0}


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def level_of(text: str) -> str:
    """Spaces of any kind or number look the same, and so are."""
    return " ".join(text.split())


def digest_of(level: str) -> str:
    """Stands in for a rare level, which may be particular to one row and so is not stored."""
    return hashlib.blake2b(level.encode(errors="replace"), digest_size=6).hexdigest()


def spell_number(value: float) -> str:
    return str(int(value)) if value.is_integer() else repr(value)


def quoted(text: str) -> str:
    """A caller's text as it may stand in a message: short and on one line."""
    return '"' + repr(text[:60])[1:-1] + ('..."' if len(text) > 60 else '"')


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    optional: bool = False
    date_format: str | None = None
    levels: tuple[str | None, ...] = ()
    """One per column: a category's common levels, where "" is "missing", or a text's words. None was erased."""
    rare: tuple[str, ...] = ()
    """Digests of the levels that share a last, pooled column."""

    @property
    def width(self) -> int:
        """Its number of encoded columns. A text has one more than its words, for "none of these"."""
        return len(self.levels) + (self.kind != "category" or bool(self.rare))

    @cached_property
    def codes(self) -> dict[str | float, float]:
        """The column of each level, also by its lower case and numeric value where those are unambiguous."""
        exact = {level: float(code) for code, level in enumerate(self.levels) if level}
        aliases: dict[str | float, list[float]] = {}
        for level, code in exact.items():
            aliases.setdefault(level.lower(), []).append(code)
            with suppress(ValueError):
                aliases.setdefault(_BOOLEANS[level.lower()] if level.lower() in _BOOLEANS else float(level), []).append(
                    code
                )
        unambiguous = {alias: codes[0] for alias, codes in aliases.items() if len(codes) == 1}
        return {**unambiguous, **exact}  # type: ignore[dict-item]

    @cached_property
    def _rare(self) -> frozenset[str]:
        return frozenset(self.rare)

    def read(self, cell: str | float, decimal: DecimalMark) -> float:
        """A cell as a number, a time or a level's column. Raises ValueError with what was expected."""
        if isinstance(cell, str) and is_missing(cell):
            return math.nan
        if self.kind == "category":
            level = level_of(cell) if isinstance(cell, str) else spell_number(cell)
            # pandas saves whole numbers as 3.0 in a column with gaps.
            for spelling in (level, level.lower(), level.removesuffix(".0")):
                if spelling in self.codes:
                    return self.codes[spelling]
                if self.rare and digest_of(spelling) in self._rare:
                    return len(self.levels)
            return UNSEEN
        try:
            if self.kind == "date":
                return parse_date(str(cell), self.date_format)
            return _BOOLEANS[cell] if cell in _BOOLEANS else parse_number(str(cell), decimal)
        except (ValueError, OverflowError):
            raise ValueError(f"expected a {self.kind}, got {quoted(str(cell))}") from None


class Cells(NamedTuple):
    """Rows after reading, in the model's feature order."""

    values: Floats
    """Numbers, Unix seconds, a category's column or UNSEEN, or a text's place in `texts`. NaN is missing."""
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
    def is_worded(self) -> bool:
        """Whether any feature is a category or a text."""
        return bool(self._worded.any())

    @cached_property
    def _worded(self) -> np.ndarray:
        return np.array([feature.kind in ("category", "text") for feature in self.features])

    @cached_property
    def _codes(self) -> list[dict[str | float, float]]:
        return [feature.codes if feature.kind == "category" else {} for feature in self.features]

    def read(self, rows: Rows, first_row: int = 0) -> Cells:
        """Put the columns in order, and turn text cells and categories into numbers."""
        values, is_text = rows.values, rows.is_text
        if rows.names != self.names or values.shape[1] != len(self.names):
            if rows.names:
                order = _column_order(self.names, self.columns, rows.names, values.shape[1])
                values, is_text = values.take(order, axis=1), None if is_text is None else is_text.take(order, axis=1)
            elif values.shape[1] != len(self.names):
                listed = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
                raise InvalidInputError(
                    f"row {first_row}: expected {len(self.names)} values ({listed}), got {values.shape[1]}"
                )
        if is_text is None and not self.is_worded:
            return Cells(values, ())

        is_text = np.zeros(values.shape, np.bool_) if is_text is None else is_text
        where = row_of, column_of = np.nonzero(is_text | self._worded)
        texts, codes, columns = rows.texts, self._codes, column_of.tolist()
        raw = [
            texts[int(v)] if text else v
            for v, text in zip(values[where].tolist(), is_text[where].tolist(), strict=True)
        ]
        read = [codes[column].get(cell) for column, cell in zip(columns, raw, strict=True)]
        passages: list[str] = []
        parsed: dict[tuple[int, str | float], float] = {}  # dates recur, and are slow to parse
        for place in [place for place, number in enumerate(read) if number is None]:
            feature, cell, key = self.features[columns[place]], raw[place], (columns[place], raw[place])
            if key in parsed:
                read[place] = parsed[key]
            elif cell != cell or (feature.kind == "text" and not str(cell).strip()):
                read[place] = math.nan
            elif feature.kind == "text":
                read[place] = len(passages)
                passages.append(cell if isinstance(cell, str) else spell_number(cell))
            else:
                try:
                    read[place] = parsed[key] = feature.read(cell, self.decimal)
                except ValueError as error:
                    raise cell_error(first_row + int(row_of[place]), feature, str(error)) from None
        values = values.copy()
        values[where] = read
        return Cells(values, passages)


def cell_error(row: int, feature: Feature, problem: str) -> InvalidInputError:
    return InvalidInputError(f"row {row}, feature {quoted(feature.name)}: {problem}")


@lru_cache(maxsize=64)
def _column_order(features: tuple[str, ...], columns: tuple[str, ...], given: tuple[str, ...], width: int) -> Ints:
    if len(given) != width:
        raise InvalidInputError(f"got {len(given)} feature names for rows of {width} values")
    known = {*features, *columns}
    loose: dict[str, str | None] = {}
    for name in known:
        key = name.strip().casefold()
        loose[key] = None if key in loose else name
    places: dict[str, int] = {}
    unknown = []
    for place, name in enumerate(given):
        match = name if name in known else loose.get(name.strip().casefold())
        if match is None:
            unknown.append(name)
        elif places.setdefault(match, place) != place:
            raise InvalidInputError(f"feature {quoted(match)} is given twice")
    if absent := [name for name in features if name not in places]:
        near = get_close_matches(absent[0], [name[:100] for name in unknown[:100]], 1)
        raise InvalidInputError(
            f"feature {quoted(absent[0])} is missing" + (f"; got {quoted(near[0])}" if near else "")
        )
    if unknown:
        raise InvalidInputError(f"the model has no feature {quoted(unknown[0])}")
    return np.array([places[name] for name in features])
