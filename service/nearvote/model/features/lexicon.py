"""The terms that a model's stored texts have, and how rare each is. It turns texts into unit-length TF-IDF."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from nearvote.model.arrays import Floats, Int32s, Ints, Keys
from nearvote.model.features.feature import UNSEEN, ColumnValues
from nearvote.model.features.term_counts import KIND_MASK, WORD, count_terms
from nearvote.model.features.words import LEAST_KNOWN
from nearvote.model.key_lookup import places_among
from nearvote.model.points import Terms
from nearvote.model.saved import Arrays

_WEIGHTS_BY_KIND = np.array([1.0, 1.0, 0.7])
_TEXTS_AT_ONCE = 8192

_KNOWN_SHARE_EDGES = (LEAST_KNOWN, 0.5, 0.75)
_TOPIC_BINS = 7
_TOPICAL_SHARE = 0.05
"""A word that about this share of the texts has tells their topic best."""


@dataclass(frozen=True, eq=False)
class Lexicon:
    """A term that it lacks is as rare as can be. It still counts, so a text of such terms is far from all others."""

    keys: Keys
    """Ascending."""
    counts: Int32s
    """How many training rows have each term. It is 0 for one that came through `update`."""
    rows: int

    @classmethod
    def of(cls, columns: Mapping[int, ColumnValues]) -> Self:
        """`columns` are the texts of the training rows, by the place of their feature."""
        keys = []
        for place, column in columns.items():
            codes = column.values[~np.isnan(column.values)].astype(np.intp).tolist()
            for start in range(0, max(len(codes), 1), _TEXTS_AT_ONCE):
                keys.append(
                    count_terms([column.texts[code] for code in codes[start : start + _TEXTS_AT_ONCE]], place).keys
                )
        distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
        return cls(distinct, counts.astype(np.int32), len(column.values))

    def encode(self, column: ColumnValues, place: int, weight: float) -> tuple[Terms, Floats]:
        """The terms of the feature at that place, and each cell's drift value."""
        texts, text_of = column.distinct_texts()
        terms = count_terms(texts, place)
        rows, counts = terms.rows(), self._counts_of(terms.keys)
        values = (1 + _logarithms()[np.minimum(terms.values, 255).astype(np.intp)]) * self._idf[np.maximum(counts, 0)]
        values *= _WEIGHTS_BY_KIND[terms.keys & KIND_MASK]
        values *= (weight / np.sqrt(np.maximum(np.bincount(rows, values * values), 1)))[rows]
        is_word = terms.keys & KIND_MASK == WORD
        bins = self._drift_bins(rows[is_word], terms.keys[is_word], counts[is_word], len(texts))
        weighted = terms._replace(values=values.astype(np.float32))
        return weighted.take(text_of), np.where(np.isnan(column.values), np.nan, bins[text_of])

    def with_keys(self, keys: Keys) -> Self:
        """Just those terms. Each stays as rare as it was, so the stored points keep their meaning."""
        return replace(self, keys=keys, counts=np.maximum(self._counts_of(keys), 0))

    def recurring(self) -> Self:
        """Without the terms of a single row. To this lexicon, the training rows look as new rows do to the whole."""
        return self.with_keys(self.keys[self.counts > 1])

    def to_arrays(self) -> Arrays:
        return {"lexicon.keys": self.keys, "lexicon.counts": self.counts, "lexicon.rows": np.array([self.rows])}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        if "lexicon.keys" not in arrays:
            return None
        return cls(arrays["lexicon.keys"], arrays["lexicon.counts"], int(arrays["lexicon.rows"][0]))

    def _counts_of(self, keys: Keys) -> Int32s:
        """An unknown term gets -1."""
        places = places_among(self.keys, keys)
        return np.where(places < 0, -1, self.counts[places]) if len(self.keys) else places.astype(np.int32)

    @cached_property
    def _idf(self) -> Floats:
        """By count. A table gives a row the same bits in any batch, which NumPy's logarithm does not promise."""
        return 1 + np.log((1 + self.rows) / np.arange(1, self.counts.max(initial=0) + 2).clip(max=1 + self.rows))

    def _drift_bins(self, rows: Ints, words: Keys, counts: Int32s, row_count: int) -> Floats:
        """UNSEEN and the next two bins are for texts with many unknown words, as in a new language.

        Any other text goes by the hash of its most topical word, so that a new mix of topics shows too.
        """
        known_shares = np.bincount(rows, counts >= 0, row_count) / np.maximum(np.bincount(rows, None, row_count), 1)
        bins = UNSEEN + np.searchsorted(_KNOWN_SHARE_EDGES, known_shares, side="right")
        offsets = np.abs(self._idf[np.maximum(counts, 0)] - 1 + np.log(_TOPICAL_SHARE))
        most_topical = np.full(row_count, 2**62)
        np.minimum.at(most_topical, rows, (offsets * 1000).astype(np.int64) << 32 | words)
        return bins + (known_shares >= _KNOWN_SHARE_EDGES[-1]) * (most_topical % 2**32 % _TOPIC_BINS)


@cache
def _logarithms() -> Floats:
    return np.log(np.arange(256).clip(1))
