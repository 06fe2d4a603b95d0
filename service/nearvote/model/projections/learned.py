"""A space that was learnt from the targets: a network's coordinates, and beside them any boosted trees' scores."""

from dataclasses import dataclass, replace

import numpy as np

from nearvote.model.arrays import Keys
from nearvote.model.forest import Forest
from nearvote.model.points import Points
from nearvote.model.projections.network import Network
from nearvote.model.saved import Record, Saved


class _Settings(Record):
    has_trees: bool


@dataclass(frozen=True, eq=False)
class LearnedSpace:
    network: Network
    forest: Forest | None = None

    name = "learned"
    is_learned = True

    def width_for(self, encoded_width: int) -> int:
        if encoded_width != len(self.network.per_deviation) or (
            self.forest and encoded_width < self.forest.least_width
        ):
            raise ValueError("features")
        return self.network.width + (len(self.forest.bias) if self.forest else 0)

    def apply(self, points: Points) -> Points:
        coordinates = self.network.coordinates(points)
        if self.forest:
            coordinates = np.concatenate([coordinates, self.forest.scores(points.dense)], axis=1, dtype=np.float32)
        return Points(coordinates, groups=points.groups)

    def keeping_terms(self, keys: Keys) -> "LearnedSpace":
        terms = self.network.terms
        return replace(self, network=replace(self.network, terms=terms and terms.keeping(keys)))

    def save(self) -> Saved:
        arrays = {**self.network.to_arrays(), **(self.forest.to_arrays() if self.forest else {})}
        return Saved(_Settings(has_trees=bool(self.forest)).model_dump(), arrays)


def load_saved(saved: Saved) -> LearnedSpace:
    has_trees = _Settings.model_validate(saved.settings).has_trees
    return LearnedSpace(Network.from_arrays(saved.arrays), Forest.from_arrays(saved.arrays) if has_trees else None)
