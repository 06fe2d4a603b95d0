"""Which kinds of model are tried, and which of them is saved."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from nearvote.evaluation.measures import standard_error
from nearvote.evaluation.scores import Score
from nearvote.options import Algorithm
from nearvote.training.challengers import challenger_named
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.selection.candidate import Candidate
from nearvote.training.selection.challenger import ChallengerCandidate
from nearvote.training.selection.cross_validation import CrossValidation
from nearvote_client.errors import InvalidInputError

SIMPLEST_FIRST: tuple[Algorithm, ...] = get_args(Algorithm)


def validate_challengers(validation: CrossValidation) -> tuple[list[Candidate], list[str]]:
    """The challengers that the options ask for, and a note for each that cannot be fitted to these rows."""
    options, candidates, notes = validation.training.options, list[Candidate](), []
    for algorithm in SIMPLEST_FIRST:
        if algorithm == "knn" or not (options.compare or options.model in (algorithm, "best")):
            continue
        obstacle = challenger_named(algorithm).obstacle(validation.training.data)
        if obstacle is None:
            candidates.append(ChallengerCandidate.of(validation, algorithm))
        elif algorithm == options.model:
            raise InvalidInputError(f"--model {algorithm} cannot be used: {obstacle}")
        else:
            notes.append(f"{algorithm} is left out: {obstacle}.")
    return candidates, notes


def winner_of(candidates: Sequence[Candidate], training: TrainingSet) -> Candidate:
    if training.options.model == "best":
        return simplest_of_the_best(candidates, training.score)
    return next(each for each in candidates if each.algorithm == training.options.model)


def simplest_of_the_best(candidates: Sequence[Candidate], score: Score) -> Candidate:
    """The simplest whose mean score is within one standard error of the top."""
    means = np.array([each.fold_scores.mean() for each in candidates])
    top = candidates[int(score.merit(means).argmax())]
    best, margin = top.fold_scores.mean(), standard_error(top.fold_scores)
    close = [each for each in candidates if abs(each.fold_scores.mean() - best) <= margin]
    return min(close, key=lambda each: SIMPLEST_FIRST.index(each.algorithm))
