"""What a caller may ask for besides the answers."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from nearvote_client.errors import InvalidInputError

ALL_VOTERS = -1
MOST_NEIGHBORS = 10_000


class Details(NamedTuple):
    neighbors: int = 0
    """How many of the nearest training rows to return. ALL_VOTERS means the model's k."""
    explain: bool = False

    @classmethod
    def of(cls, neighbors: bool | int, explain: bool) -> "Details":
        """From the arguments of `predict`."""
        if not (neighbors or explain):
            return PLAIN
        if isinstance(neighbors, (bool, np.bool_)) or not neighbors:
            return cls(ALL_VOTERS if neighbors else 0, bool(explain))
        if not (isinstance(neighbors, (int, Integral)) and 0 < neighbors <= MOST_NEIGHBORS):
            raise InvalidInputError(
                f"neighbors must be true or a count up to {MOST_NEIGHBORS:,}, got {neighbors!r:.60}"
            )
        return cls(int(neighbors), bool(explain))

    def neighbor_count(self, k: int | None) -> int:
        return (k or 0) if self.neighbors == ALL_VOTERS else self.neighbors


PLAIN = Details()
