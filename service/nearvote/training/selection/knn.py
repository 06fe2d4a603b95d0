"""The tuned k-NN as a candidate."""

from dataclasses import dataclass

from nearvote.model.arrays import Floats
from nearvote.model.decision import Decision
from nearvote.model.model import Model
from nearvote.model.origins import Origins
from nearvote.options import Algorithm
from nearvote.results import Settings
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.data.training_set import TrainingSet
from nearvote.training.fit.decision import fit_decision
from nearvote.training.fit.importance import feature_importances
from nearvote.training.fit.ivf import approximate
from nearvote.training.fit.knn import fit_neighborhood, vote_of
from nearvote.training.selection.candidate import Fit
from nearvote.training.selection.cross_validation import CrossValidation
from nearvote.training.selection.tuning import TunedKnn, best_scores


@dataclass(frozen=True, eq=False)
class KnnCandidate:
    training: TrainingSet
    tuned: TunedKnn
    decision: Decision
    algorithm: Algorithm = "knn"

    @classmethod
    def of(cls, validation: CrossValidation, tuned: TunedKnn) -> "KnnCandidate":
        training, curve, estimates = validation.training, tuned.curve, []
        if training.options.calibrate:
            estimates = validation.estimates(curve, tuned.importances, min(tuned.k, curve.ks[-1]))
        return cls(training, tuned, fit_decision(training, curve.nearest, estimates))

    @property
    def settings(self) -> Settings:
        curve = self.tuned.curve
        metric, power = curve.space
        return {"k": self.tuned.k, "metric": metric, "weights": curve.weighting, "feature_weight_power": power}

    @property
    def fold_scores(self) -> Floats:
        return best_scores(self.tuned.curve, self.training.score)

    def fit(self, data: Dataset, splitter: Splitter) -> Fit:
        options, k, curve = self.training.options, min(self.tuned.k, len(data)), self.tuned.curve
        importances = feature_importances(data, options, None) if curve.space.power else None
        encoder, search = fit_neighborhood(data, options, curve.space, importances, k)
        vote = vote_of(data, options, k, curve.weighting)
        trade_off, notes = None, list[str]()
        if options.index == "ivf":
            search, trade_off, notes = approximate(search, vote, splitter, options.recall)
        model = Model(
            classes=data.classes,
            label_type=data.label_type,
            encoder=encoder,
            search=search,
            predictor=vote,
            decision=self.decision,
            origins=Origins.of(data.numbers),
        )
        return Fit(model, trade_off, notes)
