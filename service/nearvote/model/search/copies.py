"""Finds the rows that hold the same point, so that a search has to look at only one of them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearvote.model.arrays import Digests, Float32s, Int32s, Ints
from nearvote.model.compiled import kernel, reads, step, writes

_FEWEST_CHAINED_COPIES = 8
"""Chains cost a look-up for every candidate, so rarer copies are chained only in a table that is mostly copies."""


def row_hashes(matrix: Any) -> Digests:
    """A hash of the bits of each row."""
    hashes = np.empty(len(matrix), np.uint64)
    _hash_rows(np.ascontiguousarray(matrix).view(np.uint32), hashes)
    return hashes


def count_distinct(hashes: Digests) -> int:
    """By sorting, which for many distinct values is several times quicker than `numpy.unique`."""
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))


def are_few_combinations(distinct: int, rows: int, levels: Iterable[int]) -> bool:
    """Whether equal rows arise by chance, and so are no copies. `levels` has each feature's number of values."""
    if 2 * distinct >= rows:
        return False
    counts = list(levels)
    return distinct < 10 or bool(np.median(counts) <= max(20, distinct / 2) and math.prod(counts) <= rows)


def equal_rows(matrix: Any) -> Ints:
    """Number the rows so that two get the same number exactly if they hold the same bits."""
    words = np.ascontiguousarray(matrix).view(np.uint32)
    order = np.argsort(row_hashes(matrix))
    numbers = np.empty(len(words), np.int64)
    _number_runs(words, order, numbers)
    return numbers


def chain_copies(vectors: Float32s) -> Int32s:
    """For each row of a much-repeated point, the next row with that point, or -1. Empty if there is no such point."""
    numbers = equal_rows(vectors)
    counts = np.bincount(numbers)
    is_mostly_copies = len(counts) < len(vectors) / 2
    repeated = np.flatnonzero(counts[numbers] >= (2 if is_mostly_copies else _FEWEST_CHAINED_COPIES))
    repeated = repeated[np.argsort(numbers[repeated], kind="stable")]
    next_copy = np.full(len(vectors) if len(repeated) else 0, -1, np.int32)
    linked = numbers[repeated[:-1]] == numbers[repeated[1:]]
    next_copy[repeated[:-1][linked]] = repeated[1:][linked]
    return next_copy


@step()
def mixed(state: Any, value: Any) -> Any:
    """The state of a 64-bit hash after it has taken in one more value. It is part of the model format."""
    product = (np.uint64(state) ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return (product ^ (product >> np.uint64(32))) + np.uint64(1)


@kernel(reads("uint32", 2), writes("uint64"))
def _hash_rows(words: Any, hashes: Any) -> None:
    for row in range(len(words)):
        state = np.uint64(0)
        for word in words[row]:
            state = mixed(state, word)
        hashes[row] = state


@kernel(reads("uint32", 2), reads("int64"), writes("int64"))
def _number_runs(words: Any, order: Ints, numbers: Ints) -> None:
    number = 0
    for place in range(len(order)):
        row, before = order[place], order[max(place - 1, 0)]
        for column in range(words.shape[1]):
            if words[row, column] != words[before, column]:
                number += 1
                break
        numbers[row] = number
