"""A model's one meeting with the test rows."""

from dataclasses import dataclass, replace

import numpy as np

from nearvote.evaluation.scorer import Scorer, estimate_of
from nearvote.evaluation.subgroups import subgroup_scores
from nearvote.model.model import Model
from nearvote.results import Scorecard
from nearvote.tables import Table
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.gaps import GapCount
from nearvote.training.data.training_set import TrainingSet
from nearvote_client.results import Prediction


@dataclass(frozen=True, eq=False)
class HoldOut:
    model: Model
    training: TrainingSet
    test: Dataset
    prediction: Prediction
    scorer: Scorer

    @classmethod
    def of(cls, model: Model, training: TrainingSet, test: Dataset) -> "HoldOut":
        prediction = model.predict_rows(test.rows, flag_missing=True, clip=True)
        scorer = Scorer(model, training.data.prior(), training.positive)
        scorer.add(test.classes, test.targets, prediction)
        return cls(model, training, test, prediction, scorer)

    def scorecard(self, table: Table) -> Scorecard:
        """`table` is the one that the test rows came from."""
        card, test, estimate = self.scorer.scorecard(table.name), self.test, estimate_of(self.prediction)
        if "expected_cost" in card:
            card["plain_vote_cost"] = self._plain_vote_cost()
        card["subgroups"] = {
            name: subgroup_scores(table, name, test.numbers, test.targets, estimate, self.training.positive)
            for name in self.training.options.subgroup
        }
        return card

    def notes(self, table: Table) -> list[str]:
        """Refuses a test table that lacks a feature's values altogether."""
        gaps = GapCount()
        gaps.add(len(self.test), self.prediction.missing)
        gaps.check(table.name)
        return [*gaps.notes(table.name), *self.scorer.notes()]

    def _plain_vote_cost(self) -> float:
        """The cost per row if the model answered with the likeliest class instead of the cheapest."""
        decision, targets = self.model.decision, self.test.targets
        voting = replace(self.model, decision=replace(decision, costs=np.empty((0, 0))))
        winners, known = (
            voting.predict_rows(self.test.rows, flag_missing=True, clip=True).winners,
            targets < len(self.model.classes),
        )
        return float(decision.costs[targets[known], winners[known]].mean())
