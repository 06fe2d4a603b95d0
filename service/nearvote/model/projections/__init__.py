"""The stage between the encoder and the search, which may move points into a space where nearness means more."""

from typing import Protocol

from nearvote.model.arrays import Keys
from nearvote.model.points import Points
from nearvote.model.saved import Saved, loader_of


class Projection(Protocol):
    """It must give a row the same bits alone and in any batch."""

    @property
    def name(self) -> str:
        """The name of its module in this package, which has a function `load_saved(saved)`."""

    @property
    def is_learned(self) -> bool:
        """Whether the training rows shaped it. Then removing a row does not undo all that the model learnt from it."""

    def width_for(self, encoded_width: int) -> int:
        """The columns of its output. Raises ValueError if it cannot take points of that width."""

    def apply(self, points: Points) -> Points: ...

    def keeping_terms(self, keys: Keys) -> "Projection":
        """Without what it knows of any other terms, which no stored row has any more."""

    def save(self) -> Saved: ...


def load_projection(name: str, saved: Saved) -> Projection:
    return loader_of(__name__, name)(saved)
