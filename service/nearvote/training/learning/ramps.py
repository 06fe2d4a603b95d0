"""The inputs of the network. Each is a ramp, which rises over one range of an encoded column and is flat elsewhere.

A number gets one long ramp, which is its standard score without the wild values, and a short one for each quantile
bin. A weighted sum of them can follow any shape, as a tree can.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearvote.model.arrays import Float32s, Floats, Ints
from nearvote.model.features.encoder import Encoder
from nearvote.model.projections.network import Network

_MOST_BINS = 40
_BINS_OF_ALL_COLUMNS = 600
_BINS_SIZE = 2.0
"""A column's short ramps together count about as much as its long one."""
_WORD_SIZE = 3.0


class _Ramp(NamedTuple):
    low: float
    high: float
    rise: float


@dataclass(frozen=True, eq=False)
class Ramps:
    counts: Ints
    """For each column, the number of its ramps. The next four have an entry for each ramp."""
    lows: Float32s
    highs: Float32s
    slopes: Float32s
    centers: Float32s
    per_deviation: Float32s
    """As a `Network` has it."""

    @classmethod
    def of(cls, encoder: Encoder, points: Float32s) -> "Ramps":
        is_word = np.repeat([feature.is_sparse for feature in encoder.schema.features], np.diff(encoder.starts))
        columns = np.ascontiguousarray(points.T)
        is_number = ~is_word & np.array([len(np.unique(column)) > 2 for column in columns])
        bins = int(np.clip(_BINS_OF_ALL_COLUMNS // max(is_number.sum(), 1), 1, _MOST_BINS))
        by_column, per_deviation = list[list[_Ramp]](), np.zeros(len(columns), np.float32)
        for place, column in enumerate(columns):
            low, high = float(column.min()), float(column.max())
            if low == high:
                by_column.append([])
            elif is_word[place]:
                by_column.append([_Ramp(low, high, _WORD_SIZE * (high - low))])
            elif is_number[place]:
                tame = _without_wild_values(column.astype(np.float64))
                by_column.append(
                    [_Ramp(tame.min(), tame.max(), np.ptp(tame) / tame.std()), *_short_ramps(column, bins)]
                )
                per_deviation[place] = 1 / tame.std()
            else:
                by_column.append([_Ramp(low, high, 1.0)])
                per_deviation[place] = 1 / (high - low)
        counts = np.array(list(map(len, by_column)))
        lows, highs, rises = (
            np.array([ramp for ramps in by_column for ramp in ramps], np.float32).reshape(-1, 3).T.copy()
        )
        centers = np.clip(np.repeat(points, counts, axis=1), lows, highs).mean(axis=0, dtype=np.float64)
        slopes = np.divide(rises, highs - lows, out=np.zeros_like(rises), where=highs > lows)
        return cls(counts, lows, highs, slopes, centers.astype(np.float32), per_deviation)

    def inputs(self, points: Float32s) -> Float32s:
        """Rows x ramps, each with a mean of 0."""
        inputs = np.repeat(points, self.counts, axis=1)
        np.maximum(inputs, self.lows, out=inputs)
        np.minimum(inputs, self.highs, out=inputs)
        inputs -= self.centers
        inputs *= self.slopes
        return inputs

    def network(self, weights: Floats, bias: Floats, output: Floats) -> Network:
        """What gives `inputs @ weights + bias` with one curve for each column, and then `output` on the hidden part."""
        knots, heights = [], []
        for own in np.split(np.arange(len(self.lows)), np.cumsum(self.counts)[:-1]):
            knots.append(np.union1d(self.lows[own], self.highs[own]))
            places = np.append(knots[-1], 0)[:, np.newaxis].astype(np.float64)
            inputs = (np.clip(places, self.lows[own], self.highs[own]) - self.centers[own]) * self.slopes[own]
            sums = inputs @ weights[own]
            heights.append(sums[:-1] - sums[-1])
            bias = bias + sums[-1]
        return Network(
            starts=np.cumsum([0, *map(len, knots)]),
            knots=np.concatenate(knots),
            heights=np.concatenate(heights).astype(np.float32),
            bias=bias.astype(np.float32),
            output=output.astype(np.float32),
            per_deviation=self.per_deviation,
        )


def _without_wild_values(column: Floats) -> Floats:
    """Clipped at its outer thousandths, and then at four standard deviations."""
    trimmed = np.clip(column, *np.quantile(column, [0.001, 0.999]))
    trimmed = trimmed if np.ptp(trimmed) else column
    return np.clip(trimmed, trimmed.mean() - 4 * trimmed.std(), trimmed.mean() + 4 * trimmed.std())


def _short_ramps(column: Float32s, bins: int) -> Iterator[_Ramp]:
    """Each rises by the root of the share of rows that it passes. A much-repeated value does not use up the bins."""
    values, counts = np.unique(column, return_counts=True)
    capped = np.cumsum(np.minimum(counts, len(column) / bins / 2))
    edges = np.unique([0, *np.searchsorted(capped, np.linspace(0, capped[-1], bins + 1)[1:-1]), len(values) - 1])
    ranks = (np.cumsum(counts) - counts / 2) / len(column)
    for low, high in pairwise(edges):
        yield _Ramp(values[low], values[high], _BINS_SIZE * np.sqrt(ranks[high] - ranks[low]))
