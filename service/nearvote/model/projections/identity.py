"""The plain model searches among the encoder's own points."""

from nearvote.model.arrays import Float32s
from nearvote.model.saved import Saved


class Identity:
    name = "identity"
    is_learned = False

    def width_for(self, encoded_width: int) -> int:
        return encoded_width

    def apply(self, points: Float32s) -> Float32s:
        return points

    def save(self) -> Saved:
        return Saved()


def load_saved(saved: Saved) -> Identity:
    return Identity()
