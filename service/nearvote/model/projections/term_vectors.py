"""The part of a learned space that comes from text: each term moves a point along a vector of its own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearvote.model.arrays import Float32s, Ints, Keys
from nearvote.model.compiled import kernel, reads, writes
from nearvote.model.key_lookup import places_among
from nearvote.model.points import Terms
from nearvote.model.saved import Arrays


@dataclass(frozen=True, eq=False)
class TermVectors:
    keys: Keys
    """Ascending."""
    vectors: Float32s
    """Keys x the first coordinates of the space."""

    def add_to(self, coordinates: Float32s, terms: Terms) -> None:
        """A row's sums have one order, whatever the batch."""
        _add_vectors(terms.starts, places_among(self.keys, terms.keys), terms.values, self.vectors, coordinates)

    def scaled(self, factor: float) -> Self:
        return replace(self, vectors=self.vectors * np.float32(factor))

    def keeping(self, keys: Keys) -> Self:
        kept = places_among(keys, self.keys) >= 0
        return replace(self, keys=self.keys[kept], vectors=self.vectors[kept])

    def to_arrays(self) -> Arrays:
        return {"space.term_keys": self.keys, "space.term_vectors": self.vectors}

    @classmethod
    def from_arrays(cls, arrays: Arrays, width: int) -> Self | None:
        if "space.term_keys" not in arrays:
            return None
        keys, vectors = arrays["space.term_keys"], arrays["space.term_vectors"]
        if len(keys) != len(vectors) or vectors.shape[1] > width:
            raise ValueError("terms")
        return cls(keys, vectors)


@kernel(reads("int64"), reads("int64"), reads("float32"), reads("float32", 2), writes("float32", 2))
def _add_vectors(starts: Ints, places: Ints, values: Float32s, vectors: Float32s, coordinates: Float32s) -> None:
    for row in range(len(coordinates)):
        own = coordinates[row]
        for entry in range(starts[row], starts[row + 1]):
            if places[entry] >= 0:
                value, vector = values[entry], vectors[places[entry]]
                for axis in range(len(vector)):
                    own[axis] += value * vector[axis]
