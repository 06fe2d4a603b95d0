"""Prose, as unit-length TF-IDF over its commonest words."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from nearvote.model.arrays import Float32s, Floats
from nearvote.model.features.cells import DecimalMark, spell_number
from nearvote.model.features.feature import UNSEEN, ColumnValues, Encoding, FitSettings, FittedFeature
from nearvote.model.features.vocabulary import VocabularyFeature, commonest, count_texts
from nearvote.model.features.words import words_of

_WORD_IN_FORMAT_1 = re.compile(r"\w+")
_LEAST_KNOWN = 0.2
"""A text with a smaller share of known words counts as unseen. A number or a name in it may be known by chance."""


@dataclass(frozen=True, kw_only=True)
class TextFeature(VocabularyFeature):
    kind: Literal["text"] = "text"
    is_format_1: bool = False
    """Then its words were runs of letters without any marks, and no text is unseen."""

    encoding = Encoding.OWN
    expected = "a text"
    is_sparse = True
    is_prose = True
    usual_metric = "cosine"

    @property
    def width(self) -> int:
        """A column for each word, and a last one for a text that has none of them."""
        return len(self.levels) + 1

    @property
    def counted_width(self) -> int:
        return len(self.levels)

    @property
    def has_drift_values(self) -> bool:  # type: ignore[override]
        return not self.is_format_1

    @property
    def can_be_unseen(self) -> bool:
        return not self.is_format_1

    @cached_property
    def _word_columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.levels) if word}

    def read(self, cell: str | float, decimal: DecimalMark) -> float | str:
        if not isinstance(cell, str):
            return spell_number(cell)
        return cell if cell.strip() and not self.is_gap_marker(cell) else math.nan

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        counts, documents = count_texts(column), Counter[str]()
        for text, count in counts.items():
            documents.update(dict.fromkeys(self._words_of(text), count) if count > 1 else set(self._words_of(text)))
        words = commonest(documents, settings.max_words)
        idf = [1 + math.log((1 + counts.total()) / (1 + documents[word])) for word in words]
        return FittedFeature(replace(self, levels=tuple(words)), math.nan, idf=(*idf, 1.0))

    def encode(self, column: ColumnValues, weight: float, idf: Floats, points: Float32s) -> None:
        """With unit length, two unrelated texts differ as much as two levels of a category. Without `idf`, counts."""
        for row, code in enumerate(column.values.tolist()):
            words = () if math.isnan(code) else self._words_of(column.texts[int(code)])
            counts = Counter(self._word_columns[word] for word in words if word in self._word_columns)
            amounts: list[float] = list(counts.values())
            if len(idf):
                counts = counts or Counter([self.width - 1])
                amounts = [(1 + math.log(count)) * idf[place] for place, count in counts.items()]
                scale = weight / math.hypot(*amounts)
                amounts = [amount * scale for amount in amounts]
            points[row, list(counts)] = amounts

    def drift_values(self, column: ColumnValues) -> Floats:
        """The share of each text's words that are known, which falls with a new language or topic, or UNSEEN."""
        shares = np.full(len(column.values), np.nan)
        for row in np.flatnonzero(~np.isnan(column.values)).tolist():
            words = self._words_of(column.texts[int(column.values[row])])
            shares[row] = sum(word in self._word_columns for word in words) / max(len(words), 1)
        return np.where(shares < _LEAST_KNOWN, UNSEEN, shares)

    def drift_edges(self, values: Floats, count: int) -> Floats:
        """Few and wide bins, since the training rows know more of their own words than later rows will."""
        return np.pad([0.0, 0.5], (0, count - 2), constant_values=np.inf)

    def _words_of(self, text: str) -> list[str]:
        return _WORD_IN_FORMAT_1.findall(text.casefold()) if self.is_format_1 else words_of(text)
