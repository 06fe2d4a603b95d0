"""A model's one meeting with the test rows."""

from dataclasses import dataclass, replace

import numpy as np

from nearvote.evaluation.measures import block_rows
from nearvote.evaluation.overlap import Unaided, answer_unaided
from nearvote.evaluation.scorer import Scorer
from nearvote.evaluation.scoring import FairScoring
from nearvote.evaluation.subgroups import subgroup_scores
from nearvote.model.arrays import Digests
from nearvote.model.estimate import Estimate
from nearvote.model.model import Model
from nearvote.results import Scorecard
from nearvote.tables import Table
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.gaps import GapCount
from nearvote.training.data.training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class HoldOut:
    model: Model
    training: TrainingSet
    test: Dataset
    keys: Digests | None
    answers: Estimate
    """For every test row, but without the probabilities. The scorer keeps those of a sample."""
    scoring: FairScoring
    gaps: GapCount

    @classmethod
    def of(cls, model: Model, training: TrainingSet, test: Dataset, keys: Digests | None = None) -> "HoldOut":
        """`keys` holds the identifiers of rows from a separate table, which the model may have learnt from."""
        prior, asked = training.data.prior(), [training.score.name]
        scoring, gaps, answers = FairScoring(lambda: Scorer(model, prior, training.positive, asked)), GapCount(), []
        step = block_rows(len(model.classes))
        for block in (slice(start, start + step) for start in range(0, len(test), step)):
            rows = test.rows.take(block)
            if keys is None:
                prediction = model.predict_rows(rows, flag_missing=True, clip=True)
                unaided = Unaided(prediction, np.zeros(len(prediction), np.int8))
            else:
                unaided, _ = answer_unaided(model, rows, keys[block], clip=True)
            scoring.add(test.classes, test.targets[block], unaided)
            gaps.add(len(rows.values), unaided.prediction.missing)
            answers.append(Estimate.of(unaided.prediction)._replace(probabilities=np.empty((0, 0))))
        return cls(model, training, test, keys, Estimate.joined(answers), scoring, gaps)

    def scorecard(self, table: Table) -> Scorecard:
        """`table` is the one that the test rows came from."""
        self.gaps.check(table.name)
        card, test = self.scoring.scorecard(table.name), self.test
        if "expected_cost" in card:
            card["plain_vote_cost"] = self._plain_vote_cost()
        positive = self.training.positive if len(self.model.classes) == 2 else None
        card["subgroups"] = {
            name: subgroup_scores(table, name, test.numbers, test.targets, self.answers, positive)
            for name in self.training.options.subgroup
        }
        return card

    def notes(self, table: Table) -> list[str]:
        return [*self.gaps.notes(table.name), *self.scoring.notes(table.name)]

    def _plain_vote_cost(self) -> float:
        """The cost per row if the model answered with the likeliest class instead of the cheapest."""
        decision, targets = self.model.decision, self.test.targets
        voting = replace(self.model, decision=replace(decision, costs=np.empty((0, 0))))
        winners = HoldOut.of(voting, self.training, self.test, self.keys).answers.winners
        known = targets < len(self.model.classes)
        return float(decision.costs[targets[known], winners[known]].mean())
