"""The thresholds of a decision, as the manifest holds them. Reading them loads no kernel."""

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.estimate import Estimate
from nearvote.model.saved import Record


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


class Rules(Record):
    """The parts of a decision that are no arrays."""

    max_novelty: float
    min_confidence: float
    follows_calibration: bool = True
    """Whether the label is the likeliest class after calibration. In format 1 it stays the vote's."""
    stable_features: tuple[str, ...] = ()
    """Those in which validation hardly met an unseen level, so that one is a reason for review."""
    conformal: Conformal | None = None
    """Format 1 has none."""
    doubt_is_remote: bool = False
    """Whether a split vote adds to novelty. A message of an unknown class lands between several known ones."""

    def remoteness(self, vote: Estimate, nearest: Floats) -> Floats:
        """What novelty ranks rows by. `vote` is as the predictor gave it, and `nearest` the least distance."""
        return nearest / np.sqrt(vote.probabilities.max(axis=1)) if self.doubt_is_remote else nearest
