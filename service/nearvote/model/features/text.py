"""Prose, by its words. k-NN takes them as sparse terms; other models get dense columns for the commonest."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from nearvote.model.arrays import Float32s, Floats
from nearvote.model.features.cells import DecimalMark, spell_number
from nearvote.model.features.feature import (
    UNSEEN,
    ColumnValues,
    Encoding,
    Feature,
    FitSettings,
    FittedFeature,
    TableColumn,
)
from nearvote.model.features.vocabulary import VocabularyFeature, commonest, count_texts
from nearvote.model.features.words import LEAST_KNOWN, words_of

_WORD_IN_FORMAT_1 = re.compile(r"\w+")


@dataclass(frozen=True, kw_only=True)
class ProseFeature(Feature):
    expected = "a text"
    is_prose = True
    usual_metric = "cosine"

    @property
    def role(self) -> str:
        return "text"

    def read(self, cell: str | float, decimal: DecimalMark) -> float | str:
        if not isinstance(cell, str):
            return spell_number(cell)
        return cell if cell.strip() and not self.is_gap_marker(cell) else math.nan

    def read_column(self, column: TableColumn) -> ColumnValues:
        return self.texts_of(column)


@dataclass(frozen=True, kw_only=True)
class TermsFeature(ProseFeature):
    """It stores no word. The encoder's `Lexicon` knows their hashes."""

    kind: Literal["terms"] = "terms"

    encoding = Encoding.TERMS

    @property
    def can_be_unseen(self) -> bool:
        return True

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        return FittedFeature(self, math.nan)

    def drift_edges(self, values: Floats, count: int) -> Floats:
        """The lexicon gives the numbers of the bins, from UNSEEN up."""
        return np.arange(count, dtype=np.float64) - 0.5


@dataclass(frozen=True, kw_only=True)
class TextFeature(ProseFeature, VocabularyFeature):
    """Unit-length TF-IDF over the commonest words."""

    kind: Literal["text"] = "text"
    is_format_1: bool = False
    """Then its words were runs of letters without any marks, and no text is unseen."""

    encoding = Encoding.OWN
    is_sparse = True

    @property
    def width(self) -> int:
        """A column for each word, and a last one for a text that has none of them."""
        return len(self.levels) + 1

    @property
    def counted_width(self) -> int:
        return len(self.levels)

    @property
    def can_be_unseen(self) -> bool:
        return not self.is_format_1

    @cached_property
    def _word_columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.levels) if word}

    def fit(self, column: ColumnValues, settings: FitSettings) -> FittedFeature:
        if settings.max_words is None:
            sparse = TermsFeature(name=self.name, optional=self.optional, gap_markers=self.gap_markers)
            return sparse.fit(column, settings)
        counts, documents = count_texts(column), Counter[str]()
        for text, count in counts.items():
            documents.update(dict.fromkeys(self._words_of(text), count) if count > 1 else set(self._words_of(text)))
        words = commonest(documents, settings.max_words)
        idf = [1 + math.log((1 + counts.total()) / (1 + documents[word])) for word in words]
        return FittedFeature(replace(self, levels=tuple(words)), math.nan, idf=(*idf, 1.0))

    def encode(self, column: ColumnValues, weight: float, idf: Floats, points: Float32s) -> Floats:
        """With unit length, two unrelated texts differ as much as two levels of a category. Without `idf`, counts.

        The drift value is the share of a text's words that are known, which falls with a new language or topic.
        """
        known_shares = np.full(len(column.values), np.nan)
        for row, code in enumerate(column.values.tolist()):
            words = [] if math.isnan(code) else self._words_of(column.texts[int(code)])
            counts = Counter(self._word_columns[word] for word in words if word in self._word_columns)
            if not math.isnan(code):
                known_shares[row] = counts.total() / max(len(words), 1)
            amounts: list[float] = list(counts.values())
            if len(idf):
                counts = counts or Counter([self.width - 1])
                amounts = [(1 + math.log(count)) * idf[place] for place, count in counts.items()]
                scale = weight / math.hypot(*amounts)
                amounts = [amount * scale for amount in amounts]
            points[row, list(counts)] = amounts
        return column.values if self.is_format_1 else np.where(known_shares < LEAST_KNOWN, UNSEEN, known_shares)

    def drift_edges(self, values: Floats, count: int) -> Floats:
        """Few and wide bins, since the training rows know more of their own words than later rows will."""
        return np.pad([0.0, 0.5], (0, count - 2), constant_values=np.inf)

    def _words_of(self, text: str) -> list[str]:
        return _WORD_IN_FORMAT_1.findall(text.casefold()) if self.is_format_1 else words_of(text)
