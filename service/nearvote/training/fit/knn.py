"""Fits one k-NN whose settings are already chosen."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from nearvote.model.arrays import Floats
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.feature import Metric, Scale
from nearvote.model.predictors.floors import Floors
from nearvote.model.predictors.vote import Vote, Weighting
from nearvote.model.projections import Projection
from nearvote.model.projections.identity import Identity
from nearvote.model.search import Search
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.flat import SMALL_TABLE
from nearvote.options import FitOptions
from nearvote.training.data.dataset import Dataset
from nearvote.training.fit.encoder import fit_encoder
from nearvote.training.fit.feature_weights import parse_feature_weights

if TYPE_CHECKING:
    from nearvote.training.learning.lessons import Lessons


class Space(NamedTuple):
    """How distances are measured."""

    metric: Metric
    power: float = 0.0
    """Features are weighted by their importance to this power, so 0 leaves them alike."""
    scale: Scale | None = None
    """None means the one that the options ask for."""
    tree_share: float | None = None
    """Only a learned space has one: the share of its variance that comes from boosted trees."""

    @property
    def is_learned(self) -> bool:
        return self.tree_share is not None


class VoteRule(NamedTuple):
    weighting: Weighting
    sharpness: float = 0.0


class Insights(NamedTuple):
    """What the targets of some training rows say about distances. Finding it out is slow, so spaces share it."""

    importances: Floats | None = None
    """A space with a power needs them."""
    lessons: "Lessons | None" = None
    """A learned space needs them."""


class Neighborhood(NamedTuple):
    """Training rows, ready to be searched."""

    encoder: Encoder
    projection: Projection
    search: Search


def fit_neighborhood(
    data: Dataset, options: FitOptions, space: Space, insights: Insights, k: int, small: int = SMALL_TABLE
) -> Neighborhood:
    """Fewer than `small` rows stay a plain Faiss index, unless the space is learned."""
    projection: Projection
    if space.tree_share is not None:
        assert insights.lessons is not None
        encoder = insights.lessons.encoder
        projection, points = insights.lessons.blended(encoder.points_of(data.rows), space.tree_share)
        small = 0  # Its k is large, which makes a flat scan slow even on few rows.
    else:
        encoder = fit_encoder(data, options, space.metric, space.scale, takes_terms=True)
        weight = encoder.weight * parse_feature_weights(options.feature_weight, data.schema)
        if space.power and insights.importances is not None:
            weight *= insights.importances**space.power
        encoder = replace(encoder, weight=weight)
        projection, points = Identity(), encoder.points_of(data.rows)
    return Neighborhood(encoder, projection, exact_search(StoredPoints.of(points, space.metric), "auto", k, small))


def vote_of(data: Dataset, options: FitOptions, k: int, rule: VoteRule) -> Vote:
    """Under `--tune learned` it has floors, which are even, also if the plain space is kept."""
    floors = Floors() if options.tune == "learned" and data.classes else None
    # Routers of messages are taught new classes from a few examples. In other tables a vote stays a plain count.
    first_new = len(data.classes) if data.classes and any(each.is_prose for each in data.schema.features) else None
    return Vote(k, rule.weighting, data.outcomes, bool(options.class_weight), rule.sharpness, floors, first_new)
