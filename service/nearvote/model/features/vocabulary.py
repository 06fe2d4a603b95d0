"""What categories and texts share: a column for each of the commonest levels or words."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearvote.model.arrays import Bools
from nearvote.model.features.feature import ColumnValues, Feature, TableColumn

_FEWEST_OCCURRENCES = 2
"""A level or word from a single row says nothing about other rows, and storing it would disclose that row."""


@dataclass(frozen=True, kw_only=True)
class VocabularyFeature(Feature):
    levels: tuple[str | None, ...] = ()
    """The level or word of each column. "" stands for a missing cell, and None for one that was erased."""

    def read_column(self, column: TableColumn) -> ColumnValues:
        return self.texts_of(column)

    def forgetting(self, unused: Bools) -> Self:
        """The spelling goes. The column stays, and is always zero."""
        levels = (None if level and unused[place] else level for place, level in enumerate(self.levels))
        return replace(self, levels=tuple(levels))


def count_texts(column: ColumnValues) -> Counter[str]:
    """How often each text occurs. Missing cells count as ""."""
    codes, repeats = np.unique(column.values[~np.isnan(column.values)].astype(np.int64), return_counts=True)
    counts = Counter({"": len(column.values) - int(repeats.sum())})
    for code, count in zip(codes.tolist(), repeats.tolist(), strict=True):
        counts[column.texts[code]] += count
    return +counts


def commonest(counts: Counter[str], most: int, order: Callable[[str], str] = str) -> list[str]:
    """Those that are equally common go by `order`."""
    recurring = (text for text, count in counts.items() if count >= _FEWEST_OCCURRENCES)
    return sorted(recurring, key=lambda text: (-counts[text], order(text), text))[:most]
