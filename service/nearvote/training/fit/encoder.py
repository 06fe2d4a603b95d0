"""Learns the encoder and the vote from training rows, and from no others."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearvote.model.arrays import Float32s, Floats, Ints
from nearvote.model.features.cells import is_missing
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.schema import Feature, digest_of, level_of, words_of
from nearvote.model.predictors.vote import balance
from nearvote.model.search.distance import Metric
from nearvote.model.threads import map_blocks
from nearvote.options import TrainOptions
from nearvote.training.data.dataset import Dataset
from nearvote_client.errors import InvalidInputError
from nearvote_client.rows import Rows

MOST_COLUMNS = 50_000
_FEWEST_OCCURRENCES = 2
"""A level or word from a single row says nothing of others, and storing it would disclose that row."""


class _Fitted(NamedTuple):
    feature: Feature
    fill: float = 0.0
    mean: float = 0.0
    std: float = 1.0
    weight: float = 1.0
    idf: tuple[float, ...] = ()


def fit_encoder(data: Dataset, options: TrainOptions, metric: Metric) -> Encoder:
    # Two standardised numbers differ by about 1.4 (root mean square) or 1.1 (mean). A mismatch sets two columns.
    level_weight = 0.5 if metric == "manhattan" else 1.0
    fitted = []
    for place, feature in enumerate(data.schema.features):
        column = data.rows.values[:, place].copy()
        if feature.kind == "category":
            fitted.append(_fit_category(feature, _text_counts(column, data.rows), options.max_levels, level_weight))
        elif feature.kind == "text":
            fitted.append(_fit_text(feature, _text_counts(column, data.rows), options.max_words))
        else:
            fitted.append(_fit_number(feature, column, options.scale == "standard"))
    features, fill, mean, std, weight, _ = zip(*fitted, strict=True)
    idf = np.concatenate([each.idf or np.ones(each.feature.width) for each in fitted])
    if len(idf) > MOST_COLUMNS:
        raise InvalidInputError(f"the features encode to {len(idf):,} columns, and the limit is {MOST_COLUMNS:,}")
    arrays = [np.array(values, np.float64) for values in (fill, mean, std, weight)]
    return Encoder(replace(data.schema, features=features), metric, *arrays, idf)  # type: ignore[call-arg]


def encode_all(encoder: Encoder, rows: Rows) -> Float32s:
    points = np.empty((len(rows.values), encoder.width), np.float32)

    def fill(block: slice) -> None:
        points[block] = encoder.encode(rows.take(block), strict=False).points

    map_blocks(fill, len(points), threads=1, size=16_384)
    return points


def row_weights(data: Dataset, options: TrainOptions) -> Floats:
    """Empty if all rows count the same."""
    return balance(data.targets, data.weights) if options.class_weight else data.weights


def _fit_number(feature: Feature, column: Floats, standardize: bool) -> _Fitted:
    missing = np.isnan(column)
    if missing.all():
        return _Fitted(feature, weight=0.0)
    # A required feature is filled only in a separate test table. The mean will do for that, and needs no sorting.
    fill = float(np.median(column[~missing]) if feature.optional or missing.any() else column.mean())
    column[missing] = fill
    if _is_constant(column) or not (std := float(column.std())):
        return _Fitted(feature, fill, float(column[0]), weight=0.0)
    return _Fitted(feature, fill, float(column.mean()), std) if standardize else _Fitted(feature, fill)


def _is_constant(column: Floats) -> bool:
    """Whether the values are one number, give or take its rounding to float64 or to float32.

    The spread alone cannot tell: 0.3 and float32(0.3) lie further apart, for their size, than consecutive Unix
    seconds. But those are whole numbers, or take many values.
    """
    low, high = float(column.min()), float(column.max())
    size = max(-low, high)
    if high - low > size * 2.0**-23:
        return False
    if low != high and low.is_integer() and high.is_integer() and size < 2.0**53:
        return False
    noise = size * 2.0**-49
    return bool(((column - low <= noise) | (high - column <= noise)).all())


def _text_counts(column: Floats, rows: Rows) -> Counter[str]:
    """How often each text occurs. Empty cells count as ""."""
    codes: Ints = column[~np.isnan(column)].astype(np.int64)
    counts = Counter({"": len(column) - len(codes)})
    for code, count in zip(*(part.tolist() for part in np.unique(codes, return_counts=True)), strict=True):
        counts[rows.texts[code]] += count
    return +counts


def _commonest(counts: Counter[str], most: int) -> list[str]:
    ranked = sorted(counts, key=lambda text: (-counts[text], text))
    return [text for text in ranked[:most] if counts[text] >= _FEWEST_OCCURRENCES]


def _fit_category(feature: Feature, counts: Counter[str], most: int, weight: float) -> _Fitted:
    """That a value is missing often says something, so it is a level of its own. Failing that, the commonest."""
    present: Counter[str] = Counter()
    for text, count in counts.items():
        if not is_missing(text):
            present[level_of(text)] += count
    levels = _commonest(present, most)
    rare = sorted(map(digest_of, present.keys() - levels))
    levels += [""] * (present.total() < counts.total())
    feature = replace(feature, levels=tuple(levels), rare=tuple(rare))
    return _Fitted(feature, levels.index("") if "" in levels else 0, weight=weight * (feature.width > 1))


def _fit_text(feature: Feature, counts: Counter[str], most: int) -> _Fitted:
    documents: Counter[str] = Counter()
    for text, count in counts.items():
        documents.update(dict.fromkeys(words_of(text), count) if count > 1 else set(words_of(text)))
    words = _commonest(documents, most)
    idf = [1 + math.log((1 + counts.total()) / (1 + documents[word])) for word in words]
    return _Fitted(replace(feature, levels=tuple(words)), math.nan, idf=(*idf, 1.0))
