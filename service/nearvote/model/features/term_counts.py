"""Breaks texts into terms: their words, the runs of three letters in each word, and each pair of adjacent words.

The runs make `refund` like `refunded` and forgive a typing mistake, and the pairs keep a little of the order. In a run
all digits are alike, so that one phone number or price resembles another. A term is known by a hash, so that one which
training never saw needs no new column. The hashes are part of the model format.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from nearvote.model.arrays import Ints
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.features.words import words_of
from nearvote.model.points import Terms
from nearvote.model.search.copies import mixed

MOST_CHARACTERS = 100_000
"""The rest of a text is not read."""

WORD, LETTERS, PAIR = range(3)
KIND_MASK = 0b11
"""The bits of a key that say which of the three kinds its term is."""

_SPACE, _NEW_LINE, _ZERO = map(ord, " \n0")


def count_terms(texts: Sequence[str], seed: int) -> Terms:
    """How often each text has each term. With another `seed`, the same term has another key."""
    lines = "".join([f"{_spaced(text[:MOST_CHARACTERS])} \n" for text in texts])
    characters = np.frombuffer(lines.encode("utf-32-le", "surrogatepass"), np.uint32)
    entries = np.empty(2 * len(characters), np.int64)
    entries, counts = np.unique(entries[: _hash_terms(characters, seed, entries)], return_counts=True)
    return Terms.of(entries >> 32, entries.astype(np.uint32), counts.astype(np.float32), len(texts))


def _spaced(text: str) -> str:
    """A text without a word, such as `:-)`, is taken as it stands."""
    return " ".join(words_of(text) or text.split())


@step()
def _entry(row: int, state: Any, kind: int) -> int:
    return row << 32 | np.int64(mixed(state, kind) >> np.uint64(34)) << 2 | kind  # type: ignore[return-value]


@kernel(reads("uint32"), numba.int64, writes("int64"))
def _hash_terms(characters: Any, seed: int, entries: Ints) -> int:
    """Each word ends in a space, and each text in a new line. Writes row << 32 | key for each term, and counts them."""
    start = mixed(seed, 1)
    count, row, word, word_before, two_back, one_back = 0, 0, start, start, 0, _SPACE
    for character in characters:
        if character == _NEW_LINE:
            row, word_before = row + 1, start
            continue
        letter = _ZERO if _ZERO <= character <= _ZERO + 9 else character
        if one_back != _SPACE:
            entries[count] = _entry(row, mixed(mixed(mixed(start, two_back), one_back), letter), LETTERS)
            count += 1
        if character != _SPACE:
            word = mixed(word, character)
        elif one_back != _SPACE:
            entries[count] = _entry(row, word, WORD)
            count += 1
            if word_before != start:
                entries[count] = _entry(row, mixed(mixed(start, word_before), word), PAIR)
                count += 1
            word, word_before = start, word
        two_back, one_back = one_back, letter
    return count
