"""Scores the current version and a new one on the same rows, in a way that is fair to both."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearvote.evaluation.scorer import baseline
from nearvote.evaluation.scores import FIGURES, SCORES, Figure
from nearvote.model.arrays import Ints
from nearvote.model.estimate import Estimate
from nearvote.model.model import Model
from nearvote.model.seen import Marks
from nearvote.results import SavedScores
from nearvote.training.data.columns import keys_of, rows_from
from nearvote.training.trainer import Trained
from nearvote.training.trial import Trial
from nearvote_client.errors import InvalidInputError

_STANDARD_ERRORS = 3.5
"""Of two equally good versions, about one pair in a thousand differs by more."""
FEWEST_ROWS = 50


class Paired(NamedTuple):
    """Two versions' scores on the same rows, which neither has learnt from."""

    figure: Figure
    rows: int
    current: float
    new: float
    baseline: float
    standard_error: float
    """Of the difference."""

    def gain(self, standard_errors: float = 0) -> float:
        difference = self.current - self.new if self.figure.lower_is_better else self.new - self.current
        return difference + standard_errors * self.standard_error

    @property
    def skill(self) -> float:
        """How far the current version is from the baseline."""
        return abs(self.current - self.baseline)

    @property
    def is_clearly_worse(self) -> bool:
        error = self.current if self.figure.lower_is_better else 1 - self.current
        return (
            self.rows >= FEWEST_ROWS and self.gain(_STANDARD_ERRORS) < 0 and self.gain() < -0.1 * min(self.skill, error)
        )

    @property
    def is_clearly_better(self) -> bool:
        return self.rows >= FEWEST_ROWS and self.gain(-_STANDARD_ERRORS) > 0


def score_both(trained: Trained, current: Model, scores: SavedScores) -> Paired | None:
    trial = trained.trial
    assert trial is not None
    try:
        rows, theirs = _answers_unaided(current, trial)
    except InvalidInputError:  # It cannot read these rows, or too few of its own would be left.
        return None
    if not len(rows):
        return None
    targets, batches, costs = trial.targets[rows], trial.batches[rows], trained.model.decision.costs
    score = SCORES[scores["cv"]["name"]]

    def measure(estimate: Estimate, kept: Ints) -> float:
        if costs.size:  # A class that only the current version has costs as much as the dearest mistake.
            padded = np.pad(costs, ((0, 0), (0, 1)), constant_values=costs.max())
            return float(padded[targets[kept], estimate.winners[kept]].mean())
        return score.of(targets[kept], estimate.take(kept), scores["positive"])

    ours, everything = trial.answers.take(rows), np.arange(len(rows))
    plain = baseline(scores["prior"], bool(trial.classes), len(rows))
    values = [measure(each, everything) for each in (theirs, ours, plain)]
    error = _jackknife(lambda kept: measure(ours, kept) - measure(theirs, kept), batches)
    figure = FIGURES["expected_cost"] if costs.size else score
    if not np.isfinite([*values, error]).all():
        return None
    return Paired(figure, len(rows), values[0], values[1], values[2], error)


def _answers_unaided(current: Model, trial: Trial) -> tuple[Ints, Estimate]:
    """The trial's rows that the current version can answer fairly, and its answers in the new version's classes.

    It has usually learnt from many of them. A plain k-NN forgets those first. Others are asked only the rest.
    """
    seen, schema = current.seen, current.encoder.schema
    if seen is None:
        raise InvalidInputError("the current version does not say which rows it learnt from")
    cells = schema.prepared(rows_from(trial.table, schema), threads=None)
    points = current.encoder.for_any_group().points_of(cells)
    marks = Marks(points.hashes(), keys_of(trial.table, schema, seen.belonging.identifiers))
    rows = np.arange(len(points))
    if not current.can_pass_over_rows:
        rows = np.flatnonzero(~seen.among(marks, seen.marks))
    elif (known := seen.among(seen.marks, marks)).any():
        current = replace(current.with_rows(~known), encoder=current.encoder)
    if points.groups is not None and current.search.points.groups is not None:
        rows = rows[np.isin(points.groups[rows], current.search.points.groups)]
    if not len(rows):
        return rows, trial.answers
    answers = Estimate.of(current.predict_rows(cells.take(rows), flag_missing=True, clip=True))
    if not trial.classes:
        return rows, answers
    places = np.array(
        [trial.classes.index(each) if each in trial.classes else len(trial.classes) for each in current.classes]
    )
    probabilities = np.zeros((len(rows), len(trial.classes) + 1))
    probabilities[:, places] = answers.probabilities
    return rows, Estimate.of_classes(places[answers.winners].astype(np.int32), probabilities[:, :-1])


def _jackknife(statistic: Callable[[Ints], float], batches: Ints) -> float:
    """The standard error, from leaving out one batch of rows at a time."""
    names = np.unique(batches)
    if len(names) < 2:
        return np.inf
    values = np.array([statistic(np.flatnonzero(batches != name)) for name in names])
    return float(np.sqrt((len(names) - 1) * values.var()))
