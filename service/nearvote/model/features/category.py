"""Categories: a column for each common level, and one that the rare levels share."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.features.cells import BOOLEANS, DecimalMark, is_missing, is_number, spell_number
from nearvote.model.features.feature import UNSEEN, ColumnValues, Encoding, FitSettings, FittedFeature, TableColumn
from nearvote.model.features.levels import Levels, commonest_spellings, spelling_key, value_key
from nearvote.model.features.vocabulary import VocabularyFeature, commonest, count_texts
from nearvote_client.frames import LONG_INTEGER


@dataclass(frozen=True, kw_only=True)
class CategoryFeature(VocabularyFeature):
    kind: Literal["category"] = "category"
    rare: tuple[str, ...] = ()
    """Digests of the levels that share a last, pooled column."""
    keeps_case: bool = False

    encoding = Encoding.ONE_HOT
    expected = "a category"
    typical_value = 0.0  # The commonest level.

    @property
    def width(self) -> int:
        return len(self.levels) + bool(self.rare)

    @property
    def counted_width(self) -> int:
        return self.width

    @cached_property
    def known_cells(self) -> dict[str | float, float]:
        known: dict[str | float, float] = {level: float(code) for code, level in enumerate(self.levels) if level}
        numbers = [(float(level), code) for level, code in known.items() if _is_float_literal(str(level))]
        repeats = Counter(number for number, _ in numbers)
        for number, code in numbers:
            # A long code that comes as a double is known only if no other level rounds to the same.
            if repeats[number] == 1:
                known[number] = code if abs(number) >= LONG_INTEGER else self.read(number, ".")
        return known | {text: self.read(text, ".") for text in BOOLEANS}

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.levels, self.keeps_case)

    @cached_property
    def _rare(self) -> frozenset[str]:
        return frozenset(self.rare)

    def read(self, cell: str | float, decimal: DecimalMark) -> float:
        text = cell if isinstance(cell, str) else spell_number(cell)
        if self.is_gap(text):
            return math.nan
        key_before = None
        for key, place in self._levels.matches(text):
            if place is not None:
                return float(place)
            if self.rare and key != key_before and _digest_of(key) in self._rare:
                return float(len(self.levels))
            key_before = key
        return math.nan if is_missing(text) else UNSEEN

    def as_found_in(self, column: TableColumn, read: ColumnValues) -> Self:
        """pandas reads the levels `NA` and `None` as gaps, so a feature that has either must accept a gap."""
        has_gaps = np.isnan(read.values).any() or any(
            self.is_gap(text) or text in ("NA", "None") for text in read.texts
        )
        return replace(self, optional=self.optional or bool(has_gaps))

    def spellings(self, counts: Counter[str]) -> dict[str, str]:
        """The level of each of those texts, which is "" for a gap. Where there is no other gap, `NA` is one."""
        gaps = {text for text in counts if self.is_gap(text)} or {"NA"} & counts.keys()
        levels = commonest_spellings({text: counts[text] for text in counts.keys() - gaps}, self.keeps_case)
        return levels | dict.fromkeys(gaps, "")

    def identities(self, column: ColumnValues) -> Floats:
        levels, numbers = self.spellings(count_texts(column)), {"": math.nan}
        by_text = [numbers.setdefault(levels.get(text, ""), len(numbers)) for text in column.texts]
        return column.recoded(by_text, math.nan)

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        """That a cell is missing often says something, so gaps are a level. Without any, the commonest fills one."""
        counts, present = count_texts(column), Counter[str]()
        for text, level in self.spellings(counts).items():
            present[level] += counts[text]
        gaps = present.pop("", 0)
        levels = commonest(present, settings.max_levels, spelling_key)
        rare = sorted({digest for level in present.keys() - levels for digest in self._digests_of(level)})
        feature = replace(self, levels=(*levels, "") if gaps else tuple(levels), rare=tuple(rare))
        fill = len(levels) if gaps else feature.read("None", ".") if "None" in present else 0
        # Two standardised numbers differ by about 1.4 (root mean square) or 1.1 (mean). A mismatch sets two columns.
        weight = 0.5 if settings.metric == "manhattan" else 1.0
        return FittedFeature(feature, fill, weight=weight if feature.width > 1 else 0)

    def digests_by_row(self, column: ColumnValues) -> list[tuple[int, int]]:
        if not self.rare:
            return []
        rows = np.flatnonzero(~np.isnan(column.values))
        codes = column.values[rows].astype(np.intp).tolist()
        kept = {code: self._digests_of(column.texts[code]) & self._rare for code in set(codes)}
        return [(row, int(digest, 16)) for row, code in zip(rows.tolist(), codes, strict=True) for digest in kept[code]]

    def keeping_digests(self, digests: Container[int]) -> Self:
        """An empty entry keeps the pooled column in its place."""
        kept = tuple(digest for digest in self.rare if digest and int(digest, 16) in digests)
        return replace(self, rare=kept or ("",)) if self.rare else self

    def _digests_of(self, level: str) -> set[str]:
        return {_digest_of(key) for key in (spelling_key(level, self.keeps_case), value_key(level)) if key}

    def drift_edges(self, values: Floats, count: int) -> Floats:
        """The cuts fall between unseen levels, each of the commonest levels, and the rest."""
        return np.arange(count, dtype=np.float64) - 0.5


def _is_float_literal(text: str) -> bool:
    return is_number(text, ".") and re.fullmatch("[-+.0-9eE]+", text) is not None


def _digest_of(level: str) -> str:
    """Stands in for a rare level, which may be particular to one row and so is not stored."""
    return hashlib.blake2b(level.encode(errors="replace"), digest_size=6).hexdigest()
