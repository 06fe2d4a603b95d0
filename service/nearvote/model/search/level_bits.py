"""The levels of categories as bits, for the pruned search.

A level's column holds either 0 or its feature's weight, so a row needs one bit for it. Columns with the same weight
share words of 32 bits, and what they add to a distance is a count of the bits that differ. A box knows which bits any
of its rows has, so it is out of reach once it lacks too many of the query's levels.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Float32s, Int32s, Ints
from nearvote.model.compiled import fields, kernel, reads, step, writes
from nearvote.model.search.lanes import LANES, count_bits, count_common, count_different, larger, load, repeat

Words = NDArray[np.uint32]

_BITS = 32
_FEWEST_COLUMNS = 4
_SAMPLE_ROWS = 256
_LEAST_COST_TO_SORT_BY = 0.1
"""As a share of the variance along the widest axis. A category that counts less does not order the rows,
since that would part rows which are close in their numeric columns.
"""


class LevelBits(NamedTuple):
    columns: Int32s
    """Words x 32: the column that each bit stands for, or -1."""
    values: Float32s
    """For each word, the value of a column whose bit is set."""
    costs: Float32s
    """For each word, what a bit that differs adds to a rough distance."""
    leaves: Words
    """Leaves x words x LANES."""
    unions: Words
    """Nodes x words x LANES: the bits that any row of each child has."""
    least_sizes: Float32s
    """Nodes x LANES: the least size of any row of each child."""

    def other_columns(self, width: int) -> Ints:
        return np.delete(np.arange(width), self.columns[self.columns >= 0])

    def words_of(self, vectors: Float32s, rows: Ints) -> Words | None:
        """Rows x words, or None if any of the rows has a value in these columns that a bit cannot stand for."""
        words = np.empty((len(rows), len(self.values)), np.uint32)
        return words if not words.size or _pack(vectors, rows, self.columns, self.values, words) else None

    def sizes_of(self, words: Words) -> Float32s:
        """A row's size is the summed cost of its set bits, rounded down by more than the search's sums can be off."""
        sizes = np.bitwise_count(words) @ self.costs.astype(np.float64)
        return (sizes * (1 - (len(self.costs) + 4) * 2.0**-22)).astype(np.float32)

    def ranks_of(self, words: Words, widest_variance: float) -> Ints:
        """Numbers the rows' combinations of levels in dictionary order, so that like ones are close together."""
        weighty = words[:, self.costs >= _LEAST_COST_TO_SORT_BY * widest_variance]
        ranks = np.zeros(len(words), np.int64)
        for word in weighty.T:
            ranks = np.unique(ranks << _BITS | word, return_inverse=True)[1]
        return ranks


NO_LEVELS = LevelBits(
    np.empty((0, _BITS), np.int32),
    np.empty(0, np.float32),
    np.empty(0, np.float32),
    np.empty((0, 0, LANES), np.uint32),
    np.empty((0, 0, LANES), np.uint32),
    np.empty((0, LANES), np.float32),
)

LEVEL_BITS = fields(
    LevelBits,
    columns=reads("int32", 2),
    values=reads("float32"),
    costs=reads("float32"),
    leaves=reads("uint32", 3),
    unions=reads("uint32", 3),
    least_sizes=reads("float32", 2),
)


