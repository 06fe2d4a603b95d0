"""A linear support vector machine. It is one layer, and for classes a second that calibrates it."""

from sklearn.svm import LinearSVC, LinearSVR

from nearvote.options import FitOptions
from nearvote.results import Settings
from nearvote.training.challengers import FittedChallenger
from nearvote.training.challengers.examples import Examples, layer_of
from nearvote.training.challengers.margins import fit_calibrator
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.fit.encoder import fit_encoder

GRID: list[Settings] = [{"C": c} for c in (0.01, 0.1, 1, 10)]


def obstacle(data: Dataset) -> str | None:
    return None


def fit(settings: Settings, data: Dataset, splitter: Splitter | None, options: FitOptions) -> FittedChallenger:
    encoder = fit_encoder(data, options, "euclidean")
    examples = Examples.of(encoder, data, options)
    if data.classes:
        machine = LinearSVC(C=settings["C"], random_state=options.seed)
    else:
        machine = LinearSVR(C=settings["C"], loss="squared_epsilon_insensitive", random_state=options.seed)
    machine.fit(examples.x, examples.y, examples.weights)
    layers = [layer_of(machine)]
    calibrator = fit_calibrator(examples, machine, splitter) if data.classes else None
    if calibrator:
        layers.append(layer_of(calibrator))
    return FittedChallenger(encoder, examples.layers(layers), [machine, calibrator])
