"""Gradient-boosted trees. The number of rounds is found on some of the rows, and then all rows are learnt from."""

from dataclasses import replace

import numpy as np

from nearvote.model.predictors.trees import Trees
from nearvote.options import FitOptions
from nearvote.results import Settings
from nearvote.training.challengers import FittedChallenger
from nearvote.training.challengers.examples import Examples, dense
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote.training.fit.boosting import Boosting
from nearvote.training.fit.encoder import fit_encoder

GRID: list[Settings] = [{}]

_MOST_CLASSES = 100
_STOPPING_SHARE = 0.15
_FEWEST_STOPPING_ROWS, _ROUNDS_WITHOUT_THEM = 10, 50


def obstacle(data: Dataset) -> str | None:
    if len(data.classes) > _MOST_CLASSES:
        return f"each of the {len(data.classes):,} classes needs its own trees, and the limit is {_MOST_CLASSES}"
    return None


def fit(settings: Settings, data: Dataset, splitter: Splitter | None, options: FitOptions) -> FittedChallenger:
    encoder = fit_encoder(data, options, "euclidean", options.scale or "robust")
    examples = Examples.of(encoder, data, options)
    points = dense(examples.x.astype(np.float32))
    boosting = Boosting(points, examples.y, examples.weights, len(data.classes), options.seed)
    split, rounds = splitter and splitter.hold_out(_STOPPING_SHARE), _ROUNDS_WITHOUT_THEM
    if split and min(map(len, split)) >= _FEWEST_STOPPING_ROWS:
        rounds = boosting.stopped_early(split).num_boosted_rounds()
    booster = boosting.of_all_rows(rounds)
    forest = boosting.forest_of(booster)
    if not data.classes:
        forest = replace(forest.scaled(examples.target_std), bias=np.array([examples.target_mean]))
    elif len(data.classes) == 2:  # The log-odds are the second class's logit, and the first one's is 0.
        forest = replace(forest, outputs=forest.outputs + 1, bias=np.zeros(2))
    trees = Trees(forest, spread=None if data.classes else examples.target_std)
    return FittedChallenger(encoder, trees, [booster, boosting])
