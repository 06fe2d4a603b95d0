"""Fits one k-NN, and cross-validates every k of it with one neighbour search per fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nearvote.evaluation.scores import Score, count_each
from nearvote.model.arrays import Float32s, Floats, Ints
from nearvote.model.features.encoder import Encoder
from nearvote.model.predictors.vote import Estimate, Vote
from nearvote.model.search.choice import SMALL_TABLE, exact_search
from nearvote.model.search.distance import Metric, Points, Search, SearchResult
from nearvote.model.search.pruned import PrunedSearch
from nearvote.model.threads import map_blocks
from nearvote.options import TrainOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.encoder import encode_all, fit_encoder
from nearvote.training.runner import Progress, Runner

SHOWN_CLASSES = 30
"""A confusion matrix shows this many; past it, the rarest share the last row and column."""

_TASK_ROWS = 16_384
_BLOCK_ROWS = 512
_SMALL_FOLD = 1000
"""A fold is searched in bulk, where pruning pays on smaller tables than it does for single rows."""


class Space(NamedTuple):
    """How distances are measured."""

    metric: Metric
    power: float = 0.0
    """Features are weighted by their importance to this power, so 0 leaves them alike."""


class Knn(NamedTuple):
    encoder: Encoder
    search: Search
    vote: Vote


class FoldCounts(NamedTuple):
    """What some held-out rows showed. The first two add up over blocks, and begin with vote weightings x ks."""

    counts: Any
    confusion: Ints
    nearest: list[Floats]

    def plus(self, other: "FoldCounts") -> "FoldCounts":
        return FoldCounts(self.counts + other.counts, self.confusion + other.confusion, self.nearest + other.nearest)


@dataclass(frozen=True, eq=False)
class Curve:
    """One space and one vote weighting, over a range of k."""

    space: Space
    by_distance: bool
    ks: range
    scores: Floats
    """Folds x ks."""
    confusion: Ints
    """Ks x actual x predicted, over `shown_classes`."""
    nearest: Floats
    """Each held-out row's distance to its nearest training row."""


class _Fold(NamedTuple):
    knn: Knn
    queries: Float32s
    targets: Any
    order: Ints
    """The order in which the queries are quickest to search."""


def fit_knn(
    data: Dataset, options: TrainOptions, space: Space, importances: Floats | None, k: int, small: int = SMALL_TABLE
) -> Knn:
    encoder = fit_encoder(data, options, space.metric)
    if space.power and importances is not None:
        encoder = replace(encoder, weight=encoder.weight * importances**space.power)
    points = Points.of(encode_all(encoder, data.rows), space.metric)
    vote = Vote(k, False, len(data.classes), data.targets, data.weights, bool(options.class_weight))
    return Knn(encoder, exact_search(points, "auto", k, small), vote)


def search_all(search: Search, queries: Float32s, k: int, threads: int | None = None) -> SearchResult:
    blocks = map_blocks(lambda block: search.nearest(queries[block], k), len(queries), threads)
    return SearchResult(*map(np.concatenate, zip(*blocks, strict=True)))


def shown_classes(counts: Ints) -> Ints:
    """Each class's row in a confusion matrix."""
    if len(counts) <= SHOWN_CLASSES:
        return np.arange(len(counts))
    rows = np.full(len(counts), SHOWN_CLASSES - 1)
    rows[np.sort(np.argsort(-counts, kind="stable")[: SHOWN_CLASSES - 1])] = np.arange(SHOWN_CLASSES - 1)
    return rows


def confusion_of(targets: Any, winners: Any, shown: Ints) -> Ints:
    """Candidates x actual x predicted."""
    size = int(shown.max()) + 1
    return count_each(shown[targets] * size + shown[winners], size * size).reshape(-1, size, size)


