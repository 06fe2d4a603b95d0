"""What happens to an estimate before it is an answer: calibration, costs, novelty and the review flag."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearvote.model.arrays import Bools, Floats
from nearvote.model.estimate import Estimate
from nearvote.model.saved import Arrays


@dataclass(frozen=True, eq=False)
class Decision:
    max_novelty: float
    min_confidence: float
    held_out_distances: Floats
    """Ascending quantiles of the distance from a held-out row to its nearest training row."""
    calibration: Floats
    """Classes x knots: each class's probability at evenly spaced scores from 0 to 1. May be empty."""
    costs: Floats
    """Actual x predicted. May be empty."""

    def to_arrays(self) -> Arrays:
        return {
            "decision.held_out_distances": self.held_out_distances,
            "decision.calibration": self.calibration,
            "decision.costs": self.costs,
        }

    @classmethod
    def from_arrays(cls, max_novelty: float, min_confidence: float, arrays: Arrays) -> "Decision":
        return cls(
            max_novelty,
            min_confidence,
            held_out_distances=arrays["decision.held_out_distances"],
            calibration=arrays["decision.calibration"],
            costs=arrays["decision.costs"],
        )

    def decide(self, estimate: Estimate) -> Estimate:
        if self.calibration.size:
            estimate = estimate._replace(probabilities=self._calibrated(estimate.probabilities))
        if self.costs.size:
            expected = (estimate.probabilities[:, np.newaxis] @ self.costs)[:, 0]
            as_cheap = expected[np.arange(len(expected)), estimate.winners] <= expected.min(axis=1) * (1 + 1e-12)
            cheapest = expected.argmin(axis=1).astype(np.int32)
            estimate = estimate._replace(winners=np.where(as_cheap, estimate.winners, cheapest))
        return estimate

    def review(self, estimate: Estimate, nearest: Floats) -> tuple[Floats, Bools]:
        """Each row's novelty, and whether a person should look at it."""
        closer = self.held_out_distances.searchsorted(nearest)
        novelty, too_novel = self._by_rank
        flagged = too_novel[closer]
        if self.min_confidence:
            flagged |= estimate.probabilities[np.arange(len(nearest)), estimate.winners] < self.min_confidence
        return novelty[closer], flagged

    @cached_property
    def _by_rank(self) -> tuple[Floats, Bools]:
        novelty = 100 * np.arange(len(self.held_out_distances) + 1) / len(self.held_out_distances)
        return novelty, novelty > self.max_novelty

    def _calibrated(self, scores: Floats) -> Floats:
        classes, spans = np.arange(len(self.calibration)), self.calibration.shape[1] - 1
        knots = np.minimum((scores * spans).astype(np.intp), spans - 1)
        below, above = self.calibration[classes, knots], self.calibration[classes, knots + 1]
        mapped = below + (above - below) * (scores * spans - knots)
        return mapped / mapped.sum(axis=1, keepdims=True)
