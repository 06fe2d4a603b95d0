"""Recognises a column of vectors: lists of numbers that have one length."""

from collections import Counter

from nearvote.model.features.cells import is_missing
from nearvote.model.features.vector_texts import numbers_in
from nearvote.tables.column import Column

_EXAMPLES = 200
_LEAST_SHARE = 0.9


def vector_length(column: Column) -> int:
    """It is 0 unless nearly all cells have it. The other cells are then mistakes, which reading will refuse."""
    has_brackets = column.is_text and not column.is_plain and column.cells.str.contains(r"^\s*\[").any()
    if not (column.holds_lists or has_brackets):
        return 0
    texts = column.texts.drop_nulls()
    examples = [text for text in texts.gather_every(1 + len(texts) // _EXAMPLES) if not is_missing(text)]
    for length, count in Counter(map(_length_of, examples)).most_common(1):
        # Texts such as [3] are more likely a reference or a code.
        is_long_enough = length > (0 if column.holds_lists else 1)
        if is_long_enough and (count >= _LEAST_SHARE * len(examples) or len(examples) - 1 == count > 1):
            return length
    return 0


def _length_of(text: str) -> int:
    try:
        return len(numbers_in(text))
    except ValueError:
        return 0
