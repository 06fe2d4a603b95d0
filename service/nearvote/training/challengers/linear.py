"""Logistic regression for classes, and ridge regression for a quantity. Either is one layer."""

from sklearn.linear_model import LogisticRegression, Ridge

from nearvote.options import FitOptions
from nearvote.results import Settings
from nearvote.training.challengers import FittedChallenger
from nearvote.training.challengers.examples import Examples, layer_of
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.fit.encoder import fit_encoder

GRID: list[Settings] = [{"C": c} for c in (0.01, 0.1, 1, 10, 100)]


def obstacle(data: Dataset) -> str | None:
    return None


def fit(settings: Settings, data: Dataset, splitter: Splitter | None, options: FitOptions) -> FittedChallenger:
    encoder = fit_encoder(data, options, "euclidean")
    examples, freedom = Examples.of(encoder, data, options), float(settings["C"])
    regression = LogisticRegression(C=freedom, max_iter=500) if data.classes else Ridge(alpha=1 / freedom)
    regression.fit(examples.x, examples.y, examples.weights)
    return FittedChallenger(encoder, examples.layers([layer_of(regression)]), [regression])
