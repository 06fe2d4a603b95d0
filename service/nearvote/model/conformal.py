"""Conformal output: an interval for a quantity, or a set of labels, that holds the truth for a given share of rows."""

from typing import Any

import numba
import numpy as np

from nearvote.model.arrays import Bools, Floats
from nearvote.model.compiled import kernel, reads, step, writes
from nearvote.model.estimate import Estimate
from nearvote.model.saved import Record

_TIE_BREAK = 1e-11
_UNSURE = 0.45
"""It is not quite one half, since an even vote gives exactly that, and its ties must be broken too."""


class Conformal(Record):
    """Its figures are quantiles of out-of-fold predictions. Those of the other task are 0."""

    coverage: float
    """The share that was asked for."""
    least_conformity: float = 0.0
    """A label is in the set if its `conformity` is at least this."""
    base: float = 0.0
    per_spread: float = 0.0
    """An interval reaches `base + per_spread * spread` to either side of the value."""

    def interval(self, estimate: Estimate) -> tuple[Floats, Floats]:
        reach = self.base + self.per_spread * estimate.spread
        return estimate.values - reach, estimate.values + reach

    def label_sets(self, probabilities: Floats, novelty: Floats) -> Bools:
        """Rows x classes."""
        in_set = np.empty(probabilities.shape, np.bool_)
        _mark_sets(probabilities, novelty, self.least_conformity, in_set)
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
