"""Cross-validates every k of a k-NN with one neighbour search per fold."""

import operator
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, cycle, pairwise
from typing import Any, NamedTuple

import numpy as np

from nearvote.evaluation.confusion import confusion_of, shown_classes
from nearvote.evaluation.scores import Score
from nearvote.model.arrays import Floats, Ints
from nearvote.model.estimate import Estimate
from nearvote.model.points import Points
from nearvote.model.predictors.vote import Vote
from nearvote.model.search import Search
from nearvote.model.search.distance import SearchResult
from nearvote.model.threads import map_blocks
from nearvote.training.data.splits import sample_of
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.knn import Insights, Space, VoteRule, fit_neighborhood, vote_of
from nearvote.training.runner import Progress, Runner

_TASK_ROWS = 16_384
_BLOCK_ROWS = 1024
_SMALL_FOLD = 1000
"""A fold is searched in bulk, where pruning pays on smaller tables than it does for single rows."""
_SAMPLE_ROWS, _SAMPLE_NEIGHBORS, _FEWEST_SAMPLE_ROWS = 10_000, 2_500_000, 1000
"""Of the held-out rows whose neighbours are kept, so that the conformal thresholds need no second search."""


class Sample(NamedTuple):
    """Some held-out rows and their neighbours, all numbered as in the training set."""

    rows: Ints
    nearest: SearchResult


@dataclass(frozen=True, eq=False)
class Curve:
    """The scores of one space and one rule of voting, for each of some ascending values of k."""

    space: Space
    rule: VoteRule
    ks: Sequence[int]
    scores: Floats
    """Folds x ks."""
    confusion: Ints
    """Ks x actual x predicted, over `shown_classes`."""
    nearest: Floats
    """Each held-out row's distance to its nearest training row."""
    samples: list[Sample]


class _Fold(NamedTuple):
    train_rows: Ints
    """The number of each in the training set, and then the -1 that a missing neighbour keeps."""
    test_rows: Ints
    search: Search
    votes: list[Vote]
    """One for each rule, at the largest k."""
    queries: Points
    targets: Any
    order: Ints
    """The order in which the queries are quickest to search."""


class _Counts(NamedTuple):
    """What some held-out rows showed. The two arrays add up over blocks, and begin with rules x ks."""

    for_score: Any
    confusion: Ints
    nearest: list[Floats]
    samples: list[Sample]

    def plus(self, other: "_Counts") -> "_Counts":
        return _Counts._make(map(operator.add, self, other))


def search_all(search: Search, queries: Points, k: int, threads: int | None = None) -> SearchResult:
    blocks = map_blocks(lambda block: search.nearest(queries.take(block), k), len(queries), threads)
    return SearchResult(*map(np.concatenate, zip(*blocks, strict=True)))


