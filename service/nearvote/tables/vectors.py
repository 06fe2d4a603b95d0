"""Recognises a column of vectors: lists of numbers that have one length."""

import re
from collections import Counter

from nearvote.model.features.cells import is_missing
from nearvote.model.features.vector_texts import numbers_in
from nearvote.tables.column import Column

_EXAMPLES = 200
_LEAST_SHARE = 0.9
_LIKE_A_LIST = re.compile(r"[\[(]\s*-?[0-9][^\])]*[\])]")


def vector_length(column: Column) -> int:
    """It is 0 unless nearly all cells have it. The other cells are then mistakes, which reading will refuse."""
    has_brackets = column.is_text and not column.is_plain and column.cells.str.contains(r"^\s*\[").any()
    if not (column.holds_lists or has_brackets):
        return 0
    examples = _examples_in(column)
    for length, count in Counter(map(_length_of, examples)).most_common(1):
        # Texts such as [3] are more likely a reference or a code.
        is_long_enough = length > (0 if column.holds_lists else 1)
        if is_long_enough and (count >= _LEAST_SHARE * len(examples) or len(examples) - 1 == count > 1):
            return length
    return 0


def why_no_vector(column: Column) -> str:
    """For a column that is no vector although most of its cells look like lists of numbers. Otherwise it is empty."""
    examples = _examples_in(column)
    lists = [text for text in examples if column.holds_lists or _LIKE_A_LIST.fullmatch(text)]
    if 2 * len(lists) <= len(examples):
        return ""
    lengths = [length for length, _ in Counter(map(_length_of, lists)).most_common(2)]
    if len(lengths) == 2 and all(lengths):
        return f"no vector, since some lists have {lengths[0]:,} numbers and some {lengths[1]:,}"
    if any("..." in text for text in lists):
        return 'no vector, since its lists were saved with "..." in place of numbers'
    return "no vector, which is written as in [0.1, 0.2]"


def _examples_in(column: Column) -> list[str]:
    texts = column.texts.drop_nulls()
    return [text for text in texts.gather_every(1 + len(texts) // _EXAMPLES) if not is_missing(text)]


def _length_of(text: str) -> int:
    try:
        return len(numbers_in(text))
    except ValueError:
        return 0
