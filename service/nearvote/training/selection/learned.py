"""`--tune learned`: learns a space in each fold, and holds it against the plain k-NN."""

from dataclasses import replace

import numpy as np

from nearvote.evaluation.measures import standard_error
from nearvote.evaluation.scores import Score
from nearvote.training.challengers import quietly_on_one_thread
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.knn import Insights, Space, VoteRule
from nearvote.training.learning.lessons import BaggedTrees, Learner, Lessons, encoder_for, parts_of, uses_trees
from nearvote.training.learning.nca import Weights
from nearvote.training.runner import LocalRunner
from nearvote.training.selection.cross_validation import CrossValidation, Curve
from nearvote.training.selection.tuning import (
    TunedKnn,
    best_curve,
    best_k,
    best_scores,
    gains_over,
    tune_knn,
    variant_of,
)
from nearvote_client.errors import InvalidInputError

_NETWORKS = 5
"""More are steadily a little better. A fold saves time with two, or with one on many rows, so its scores err low."""
_MANY_ROWS = 20_000
_TREE_SHARES = (0.0, 0.5, 0.9, 0.99)
_SHARPNESSES = (0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 8.0)
_KS = (8, 16, 32, 64, 128, 256)
_SCORED_ROWS = 4000
"""Of each fold. That is enough to choose by, and keeps the time from growing faster than the table."""
_SMALL_GAIN = 0.01
_FEWEST_UNITS = 50
_MOST_COLUMNS = 5000


def tune_learned(validation: CrossValidation) -> TunedKnn:
    training, options, score = validation.training, validation.training.options, validation.training.score
    if (width := encoder_for(training.data, options).width) > _MOST_COLUMNS:
        raise InvalidInputError(
            f"the features encode to {width:,} columns, and --tune learned takes {_MOST_COLUMNS:,}; "
            "lower --max-words or --max-levels, or --ignore some columns"
        )
    if not score.ranks:  # A sample could lack the rare class, without which such a score is undefined.
        validation = replace(validation, most_rows=_SCORED_ROWS)
    plain = tune_knn(validation, widest=_KS[-1])
    if min(len(np.unique(training.splitter.units[fold.train])) for fold in training.folds) < _FEWEST_UNITS:
        note = f"A fold has under {_FEWEST_UNITS} independent rows to learn a space from, so the plain model is kept."
        return replace(plain, notes=[*plain.notes, note])

    insights = [validation.runner.share(Insights(lessons=each)) for each in lessons_of_folds(validation)]
    spaces = [Space("euclidean", tree_share=share) for share in (_TREE_SHARES if uses_trees(training.data) else [0.0])]
    rules = [VoteRule(options.weights)] if options.weights else [VoteRule("soft", each) for each in _SHARPNESSES]
    curves = validation.curves(spaces, insights, rules, plain.curve.ks if options.k else _ks_to_try(training))
    best_of_each = [best_curve([each for each in curves if each.space == space], score) for space in spaces]
    curve = best_curve(best_of_each, score)
    variants = [*plain.variants, *(variant_of(each, score) for each in best_of_each)]

    if _is_as_good(plain.curve, curve, score):
        note = "A learned space gained no more than the noise between folds, so the plain model is kept."
        return replace(plain, variants=variants, notes=[*plain.notes, note])
    notes = plain.notes
    if options.feature_weight:
        notes = [*notes, "The learned space weighs the features itself, so --feature-weight has no part in it."]
    return TunedKnn(options.k or best_k(curve, score), curve, variants, insights, notes)


def learn_here(data: Dataset, splitter: Splitter, training: TrainingSet) -> Lessons:
    """On this machine's cores, for the model that is saved."""
    learner = Learner(data, splitter, training.options)
    with quietly_on_one_thread():
        return learner.lessons(list(LocalRunner().map(learner.learn, [(part,) for part in parts_of(data, _NETWORKS)])))


def _is_as_good(plain: Curve, learned: Curve, score: Score) -> bool:
    """Few rows make the noise between folds large, so a gain must also be small to count as none."""
    gains = gains_over(plain, learned, score)
    return bool(gains.mean() <= min(standard_error(gains), _SMALL_GAIN * abs(best_scores(plain, score).mean())))


def _ks_to_try(training: TrainingSet) -> list[int]:
    largest = min(training.options.k_max or _KS[-1], *(len(fold.train) for fold in training.folds))
    return [*(k for k in _KS if k < largest), largest]


def lessons_of_folds(validation: CrossValidation) -> list[Lessons]:
    training = validation.training
    networks = 1 if len(training.data) > _MANY_ROWS else 2
    parts, lessons, learnt = parts_of(training.data, networks), list[Lessons](), []
    tasks = [(validation.shared, number, part) for number in range(len(training.folds)) for part in parts]
    validation.progress("Learning the space", 0, len(tasks))
    with quietly_on_one_thread():
        for done, part in enumerate(validation.runner.map(_learn_in_fold, tasks), 1):
            validation.progress("Learning the space", done, len(tasks))
            learnt.append(part)
            if len(learnt) == len(parts):
                lessons.append(_learner_of(training, len(lessons)).lessons(learnt))
                learnt.clear()
    return lessons


def _learner_of(training: TrainingSet, number: int) -> Learner:
    """It gets only the fold's training rows, so nothing that it learns comes from the rows that score the fold."""
    train = training.folds[number].train
    return Learner(training.data.take(train), training.splitter.take(train), training.options)


def _learn_in_fold(training: TrainingSet, number: int, part: int | None) -> Weights | BaggedTrees:
    with quietly_on_one_thread():
        return _learner_of(training, number).learn(part)
