"""Conformal sets of labels, which hold the true one for a given share of rows."""

from typing import Any

import numba
import numpy as np

from nearvote.model.arrays import Bools, Floats
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.rules import Conformal

_TIE_BREAK = 1e-11
_UNSURE = 0.45
"""It is not quite one half, since an even vote gives exactly that, and its ties must be broken too."""


def label_sets(conformal: Conformal, probabilities: Floats, novelty: Floats) -> Bools:
    """Rows x classes."""
    in_set = np.empty(probabilities.shape, np.bool_)
    _mark_sets(probabilities, novelty, conformal.least_conformity, in_set)
    return in_set


def conformity(probability: Any, novelty: Any) -> Any:
    """A label's probability, moved very slightly towards doubt for a novel row.

    A vote of few neighbours gives few distinct probabilities. Without the tie-break, a threshold would take all
    rows that share one of them or none, and could miss the coverage by many points.
    """
    return probability + _TIE_BREAK * novelty * (_UNSURE - probability)


_conformity = step()(conformity)


@kernel(reads("float64", 2), reads("float64"), numba.float64, writes("boolean", 2))
def _mark_sets(probabilities: Floats, novelty: Floats, least: float, in_set: Bools) -> None:
    for row in range(len(probabilities)):
        for label in range(probabilities.shape[1]):
            in_set[row, label] = _conformity(probabilities[row, label], novelty[row]) >= least
