"""Fits one k-NN whose settings are already chosen."""

from dataclasses import replace
from typing import NamedTuple

from nearvote.model.arrays import Floats
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.feature import Metric
from nearvote.model.predictors.vote import Vote, Weighting
from nearvote.model.search import Search
from nearvote.model.search.choice import SMALL_TABLE, exact_search
from nearvote.model.search.distance import Points
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.fit.encoder import fit_encoder


class Space(NamedTuple):
    """How distances are measured."""

    metric: Metric
    power: float = 0.0
    """Features are weighted by their importance to this power, so 0 leaves them alike."""


class Neighborhood(NamedTuple):
    """Training rows, ready to be searched."""

    encoder: Encoder
    search: Search


def fit_neighborhood(
    data: Dataset, options: FitOptions, space: Space, importances: Floats | None, k: int, small: int = SMALL_TABLE
) -> Neighborhood:
    """`importances` are needed if the space has a power. Fewer than `small` rows are searched without a tree."""
    encoder = fit_encoder(data, options, space.metric)
    if space.power and importances is not None:
        encoder = replace(encoder, weight=encoder.weight * importances**space.power)
    points = Points.of(encoder.points_of(data.rows), space.metric)
    return Neighborhood(encoder, exact_search(points, "auto", k, small))


def vote_of(data: Dataset, options: FitOptions, k: int, weighting: Weighting) -> Vote:
    return Vote(k, weighting, data.outcomes, balanced=bool(options.class_weight))
