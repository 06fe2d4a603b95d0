"""Confusion matrices, which stay readable by pooling the rarest of many classes.

One pooled class taken for another is a mistake, so it goes into a last column of its own and not onto the diagonal.
"""

from collections.abc import Sequence

import numpy as np

from nearvote.evaluation.measures import Array, count_each
from nearvote.model.arrays import Ints

SHOWN_CLASSES = 30
"""At most this many rows of a matrix stand for the model's classes."""

ANOTHER = "(another of those)"


def shown_classes(counts: Array) -> Ints:
    """Each class's row in a confusion matrix."""
    if len(counts) <= SHOWN_CLASSES:
        return np.arange(len(counts))
    rows = np.full(len(counts), SHOWN_CLASSES - 1)
    rows[np.sort(np.argsort(-counts, kind="stable")[: SHOWN_CLASSES - 1])] = np.arange(SHOWN_CLASSES - 1)
    return rows


def shown_labels(classes: Sequence[str], shown: Ints) -> list[str]:
    members = [np.flatnonzero(shown == row) for row in range(shown.max() + 1)]
    return [classes[codes[0]] if len(codes) == 1 else f"({len(codes):,} others)" for codes in members]


def matrix_labels(classes: Sequence[str], shown: Ints) -> list[str]:
    return shown_labels(classes, shown) + ([ANOTHER] if len(shown) > SHOWN_CLASSES else [])


def matrix_size(shown: Ints) -> int:
    return SHOWN_CLASSES + 1 if len(shown) > SHOWN_CLASSES else len(shown)


def shown_answers(targets: Array, winners: Array, shown: Ints) -> Ints:
    """Each answer's column."""
    columns = shown[winners]
    if len(shown) <= SHOWN_CLASSES:
        return columns
    return np.where((columns == shown[targets]) & (winners != targets), SHOWN_CLASSES, columns)


def confusion_of(targets: Array, winners: Array, shown: Ints) -> Ints:
    """Candidates x actual x predicted."""
    size = matrix_size(shown)
    cells = shown[targets] * size + shown_answers(targets, winners, shown)
    return count_each(cells, size * size).reshape(-1, size, size)
