"""Fits calibration, costs, the novelty scale and the conformal thresholds to out-of-fold results."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.decision import Decision
from nearvote.model.estimate import Estimate
from nearvote.model.features.feature import ColumnValues
from nearvote.model.features.levels import Levels
from nearvote.model.rules import Rules
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.conformal import HeldOut, fit_conformal
from nearvote_client.errors import InvalidInputError, quoted

_QUANTILES = 1000
_KNOTS = 201
_FEWEST_FOR_ISOTONIC = 200
"""With fewer rows of a class than this, an isotonic fit follows noise, and a sigmoid does better."""
_RARELY = 0.01
_FLOOR = 1e-4
_NOTHING = np.empty((0, 0))


def fit_decision(
    training: TrainingSet,
    nearest: Floats,
    estimates: Sequence[Estimate],
    sample: Callable[[], Iterable[HeldOut]],
    doubt_is_remote: bool = False,
) -> Decision:
    """`estimates` are each fold's for all its held-out rows. Only calibration needs them."""
    options, calibration = training.options, _NOTHING
    if options.calibrate:
        targets, scores = training.held_out_targets, Estimate.joined(estimates).probabilities
        calibration = np.array([_calibrate(scores[:, code], targets == code) for code in range(scores.shape[1])])
    costs = parse_costs(options.costs, training.data.classes)
    stable = tuple(_stable_features(training))
    rules = Rules(
        max_novelty=options.max_novelty,
        min_confidence=options.min_confidence,
        stable_features=stable,
        doubt_is_remote=doubt_is_remote,
    )
    if doubt_is_remote:
        nearest = np.concatenate([rules.remoteness(block.estimate, block.nearest) for block in sample()])
    reference = np.quantile(nearest, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    decision = Decision(rules, reference, calibration, costs)
    conformal = fit_conformal(decision, sample(), options.coverage, classify=bool(training.data.classes))
    return replace(decision, rules=rules.model_copy(update={"conformal": conformal}))


def _stable_features(training: TrainingSet) -> Iterator[str]:
    """The categories in which a fold's held-out rows hardly ever have a level that its training rows lack.

    Prose is among them too, since a vote on a text of unknown words means nothing.
    """
    data = training.data
    yield from (feature.name for feature in data.schema.features if feature.is_prose)
    for place in np.flatnonzero(data.schema.has_levels):
        feature = data.schema.features[place]
        column = ColumnValues(data.rows.values[:, place], data.rows.texts)
        levels = np.nan_to_num(feature.identities(column)).astype(np.intp)
        unseen = [
            np.bincount(levels[train], minlength=levels.max() + 1)[levels[test]] == 0 for train, test in training.folds
        ]
        if np.concatenate(unseen).mean() <= _RARELY:
            yield feature.name


def check_new_classes(decision: Decision, known: Sequence[str], classes: Sequence[str]) -> None:
    """`classes` begins with those `known`."""
    if len(classes) > len(known) and (decision.calibration.size or decision.costs.size):
        raise InvalidInputError(
            f"class {quoted(classes[len(known)])} is new, so it has no calibration or cost; train again with it"
        )


def _calibrate(scores: Floats, is_class: Any) -> Floats:
    """The class's probability at each knot. Never quite 0, so that the classes can always be normalised."""
    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    knots, fewer = np.linspace(0, 1, _KNOTS), min(is_class.sum(), (~is_class).sum())
    if fewer >= _FEWEST_FOR_ISOTONIC:
        # Fitted at the knots that it is stored at, so that scores between two of them are not torn apart.
        snapped = np.round(scores * (_KNOTS - 1)) / (_KNOTS - 1)
        mapped = IsotonicRegression(out_of_bounds="clip").fit(snapped, is_class).predict(knots)
    elif fewer:
        mapped = (
            LogisticRegression(C=100).fit(scores[:, np.newaxis], is_class).predict_proba(knots[:, np.newaxis])[:, 1]
        )
    else:
        mapped = knots
    return np.maximum(mapped, _FLOOR)


def parse_costs(entries: Sequence[str], classes: Sequence[str]) -> Floats:
    """Actual x predicted, from `ACTUAL:PREDICTED=COST`. Labels may themselves hold `:` and `=`."""
    if not entries:
        return _NOTHING
    costs, known = 1 - np.eye(len(classes)), Levels(classes)
    for entry in (part for joined in entries for part in re.sub(r"(=[\d.]+)\s*,", "\\1\n", joined).splitlines()):
        pair, _, amount = entry.strip().rpartition("=")
        cuts = [(pair[:cut], pair[cut + 1 :]) for cut, letter in enumerate(pair) if letter == ":"]
        places = [(known.find(actual), known.find(predicted)) for actual, predicted in cuts]
        named = [pair for pair in places if None not in pair]
        cost = float(amount) if re.fullmatch(r"\d+\.?\d*(e\d+)?|\.\d+", amount) else math.nan
        if len(named) != 1 or not math.isfinite(cost):
            raise InvalidInputError(
                f"--costs takes ACTUAL:PREDICTED=COST with a cost of 0 or more, such as {classes[1]}:{classes[0]}=5; "
                f"got {quoted(entry)}"
            )
        costs[named[0]] = cost
    return costs
