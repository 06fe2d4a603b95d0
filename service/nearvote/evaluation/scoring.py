"""Scores a model on labelled rows that it may have learnt from, and says how many it had."""

from collections.abc import Callable, Sequence

import numpy as np

from nearvote.evaluation.coverage import Checks
from nearvote.evaluation.measures import Array
from nearvote.evaluation.overlap import Overlap, Unaided
from nearvote.evaluation.scorer import Scorer
from nearvote.model.estimate import Estimate
from nearvote.results import Scorecard


class FairScoring:
    """Rows that the model cannot answer without themselves are left out, unless there are no others."""

    def __init__(self, new_scorer: Callable[[], Scorer]) -> None:
        self._fair, self._flattered = new_scorer(), new_scorer()
        self._avoided = self._added = 0

    @property
    def scorer(self) -> Scorer:
        return self._fair if self._fair.rows or not self._flattered.rows else self._flattered

    def add(self, classes: Sequence[str], targets: Array, answers: Unaided) -> None:
        estimate, flattered = Estimate.of(answers.prediction), answers.overlap == Overlap.UNAVOIDABLE
        checks = Checks.of(targets, answers.prediction)
        for scorer, rows in ((self._fair, np.flatnonzero(~flattered)), (self._flattered, np.flatnonzero(flattered))):
            if len(rows):
                part = estimate if len(rows) == len(targets) else estimate.take(rows)
                scorer.add(classes, targets[rows], part, checks.take(rows), self._added + rows)
        self._avoided += int((answers.overlap == Overlap.AVOIDED).sum())
        self._added += len(targets)

    def scorecard(self, source: str, *, intervals: bool = True) -> Scorecard:
        card = self.scorer.scorecard(source, intervals=intervals)
        card["rows_in_model"] = self._avoided + self._flattered.rows
        return card

    def notes(self, source: str) -> list[str]:
        notes, known = self.scorer.notes(), f"rows of {source} are in the model, or belong with rows that are"
        if self._avoided:
            notes.append(f"{self._avoided:,} {known}. Each is scored without those.")
        if self._flattered.rows:
            outcome = "they are left out" if self._fair.rows else "the scores are too good"
            notes.append(f"{self._flattered.rows:,} {known}. The model cannot answer without those, so {outcome}.")
        return notes
