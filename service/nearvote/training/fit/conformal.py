"""Sets the conformal thresholds from held-out rows."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.conformal import conformity
from nearvote.model.decision import Decision
from nearvote.model.estimate import Estimate
from nearvote.model.rules import Conformal

_SPREAD_SHARES = np.linspace(0.1, 0.9, 9)
"""How much of an interval's width may follow the neighbours' spread. The rest is the same for all rows."""


class HeldOut(NamedTuple):
    """Some rows, each answered by a model that did not learn from it."""

    targets: Any
    estimate: Estimate
    nearest: Floats
    """The distance to the nearest training row."""


def fit_conformal(decision: Decision, blocks: Iterable[HeldOut], coverage: float, classify: bool) -> Conformal:
    if classify:
        conformities = np.concatenate([_conformity_of_truth(decision, block) for block in blocks])
        return Conformal(coverage=coverage, least_conformity=-_covering(-conformities, coverage))
    pairs = [(np.abs(block.targets - block.estimate.values), block.estimate.spread) for block in blocks]
    errors, spread = map(np.concatenate, zip(*pairs, strict=True))
    return _narrowest_intervals(errors, spread, coverage)


def conformal_notes(coverage: float, held_out_rows: int) -> list[str]:
    if _rank(held_out_rows, coverage) <= held_out_rows:
        return []
    most = held_out_rows / (held_out_rows + 1)
    return [f"{held_out_rows:,} validated rows can promise a coverage of only {most:.1%}, not {coverage:.1%}."]


def _conformity_of_truth(decision: Decision, block: HeldOut) -> Floats:
    estimate = decision.decide(block.estimate)
    novelty, _ = decision.review(estimate, decision.rules.remoteness(block.estimate, block.nearest))
    return conformity(estimate.probabilities[np.arange(len(novelty)), block.targets], novelty)


def _narrowest_intervals(errors: Floats, spread: Floats, coverage: float) -> Conformal:
    constant, typical = _covering(errors, coverage), float(spread.mean())
    if typical <= 1e-9 * constant:  # As with one neighbour, the spread says nothing.
        return Conformal(coverage=coverage, base=constant)
    # Each scale has a mean of 1, so its quantile is also the mean reach of its intervals.
    reach, share = min(
        (_covering(errors / (1 - share + share * spread / typical), coverage), share)
        for share in _SPREAD_SHARES.tolist()
    )
    return Conformal(coverage=coverage, base=reach * (1 - share), per_spread=reach * share / typical)


def _covering(scores: Floats, coverage: float) -> float:
    """The bound that a new row's score stays within with that probability, or else the largest score."""
    return float(np.sort(scores)[min(_rank(len(scores), coverage), len(scores)) - 1])


def _rank(count: int, coverage: float) -> int:
    return max(1, math.ceil((count + 1) * coverage - 1e-9))
