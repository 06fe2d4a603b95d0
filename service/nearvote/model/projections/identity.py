"""The plain model searches among the encoder's own points."""

from nearvote.model.arrays import Keys
from nearvote.model.points import Points
from nearvote.model.saved import Saved


class Identity:
    name = "identity"
    is_learned = False

    def width_for(self, encoded_width: int) -> int:
        return encoded_width

    def apply(self, points: Points) -> Points:
        return points

    def keeping_terms(self, keys: Keys) -> "Identity":
        return self

    def save(self) -> Saved:
        return Saved()


def load_saved(saved: Saved) -> Identity:
    return Identity()
