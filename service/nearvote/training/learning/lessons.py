"""All that is learnt about a space from some training rows, and how it is blended into a projection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearvote.model.arrays import Float32s, Floats, Ints, Keys
from nearvote.model.features.encoder import Encoder
from nearvote.model.forest import Forest
from nearvote.model.points import Points
from nearvote.model.projections.learned import LearnedSpace
from nearvote.model.projections.network import Network
from nearvote.model.projections.term_vectors import TermVectors
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Split, Splitter, sample_of
from nearvote.training.fit.encoder import fit_encoder
from nearvote.training.learning.nca import COORDINATES, Examples, Weights, train_network
from nearvote.training.learning.ramps import Ramps
from nearvote.training.learning.term_inputs import TERM_SIZE, keys_to_learn, term_inputs

_INNER_FOLDS = 5
_SAMPLE_ROWS = 10_000
_MOST_CLASSES_FOR_TREES = 6
"""Each class takes trees of its own. With many classes they cost much, and the network does better anyway."""


@dataclass(frozen=True, eq=False)
class BaggedTrees:
    forest: Forest
    """The mean of one forest for each inner fold."""
    held_out_scores: Floats
    """Each training row's scores from the forest that did not learn from it. The others would flatter the row."""


@dataclass(frozen=True, eq=False)
class Lessons:
    encoder: Encoder
    network: Network
    trees: BaggedTrees | None

    def blended(self, points: Points, tree_share: float) -> tuple[LearnedSpace, Points]:
        """The space in which the trees make that share of the variance, and the training rows' places in it."""
        if not (self.trees and tree_share):
            return LearnedSpace(self.network), LearnedSpace(self.network).apply(points)
        network, scores = self.network.scaled((1 - tree_share) ** 0.5), self.trees.held_out_scores
        coordinates = network.coordinates(points)
        variance = coordinates.var(axis=0, dtype=np.float64).sum() * tree_share / (1 - tree_share)
        factor = float(np.sqrt(variance / (scores.var(axis=0).sum() or 1)))
        stored = np.concatenate([coordinates, scores * factor], axis=1, dtype=np.float32)
        return LearnedSpace(network, self.trees.forest.scaled(factor)), Points(stored, groups=points.groups)


def uses_trees(data: Dataset) -> bool:
    """They do not see the words of a text."""
    return len(data.classes) <= _MOST_CLASSES_FOR_TREES and not all(each.is_sparse for each in data.schema.measured)


def parts_of(data: Dataset, networks: int) -> list[int | None]:
    """What a `Learner` has to learn: the networks by their numbers, and None for the trees."""
    return [*([None] if uses_trees(data) else []), *range(networks)]


def encoder_for(data: Dataset, options: FitOptions) -> Encoder:
    """The ramps undo any scale. The robust one keeps a wild value from taking the others' digits in float32."""
    return fit_encoder(data, options, "euclidean", "robust", takes_terms=True)


@dataclass(frozen=True, eq=False)
class Learner:
    """Its parts are tasks of their own, which may run side by side. Each keeps one core busy."""

    data: Dataset
    splitter: Splitter
    options: FitOptions

    def learn(self, part: int | None) -> Weights | BaggedTrees:
        folds = self.splitter.partition(_INNER_FOLDS)
        return self._trees(folds) if part is None else self._network(part, folds[-1 - part % len(folds)])

    def lessons(self, parts: Sequence[Weights | BaggedTrees]) -> Lessons:
        networks = [part for part in parts if isinstance(part, Weights)]
        trees = next((part for part in parts if isinstance(part, BaggedTrees)), None)
        return Lessons(self._encoder, self._merged(networks), trees)

    def _network(self, number: int, split: Split) -> Weights:
        classify, weights = bool(self.data.classes), self._weights.astype(np.float32).clip(1e-6)
        examples = Examples(
            self._ramps, self._points, self._term_inputs, self._targets, weights, self.splitter.units, classify
        )
        return train_network(examples, split, np.random.default_rng([self.options.seed, number]))

    def _trees(self, folds: list[Split]) -> BaggedTrees:
        from nearvote.training.fit.boosting import Boosting  # XGBoost is slow to import.

        boosting = Boosting(self._points, self._targets, self._weights, len(self.data.classes), self.options.seed)
        forests = [boosting.forest_of(boosting.stopped_early(fold)) for fold in folds]
        scores = np.empty((len(self.data), len(forests[0].bias)))
        for forest, fold in zip(forests, folds, strict=True):
            scores[fold.test] = forest.scores(self._points[fold.test])
        return BaggedTrees(Forest.mean_of(forests), scores)

    def _merged(self, networks: list[Weights]) -> Network:
        """One network with all their hidden units, whose coordinates are the principal axes of all of theirs.

        Networks find much the same space, each turned its own way, so this averages out what only one of them saw.
        """
        inputs, terms = self._ramps.inputs(self._points[self._sample]), self._term_inputs[self._sample]
        together = np.concatenate([each.coordinates(inputs, terms) for each in networks], axis=1)
        axes = np.linalg.eigh(np.cov(together.T)).eigenvectors[:, : -COORDINATES - 1 : -1] / np.sqrt(len(networks))
        direct = np.concatenate([each.direct for each in networks], axis=1) @ axes
        turned = zip(networks, np.split(axes, len(networks)), strict=True)
        network = self._ramps.network(
            weights=np.concatenate([*(each.hidden for each in networks), direct], axis=1),
            bias=np.concatenate([*(each.bias for each in networks), np.zeros(COORDINATES)]),
            output=np.concatenate([each.output @ own_axes for each, own_axes in turned]),
        )
        if not len(self._term_keys):
            return network
        vectors = np.concatenate([each.terms for each in networks], axis=1) @ axes * TERM_SIZE
        return replace(network, terms=TermVectors(self._term_keys, vectors.astype(np.float32)))

    @cached_property
    def _encoder(self) -> Encoder:
        return encoder_for(self.data, self.options)

    @cached_property
    def _encoded(self) -> Points:
        return self._encoder.points_of(self.data.rows)

    @property
    def _points(self) -> Float32s:
        return self._encoded.dense

    @cached_property
    def _term_keys(self) -> Keys:
        return keys_to_learn(self._encoder.lexicon)

    @cached_property
    def _term_inputs(self) -> Any:
        return term_inputs(self._encoded, self._term_keys)

    @cached_property
    def _sample(self) -> Ints:
        """Some rows, and those with each column's least and greatest value, which the ramps must reach."""
        sample = sample_of(np.arange(len(self.data)), _SAMPLE_ROWS)
        extremes = np.union1d(self._points.argmin(axis=0), self._points.argmax(axis=0))
        return sample if len(sample) == len(self.data) else np.concatenate([sample, extremes])

    @cached_property
    def _ramps(self) -> Ramps:
        return Ramps.of(self._encoder, self._points[self._sample])

    @property
    def _targets(self) -> np.ndarray:
        targets = self.data.targets
        return targets if self.data.classes else ((targets - targets.mean()) / (targets.std() or 1)).astype(np.float32)

    @property
    def _weights(self) -> Floats:
        weights = self.data.weights
        return weights / weights.mean() if len(weights) else np.ones(len(self.data))