@dataclass(frozen=True, eq=False)
class CrossValidation:
    training: TrainingSet
    runner: Runner
    shared: Any
    """The runner's handle to the training."""
    progress: Progress

    def curves(
        self, spaces: Sequence[Space], importances: Sequence[Any], weightings: tuple[bool, ...], ks: range
    ) -> list[Curve]:
        """One per space and weighting. `importances` holds a handle per fold."""
        training, whole = self.training, self.training.score.of_probabilities
        parts = [1 if whole else -(-len(fold.test) // _TASK_ROWS) for fold in training.folds]
        shown = shown_classes(training.data.class_counts()) if training.data.classes else None
        plan = _Plan(training.score, training.positive, shown, weightings, ks, self.runner.threads)

        def tasks() -> Iterator[Any]:
            for space in spaces:
                for number, count in enumerate(parts):
                    fold = self.runner.submit(_prepare, self.shared, number, *space, importances[number], ks[-1])
                    yield from (self.runner.submit(plan.tally, fold, part, count) for part in range(count))

        tallies, curves, done = self.runner.collect(tasks()), [], 0
        for space in spaces:
            folds = []
            for count in parts:
                self.progress("Cross-validating", done, len(spaces) * sum(parts))
                folds.append(reduce(FoldCounts.plus, (next(tallies) for _ in range(count))))
                done += count
            nearest = np.concatenate([block for fold in folds for block in fold.nearest])
            for place, by_distance in enumerate(weightings):
                scores = np.array([training.score.finish(fold.counts[place]) for fold in folds])
                confusion = np.sum([fold.confusion[place] for fold in folds], axis=0)
                curves.append(Curve(space, by_distance, ks, scores, confusion, nearest))
        return curves

    def estimates(self, curve: Curve, importances: Sequence[Any], k: int) -> list[Estimate]:
        """Each fold's answers for its held-out rows."""
        runner = self.runner
        folds = (runner.submit(_prepare, self.shared, n, *curve.space, each, k) for n, each in enumerate(importances))
        return list(runner.collect(runner.submit(_estimate, fold, curve.by_distance, runner.threads) for fold in folds))


def _prepare(
    training: TrainingSet, number: int, metric: Metric, power: float, importances: Floats | None, k: int
) -> _Fold:
    train, test = training.folds[number]
    knn = fit_knn(training.data.take(train), training.options, Space(metric, power), importances, k, _SMALL_FOLD)
    queries = encode_all(knn.encoder, training.data.rows.take(test))
    order = knn.search.visiting_order(queries) if isinstance(knn.search, PrunedSearch) else np.arange(len(test))
    return _Fold(knn, queries, training.data.targets[test], order)


def _estimate(fold: _Fold, by_distance: bool, threads: int | None) -> Estimate:
    vote = replace(fold.knn.vote, by_distance=by_distance)
    blocks = map_blocks(
        lambda rows: vote.estimate(fold.knn.search.nearest(fold.queries[rows], vote.k)), len(fold.queries), threads
    )
    return Estimate.joined(blocks)


@dataclass(frozen=True, eq=False)
class _Plan:
    score: Score
    positive: int
    shown: Ints | None
    weightings: tuple[bool, ...]
    ks: range
    threads: int | None

    def tally(self, fold: _Fold, part: int, parts: int) -> FoldCounts:
        """Blocks have fixed bounds, so sums round the same on any number of threads or machines."""
        rows = np.array_split(fold.order, parts)[part]
        queries, targets, search = fold.queries[rows], fold.targets[rows], fold.knn.search
        if self.score.of_probabilities:
            return self._count(fold.knn.vote, search_all(search, queries, self.ks[-1], self.threads), targets)

        def count_block(block: slice) -> FoldCounts:
            return self._count(fold.knn.vote, search.nearest(queries[block], self.ks[-1]), targets[block])

        return reduce(FoldCounts.plus, map_blocks(count_block, len(queries), self.threads, _BLOCK_ROWS))

    def _count(self, fitted: Vote, found: SearchResult, targets: Any) -> FoldCounts:
        counts, confusion = list[Any](), []
        for by_distance in self.weightings:
            vote = replace(fitted, by_distance=by_distance, row_weights=fitted.weights, balanced=False)
            answers = vote.sweep(found)[self.ks[0] - 1 :]
            if self.score.of_probabilities:
                shares = (replace(vote, k=k).estimate(found).probabilities for k in self.ks)
                counts.append([self.score.count(targets, each, self.positive) for each in shares])
            else:
                counts.append(self.score.count(targets, answers, vote.class_count))
            confusion.append(
                np.zeros(0, np.int64) if self.shown is None else confusion_of(targets, answers, self.shown)
            )
        return FoldCounts(np.array(counts), np.array(confusion), [found.distances[:, 0].copy()])
