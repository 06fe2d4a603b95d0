"""How often the conformal intervals or label sets hold the truth, and how large they are."""

from typing import NamedTuple

import numpy as np

from nearvote.evaluation.measures import Array
from nearvote.model.arrays import Bools, Floats, Ints
from nearvote_client.results import Prediction


class Checks(NamedTuple):
    """What each row's answer says besides its estimate, held against the row's target."""

    flagged: Bools
    covered: Bools
    size: Floats
    """The width of its interval, or the number of labels in its set."""

    @classmethod
    def of(cls, targets: Array, prediction: Prediction) -> "Checks":
        """A class that the model lacks is in no set. For a model without conformal output, nothing is covered."""
        covered, size = np.zeros(len(targets), np.bool_), np.zeros(len(targets))
        if prediction.in_set.size:
            known = np.flatnonzero(targets < len(prediction.classes))
            covered[known], size = prediction.in_set[known, targets[known]], prediction.in_set.sum(axis=1)
        elif len(prediction.lower):
            covered = (prediction.lower <= targets) & (targets <= prediction.upper)
            size = prediction.upper - prediction.lower
        return cls(prediction.needs_review, covered, size)

    def take(self, rows: Ints) -> "Checks":
        return Checks(self.flagged[rows], self.covered[rows], self.size[rows])
