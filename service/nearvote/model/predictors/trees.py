"""Boosted trees as a predictor."""

from dataclasses import dataclass

from nearvote.model.arrays import Float32s, Floats
from nearvote.model.forest import Forest
from nearvote.model.predictors.formula import Formula
from nearvote.model.saved import Record, Saved


class _Settings(Record):
    spread: float | None


@dataclass(frozen=True, eq=False)
class Trees(Formula):
    forest: Forest

    name = "trees"

    def outputs(self, points: Float32s) -> Floats:
        return self.forest.scores(points)

    def save(self) -> Saved:
        return Saved(_Settings(spread=self.spread).model_dump(), self.forest.to_arrays())


def load_saved(saved: Saved, rows: int, class_count: int) -> Trees:
    trees = Trees(Forest.from_arrays(saved.arrays), spread=_Settings.model_validate(saved.settings).spread)
    trees.check_outputs(len(trees.forest.bias), class_count)
    return trees
