"""The tuned k-NN as a candidate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from nearvote.evaluation.measures import block_rows
from nearvote.model.arrays import Floats
from nearvote.model.decision import Decision
from nearvote.model.model import Model
from nearvote.model.origins import Origins
from nearvote.model.predictors.floors import Floors
from nearvote.model.search.distance import SearchResult
from nearvote.options import Algorithm
from nearvote.results import Settings
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.conformal import HeldOut
from nearvote.training.fit.decision import fit_decision
from nearvote.training.fit.importance import feature_importances
from nearvote.training.fit.ivf import approximate
from nearvote.training.fit.knn import Insights, fit_neighborhood, vote_of
from nearvote.training.selection.candidate import Fit
from nearvote.training.selection.cross_validation import CrossValidation, Curve
from nearvote.training.selection.tuning import TunedKnn, best_scores, settings_of


@dataclass(frozen=True, eq=False)
class KnnCandidate:
    training: TrainingSet
    tuned: TunedKnn
    decision: Decision
    algorithm: Algorithm = "knn"

    @classmethod
    def of(cls, validation: CrossValidation, tuned: TunedKnn) -> "KnnCandidate":
        training, curve, estimates = validation.training, tuned.curve, []
        k = min(tuned.k, curve.ks[-1])
        if training.options.calibrate:
            estimates = validation.estimates(curve, tuned.insights, k)
        data, sample = training.data, partial(_held_out, training, curve, k)
        routes_messages = len(data.classes) > 2 and all(feature.is_prose for feature in data.schema.measured)
        return cls(training, tuned, fit_decision(training, curve.nearest, estimates, sample, routes_messages))

    @property
    def settings(self) -> Settings:
        return cast(Settings, settings_of(self.tuned.curve, self.tuned.k))

    @property
    def fold_scores(self) -> Floats:
        return best_scores(self.tuned.curve, self.training.score)

    def fit(self, data: Dataset, splitter: Splitter) -> Fit:
        options, k, curve = self.training.options, min(self.tuned.k, len(data)), self.tuned.curve
        insights = Insights(importances=feature_importances(data, options, None) if curve.space.power else None)
        if curve.space.is_learned:
            from nearvote.training.selection.learned import learn_here  # kernels that a plain model does without

            insights = insights._replace(lessons=learn_here(data, splitter, self.training))
        encoder, projection, search = fit_neighborhood(data, options, curve.space, insights, k)
        vote = vote_of(data, options, k, curve.rule)
        if vote.floors:
            vote = replace(vote, floors=Floors.of(search.points.vectors, data.targets, len(data.classes)))
        trade_off, notes = None, list[str]()
        if options.index == "ivf":
            search, trade_off, notes = approximate(search, vote, splitter, options.recall)
        model = Model(
            classes=data.classes,
            label_type=data.label_type,
            encoder=encoder,
            projection=projection,
            search=search,
            predictor=vote,
            decision=self.decision,
            origins=Origins.of(data.numbers),
        )
        return Fit(model, trade_off, notes)


def _held_out(training: TrainingSet, curve: Curve, k: int) -> Iterator[HeldOut]:
    """The votes on the curve's samples, in blocks that bound the memory for many classes."""
    data = training.data
    vote, step = vote_of(data, training.options, k, curve.rule), block_rows(len(data.classes))
    share = float(np.mean([len(fold.train) for fold in training.folds])) / len(data)
    for rows, nearest in curve.samples:
        for block in (slice(start, start + step) for start in range(0, len(rows), step)):
            own = SearchResult(nearest.rows[block], nearest.distances[block])
            yield HeldOut(data.targets[rows[block]], vote.tally(own, k), _nearest_among_all(own.distances, share))


def _nearest_among_all(distances: Floats, share: float) -> Floats:
    """About how near the nearest row will be in the saved model, given a fold that had only that share of its rows.

    In D dimensions the distance goes with rows^(-1/D), and log(second / first distance) estimates 1/D.
    """
    first, second = distances[:, 0], distances[:, min(1, distances.shape[1] - 1)]
    ratios = np.divide(first, second, out=np.ones(len(first)), where=(second > 0) & (second < np.inf))
    return first * ratios ** -np.log(share)
