"""Cross-validates every k of a k-NN with one neighbour search per fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nearvote.evaluation.confusion import confusion_of, shown_classes
from nearvote.evaluation.scores import Score
from nearvote.model.arrays import Float32s, Floats, Ints
from nearvote.model.estimate import Estimate
from nearvote.model.predictors.vote import Vote, Weighting
from nearvote.model.search import Search
from nearvote.model.search.distance import SearchResult
from nearvote.model.threads import map_blocks
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.knn import Space, fit_neighborhood, vote_of
from nearvote.training.runner import Progress, Runner

_TASK_ROWS = 16_384
_BLOCK_ROWS = 512
_SMALL_FOLD = 1000
"""A fold is searched in bulk, where pruning pays on smaller tables than it does for single rows."""


@dataclass(frozen=True, eq=False)
class Curve:
    """The scores of one space and one vote weighting, over a range of k."""

    space: Space
    weighting: Weighting
    ks: range
    scores: Floats
    """Folds x ks."""
    confusion: Ints
    """Ks x actual x predicted, over `shown_classes`."""
    nearest: Floats
    """Each held-out row's distance to its nearest training row."""


class _Fold(NamedTuple):
    search: Search
    votes: list[Vote]
    """One for each weighting, at the largest k."""
    queries: Float32s
    targets: Any
    order: Ints
    """The order in which the queries are quickest to search."""


class _Counts(NamedTuple):
    """What some held-out rows showed. The two arrays add up over blocks, and begin with vote weightings x ks."""

    for_score: Any
    confusion: Ints
    nearest: list[Floats]

    def plus(self, other: "_Counts") -> "_Counts":
        return _Counts(self.for_score + other.for_score, self.confusion + other.confusion, self.nearest + other.nearest)


def search_all(search: Search, queries: Float32s, k: int, threads: int | None = None) -> SearchResult:
    blocks = map_blocks(lambda block: search.nearest(queries[block], k), len(queries), threads)
    return SearchResult(*map(np.concatenate, zip(*blocks, strict=True)))


@dataclass(frozen=True, eq=False)
class CrossValidation:
    training: TrainingSet
    runner: Runner
    shared: Any
    """The runner's handle to the training set."""
    progress: Progress

    def curves(
        self, spaces: Sequence[Space], importances: Sequence[Any], weightings: Sequence[Weighting], ks: range
    ) -> list[Curve]:
        """One per space and weighting. `importances` holds a handle per fold."""
        training, score = self.training, self.training.score
        # A score of ranking needs a whole fold at once. The others add up over its parts.
        parts = [1 if score.ranks else -(-len(fold.test) // _TASK_ROWS) for fold in training.folds]
        shown = shown_classes(training.data.class_counts()) if training.data.classes else None
        counter = _Counter(score, training.positive, shown, ks, self.runner.threads)

        def tasks() -> Iterator[Any]:
            for space in spaces:
                for number, count in enumerate(parts):
                    fold = self._submit_fold(number, space, importances[number], ks[-1], weightings)
                    yield from (self.runner.submit(counter.count, fold, part, count) for part in range(count))

        counted, curves, done = self.runner.collect(tasks()), [], 0
        for space in spaces:
            folds = []
            for count in parts:
                self.progress("Cross-validating", done, len(spaces) * sum(parts))
                folds.append(reduce(_Counts.plus, (next(counted) for _ in range(count))))
                done += count
            nearest = np.concatenate([block for fold in folds for block in fold.nearest])
            for place, weighting in enumerate(weightings):
                scores = np.array([score.finish(fold.for_score[place]) for fold in folds])
                confusion = np.sum([fold.confusion[place] for fold in folds], axis=0)
                curves.append(Curve(space, weighting, ks, scores, confusion, nearest))
        return curves

    def estimates(self, curve: Curve, importances: Sequence[Any], k: int) -> list[Estimate]:
        """Each fold's answers for its held-out rows."""
        folds = (
            self._submit_fold(number, curve.space, each, k, [curve.weighting])
            for number, each in enumerate(importances)
        )
        return list(self.runner.collect(self.runner.submit(_estimate, fold, self.runner.threads) for fold in folds))

    def _submit_fold(self, number: int, space: Space, importances: Any, k: int, weightings: Sequence[Weighting]) -> Any:
        return self.runner.submit(_FoldFitter(number, space, k, weightings).fit, self.shared, importances)


@dataclass(frozen=True, eq=False)
class _FoldFitter:
    number: int
    space: Space
    k: int
    weightings: Sequence[Weighting]

    def fit(self, training: TrainingSet, importances: Floats | None) -> _Fold:
        train, test = training.folds[self.number]
        data, options = training.data.take(train), training.options
        encoder, search = fit_neighborhood(data, options, self.space, importances, self.k, _SMALL_FOLD)
        votes = [vote_of(data, options, self.k, weighting) for weighting in self.weightings]
        queries = encoder.points_of(training.data.rows.take(test))
        return _Fold(search, votes, queries, training.data.targets[test], search.visiting_order(queries))


def _estimate(fold: _Fold, threads: int | None) -> Estimate:
    [vote] = fold.votes

    def estimate_block(block: slice) -> Estimate:
        return vote.tally(fold.search.nearest(fold.queries[block], vote.k), vote.k)

    return Estimate.joined(map_blocks(estimate_block, len(fold.queries), threads))


@dataclass(frozen=True, eq=False)
class _Counter:
    score: Score
    positive: int
    shown: Ints | None
    ks: range
    threads: int | None

    def count(self, fold: _Fold, part: int, parts: int) -> _Counts:
        """Blocks have fixed bounds, so sums round the same on any number of threads or machines."""
        rows = np.array_split(fold.order, parts)[part]
        queries, targets, k = fold.queries[rows], fold.targets[rows], self.ks[-1]
        if self.score.ranks:
            return self._count_votes(fold.votes, search_all(fold.search, queries, k, self.threads), targets)

        def count_block(block: slice) -> _Counts:
            return self._count_votes(fold.votes, fold.search.nearest(queries[block], k), targets[block])

        return reduce(_Counts.plus, map_blocks(count_block, len(queries), self.threads, _BLOCK_ROWS))

    def _count_votes(self, votes: list[Vote], nearest: SearchResult, targets: Any) -> _Counts:
        for_score, confusion = list[Any](), []
        for vote in votes:
            answers = vote.sweep(nearest)[self.ks[0] - 1 :]
            if self.score.of_probabilities:
                shares = (vote.tally(nearest, k).probabilities for k in self.ks)
                for_score.append([self.score.count(targets, each, self.positive) for each in shares])
            else:
                for_score.append(self.score.count(targets, answers, vote.outcomes.class_count))
            if self.shown is None:
                confusion.append(np.zeros(0, np.int64))
            else:
                confusion.append(confusion_of(targets, answers, self.shown))
        return _Counts(np.array(for_score), np.array(confusion), [nearest.distances[:, 0].copy()])
