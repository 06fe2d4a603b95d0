"""Every kind of feature."""

from typing import get_args

from nearvote.model.features.category import CategoryFeature
from nearvote.model.features.clock import DurationFeature, TimeOfDayFeature
from nearvote.model.features.date import DateFeature
from nearvote.model.features.embedding import EmbeddingFeature
from nearvote.model.features.feature import Feature
from nearvote.model.features.number import NumberFeature
from nearvote.model.features.text import TermsFeature, TextFeature
from nearvote.model.features.vector import VectorFeature
from nearvote.model.features.within import WithinFeature

AnyFeature = (
    NumberFeature
    | DateFeature
    | TimeOfDayFeature
    | DurationFeature
    | CategoryFeature
    | TextFeature
    | TermsFeature
    | VectorFeature
    | EmbeddingFeature
    | WithinFeature
)

FEATURE_KINDS: dict[str, type[Feature]] = {feature_class.kind: feature_class for feature_class in get_args(AnyFeature)}
"""Each class by its `kind`, which is also the name of the role that a column then has."""
