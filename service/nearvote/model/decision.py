"""What happens to an estimate before it is an answer: calibration, costs, novelty, review and conformal bounds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearvote.model.arrays import Bools, Floats, Int32s
from nearvote.model.conformal import label_sets
from nearvote.model.estimate import NO_VALUES, Estimate
from nearvote.model.rules import Rules
from nearvote.model.saved import Arrays
from nearvote_client.results import RowFeatures


@dataclass(frozen=True, eq=False)
class Decision:
    rules: Rules
    held_out_distances: Floats
    """Ascending quantiles of the remoteness of held-out rows."""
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
    def from_arrays(cls, rules: Rules, arrays: Arrays) -> "Decision":
        return cls(
            rules,
            held_out_distances=arrays["decision.held_out_distances"],
            calibration=arrays["decision.calibration"],
            costs=arrays["decision.costs"],
        )

    def decide(self, estimate: Estimate) -> Estimate:
        if self.calibration.size:
            probabilities = self._calibrated(estimate.probabilities)
            winners = (
                probabilities.argmax(axis=1).astype(np.int32) if self.rules.follows_calibration else estimate.winners
            )
            estimate = Estimate.of_classes(winners, probabilities)
        if self.costs.size:
            expected = (estimate.probabilities[:, np.newaxis] @ self.costs)[:, 0]
            as_cheap = expected[np.arange(len(expected)), estimate.winners] <= expected.min(axis=1) * (1 + 1e-12)
            cheapest = expected.argmin(axis=1).astype(np.int32)
            estimate = estimate._replace(winners=np.where(as_cheap, estimate.winners, cheapest))
        return estimate

    def review(self, estimate: Estimate, remoteness: Floats) -> tuple[Floats, Bools]:
        """Each row's novelty, and whether a person should look at it."""
        closer = self.held_out_distances.searchsorted(remoteness)
        novelty, too_novel = self._by_rank
        flagged = too_novel[closer]
        if self.rules.min_confidence:
            flagged |= estimate.probabilities[np.arange(len(closer)), estimate.winners] < self.rules.min_confidence
        return novelty[closer], flagged

    def bounds(self, estimate: Estimate, novelty: Floats) -> tuple[Floats, Floats, Bools]:
        """`lower`, `upper` and `in_set`, as a `Prediction` has them."""
        conformal = self.rules.conformal
        if conformal and len(estimate.winners):
            return NO_VALUES, NO_VALUES, label_sets(conformal, estimate.probabilities, novelty)
        lower, upper = conformal.interval(estimate) if conformal else (NO_VALUES, NO_VALUES)
        return lower, upper, np.empty((len(novelty), 0), np.bool_)

    def surprising(self, unseen: RowFeatures) -> list[int]:
        """The rows whose unseen levels are a reason for review."""
        stable = set(self.rules.stable_features)
        return [row for row, features in unseen.items() if not stable.isdisjoint(features)]

    def with_classes(self, kept: Int32s) -> "Decision":
        calibration = self.calibration[kept] if self.calibration.size else self.calibration
        return replace(
            self, calibration=calibration, costs=self.costs[np.ix_(kept, kept)] if self.costs.size else self.costs
        )

    @cached_property
    def _by_rank(self) -> tuple[Floats, Bools]:
        novelty = 100 * np.arange(len(self.held_out_distances) + 1) / len(self.held_out_distances)
        return novelty, novelty > self.rules.max_novelty

    def _calibrated(self, scores: Floats) -> Floats:
        classes, spans = np.arange(len(self.calibration)), self.calibration.shape[1] - 1
        knots = np.minimum((scores * spans).astype(np.intp), spans - 1)
        below, above = self.calibration[classes, knots], self.calibration[classes, knots + 1]
        mapped = below + (above - below) * (scores * spans - knots)
        return mapped / mapped.sum(axis=1, keepdims=True)
