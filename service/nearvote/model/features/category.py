"""Categories: a column for each common level, and one that the rare levels share."""

import hashlib
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.features.cells import BOOLEANS, DecimalMark, is_missing, spell_number
from nearvote.model.features.feature import UNSEEN, ColumnValues, Encoding, FitSettings, FittedFeature, TableColumn
from nearvote.model.features.vocabulary import VocabularyFeature, commonest, count_texts


@dataclass(frozen=True, kw_only=True)
class CategoryFeature(VocabularyFeature):
    kind: Literal["category"] = "category"
    rare: tuple[str, ...] = ()
    """Digests of the levels that share a last, pooled column."""

    encoding = Encoding.ONE_HOT
    expected = "a category"

    @property
    def width(self) -> int:
        return len(self.levels) + bool(self.rare)

    @property
    def counted_width(self) -> int:
        return self.width

    @cached_property
    def known_cells(self) -> dict[str | float, float]:
        """The column of each level, also by its lower case and its numeric value where those are unambiguous."""
        exact = {level: float(code) for code, level in enumerate(self.levels) if level}
        aliases: dict[str | float, list[float]] = {}
        for level, code in exact.items():
            aliases.setdefault(level.lower(), []).append(code)
            with suppress(ValueError):
                number = BOOLEANS[level.lower()] if level.lower() in BOOLEANS else float(level)
                aliases.setdefault(number, []).append(code)
        known = {alias: codes[0] for alias, codes in aliases.items() if len(codes) == 1}
        known.update(exact.items())
        return known

    @cached_property
    def _rare(self) -> frozenset[str]:
        return frozenset(self.rare)

    def read(self, cell: str | float, decimal: DecimalMark) -> float:
        if isinstance(cell, str) and is_missing(cell):
            return math.nan
        level = _level_of(cell) if isinstance(cell, str) else spell_number(cell)
        # pandas saves whole numbers as 3.0 in a column with gaps.
        for spelling in (level, level.lower(), level.removesuffix(".0")):
            if spelling in self.known_cells:
                return self.known_cells[spelling]
            if self.rare and _digest_of(spelling) in self._rare:
                return len(self.levels)
        return UNSEEN

    def as_found_in(self, column: TableColumn) -> Self:
        values, texts = column.texts()
        return replace(self, optional=self.optional or bool(np.isnan(values).any()) or any(map(is_missing, texts)))

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        """That a cell is missing often says something, so gaps are a level. Without any, the commonest fills one."""
        counts, present = count_texts(column), Counter[str]()
        for text, count in counts.items():
            if not is_missing(text):
                present[_level_of(text)] += count
        levels = commonest(present, settings.max_levels)
        rare = sorted(map(_digest_of, present.keys() - levels))
        if present.total() < counts.total():
            levels.append("")
        feature = replace(self, levels=tuple(levels), rare=tuple(rare))
        # Two standardised numbers differ by about 1.4 (root mean square) or 1.1 (mean). A mismatch sets two columns.
        weight = 0.5 if settings.metric == "manhattan" else 1.0
        return FittedFeature(
            feature, levels.index("") if "" in levels else 0, weight=weight if feature.width > 1 else 0
        )

    def drift_edges(self, values: Floats, count: int) -> Floats:
        """The cuts fall between unseen levels, each of the commonest levels, and the rest."""
        return np.arange(count, dtype=np.float64) - 0.5


def _level_of(text: str) -> str:
    """Runs of spaces look alike whatever their kind and length, so each counts as one plain space."""
    return " ".join(text.split())


def _digest_of(level: str) -> str:
    """Stands in for a rare level, which may be particular to one row and so is not stored."""
    return hashlib.blake2b(level.encode(errors="replace"), digest_size=6).hexdigest()