@dataclass(frozen=True, eq=False)
class CrossValidation:
    training: TrainingSet
    runner: Runner
    shared: Any
    """The runner's handle to the training set."""
    progress: Progress
    most_rows: int = sys.maxsize
    """Of each fold's held-out rows that a curve scores."""

    def curves(
        self, spaces: Sequence[Space], insights: Sequence[Any], rules: Sequence[VoteRule], ks: Sequence[int]
    ) -> list[Curve]:
        """One per space and rule. `insights` holds a handle per fold."""
        training, score = self.training, self.training.score
        sizes = [min(len(fold.test), self.most_rows) for fold in training.folds]
        # A score of ranking needs a whole fold at once. The others add up over its parts.
        parts = [1 if score.ranks else -(-size // _TASK_ROWS) for size in sizes]
        shown = shown_classes(training.data.class_counts()) if training.data.classes else None
        sampled = max(min(_SAMPLE_ROWS, _SAMPLE_NEIGHBORS // ks[-1]), _FEWEST_SAMPLE_ROWS)
        searched = min(max(ks[-1], 2), *(len(fold.train) for fold in training.folds))
        step = -(-sum(sizes) // sampled)
        counter = _Counter(score, training.positive, shown, ks, searched, step, self.runner.threads)

        def tasks() -> Iterator[Any]:
            """The next fold is fitted while this one is searched."""
            fitters = (
                _FoldFitter(n, space, ks[-1], rules, self.most_rows) for space in spaces for n in range(len(parts))
            )
            folds = (self.runner.start(each.fit, self.shared, insights[each.number]) for each in fitters)
            for count, (fold, _) in zip(cycle(parts), pairwise(chain(folds, [None]))):
                yield from (self.runner.submit(counter.count, fold, part, count) for part in range(count))

        counted, curves, done = self.runner.collect(tasks()), [], 0
        for space in spaces:
            folds = []
            for count in parts:
                self.progress("Cross-validating", done, len(spaces) * sum(parts))
                folds.append(reduce(_Counts.plus, (next(counted) for _ in range(count))))
                done += count
            nearest = np.concatenate([block for fold in folds for block in fold.nearest])
            samples = [block for fold in folds for block in fold.samples]
            for place, rule in enumerate(rules):
                scores = np.array([score.finish(fold.for_score[place]) for fold in folds])
                confusion = np.sum([fold.confusion[place] for fold in folds], axis=0)
                curves.append(Curve(space, rule, ks, scores, confusion, nearest, samples))
        return curves

    def estimates(self, curve: Curve, insights: Sequence[Any], k: int) -> list[Estimate]:
        """Each fold's answers for all its held-out rows."""
        folds = (
            self.runner.submit(_FoldFitter(number, curve.space, k, [curve.rule]).fit, self.shared, each)
            for number, each in enumerate(insights)
        )
        return list(self.runner.collect(self.runner.submit(_estimate, fold, self.runner.threads) for fold in folds))


@dataclass(frozen=True, eq=False)
class _FoldFitter:
    number: int
    space: Space
    k: int
    rules: Sequence[VoteRule]
    most_rows: int = sys.maxsize

    def fit(self, training: TrainingSet, insights: Insights) -> _Fold:
        train, held_out = training.folds[self.number]
        data, options, test = training.data.take(train), training.options, sample_of(held_out, self.most_rows)
        encoder, projection, search = fit_neighborhood(data, options, self.space, insights, self.k, _SMALL_FOLD)
        votes = [vote_of(data, options, self.k, rule) for rule in self.rules]
        queries = projection.apply(encoder.points_of(training.data.rows.take(test)))
        targets, order = training.data.targets[test], search.visiting_order(queries)
        return _Fold(np.append(train, -1), test, search, votes, queries, targets, order)


def _estimate(fold: _Fold, threads: int | None) -> Estimate:
    [vote] = fold.votes

    def estimate_block(block: slice) -> Estimate:
        return vote.tally(fold.search.nearest(fold.queries.take(block), vote.k), vote.k)

    return Estimate.joined(map_blocks(estimate_block, len(fold.queries), threads))


@dataclass(frozen=True, eq=False)
class _Counter:
    score: Score
    positive: int
    shown: Ints | None
    ks: Sequence[int]
    searched: int
    """The neighbours to find. The conformal thresholds look at two, even if only one votes."""
    sample_step: int
    """Every so-manyth held-out row is in the sample."""
    threads: int | None

    def count(self, fold: _Fold, part: int, parts: int) -> _Counts:
        """Blocks have fixed bounds, so sums round the same on any number of threads or machines."""
        rows = np.array_split(fold.order, parts)[part]
        queries, k = fold.queries.take(rows), self.searched
        if self.score.ranks:
            return self._count_votes(fold, rows, search_all(fold.search, queries, k, self.threads))

        def count_block(block: slice) -> _Counts:
            return self._count_votes(fold, rows[block], fold.search.nearest(queries.take(block), k))

        return reduce(_Counts.plus, map_blocks(count_block, len(queries), self.threads, _BLOCK_ROWS))

    def _count_votes(self, fold: _Fold, rows: Ints, nearest: SearchResult) -> _Counts:
        targets, for_score, confusion = fold.targets[rows], list[Any](), []
        for vote in fold.votes:
            answers = vote.sweep(nearest)[np.subtract(self.ks, 1)]
            if self.score.of_probabilities:
                shares = (vote.tally(nearest, k).probabilities for k in self.ks)
                for_score.append([self.score.count(targets, each, self.positive) for each in shares])
            else:
                for_score.append(self.score.count(targets, answers, vote.outcomes.class_count))
            if self.shown is None:
                confusion.append(np.zeros(0, np.int64))
            else:
                confusion.append(confusion_of(targets, answers, self.shown))
        kept = np.flatnonzero(rows % self.sample_step == 0)
        neighbors = fold.train_rows.take(nearest.rows.take(kept, axis=0))
        sample = Sample(fold.test_rows[rows[kept]], SearchResult(neighbors, nearest.distances.take(kept, axis=0)))
        return _Counts(np.array(for_score), np.array(confusion), [nearest.distances[:, 0].copy()], [sample])
