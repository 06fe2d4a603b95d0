"""How well scores rank the rows of one class above the others.

scikit-learn has the same measures, and the tests compare with them. But to import it and to pass its checks for each
resample would take longer than all the rest of a small training.
"""

from typing import NamedTuple

import numpy as np

from nearvote.model.arrays import Bools, Floats, Ints


class Ranking(NamedTuple):
    """What each distinct score would flag as a threshold, from the highest down. Some row must be positive."""

    flagged: Ints
    found: Ints
    """The positive rows among those."""

    @classmethod
    def of(cls, is_positive: Bools, scores: Floats) -> "Ranking":
        order = np.argsort(-scores)
        last_of_ties = np.flatnonzero(np.append(np.diff(scores[order]), 1))
        return cls(last_of_ties + 1, np.cumsum(is_positive[order], dtype=np.int64)[last_of_ties])

    @property
    def precision(self) -> Floats:
        return self.found / self.flagged

    @property
    def recall(self) -> Floats:
        return self.found / self.found[-1]

    def average_precision(self) -> float:
        return float(np.sum(np.diff(self.recall, prepend=0) * self.precision))

    def roc_area(self) -> float:
        false_alarms = self.flagged - self.found
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, false_alarms / false_alarms[-1])))
