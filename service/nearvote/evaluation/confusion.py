"""Confusion matrices, which stay readable by pooling the rarest of many classes."""

from collections.abc import Sequence

import numpy as np

from nearvote.evaluation.measures import Array, count_each
from nearvote.model.arrays import Ints

SHOWN_CLASSES = 30
"""A matrix has at most this many rows and columns."""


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


def confusion_of(targets: Array, winners: Array, shown: Ints) -> Ints:
    """Candidates x actual x predicted."""
    size = int(shown.max()) + 1
    return count_each(shown[targets] * size + shown[winners], size * size).reshape(-1, size, size)