def find_levels(vectors: Float32s, manhattan: bool) -> LevelBits:
    """Gives bits to the columns that can take them, but has no leaves or boxes yet.

    The weightiest come first, and among those the columns that divide the rows most evenly.
    """
    if not _single_values(vectors[:: -(-len(vectors) // _SAMPLE_ROWS)].copy())[0].any():
        return NO_LEVELS
    values, counts = _single_values(vectors)
    columns = np.lexsort((np.abs(2 * counts - len(vectors)), -values))[: np.count_nonzero(values)]
    columns = columns[: vectors.shape[1] - 1]  # A tree needs at least one axis.
    words = []
    for alike in np.split(columns, 1 + np.flatnonzero(np.diff(values[columns]))):
        if len(alike) > 1:
            words += list(np.pad(alike, (0, -len(alike) % _BITS), constant_values=-1).reshape(-1, _BITS))
    by_word = np.array(words, np.int32).reshape(-1, _BITS)
    if np.count_nonzero(by_word >= 0) < _FEWEST_COLUMNS:
        return NO_LEVELS
    values = values[by_word[:, 0]]
    return NO_LEVELS._replace(columns=by_word, values=values, costs=values if manhattan else values * values)


def _single_values(vectors: Float32s) -> tuple[Float32s, Int32s]:
    """For each column, its one positive value if all its others are 0, and else 0. Also how many rows are not 0."""
    width = vectors.shape[1]
    lows, highs, counts = np.full(width, np.inf, np.float32), np.zeros(width, np.float32), np.zeros(width, np.int32)
    _survey(vectors, lows, highs, counts)
    return np.where(lows == highs, highs, np.float32(0)), counts


@kernel(reads("float32", 2), writes("float32"), writes("float32"), writes("int32"))
def _survey(vectors: Float32s, lows: Float32s, highs: Float32s, counts: Int32s) -> None:
    for vector in vectors:
        for column in range(len(vector)):
            value = vector[column]
            lows[column] = value if value != 0 and value < lows[column] else lows[column]
            highs[column] = value if value > highs[column] else highs[column]
            counts[column] += value != 0


@kernel(reads("float32", 2), reads("int64"), reads("int32", 2), reads("float32"), writes("uint32", 2))
def _pack(vectors: Float32s, rows: Ints, columns: Int32s, values: Float32s, words: Words) -> bool:
    """A word's first column gets its highest bit. Returns whether the bits stand for the values exactly."""
    odd_values = 0
    for place in range(len(rows)):
        vector = vectors[rows[place]]
        for word in range(len(values)):
            bits = 0
            for bit in range(_BITS):
                if columns[word, bit] < 0:
                    break
                value = vector[np.uint32(columns[word, bit])]
                bits |= int(value != 0) << (_BITS - 1 - bit)
                odd_values += (value != 0) & (value != values[word])
            words[place, word] = bits
    return odd_values == 0


@step()
def level_distances(query: Words, costs: Float32s, leaf: Words) -> Any:
    """What the levels add to the rough distance of each row of a leaf."""
    totals = repeat(0)
    for word in range(len(query)):
        totals = totals + repeat(costs[word]) * count_different(leaf[word], query[word])
    return totals


@step()
def level_bounds(query: Words, costs: Float32s, unions: Words, least_sizes: Float32s) -> Any:
    """The least that the levels add for any row of each box.

    The query's bits that a box lacks surely differ. And if a row has more bits than it can share, so do those.
    """
    if not len(query):
        return repeat(0)
    lacking = shared = repeat(0)
    for word in range(len(query)):
        cost, common = repeat(costs[word]), count_common(unions[word], query[word])
        lacking = lacking + cost * (repeat(np.float32(count_bits(query[word]))) - common)
        shared = shared + cost * common
    return lacking + larger(load(least_sizes) - shared, repeat(0))


@step()
def count_absent(unions: Words) -> Any:
    """For each box, how many bits none of its rows has."""
    counts = repeat(0)
    for word in range(len(unions)):
        counts = counts + count_different(unions[word], np.uint32(2**_BITS - 1))
    return counts


@step()
def likeliest_node(query: Words, leaves: Words) -> int:
    """The parent of leaves among whose rows the query's levels would be sorted, or -1 if there are no levels.

    It is only a hint, since the rows are sorted by their weighty words alone.
    """
    node, span = 0, -(-len(leaves) // LANES)
    while span > 1:
        half, comes_first = span // 2, True
        for word in range(len(query) - 1, -1, -1):
            theirs = leaves[(node + half) * LANES, word, 0]
            comes_first = (theirs < query[word]) | ((theirs == query[word]) & comes_first)
        node, span = node + half * comes_first, span - half
    return node if span else -1
