"""Finds the keys of terms among those that a model knows."""

import numpy as np

from nearvote.model.arrays import Ints, Keys
from nearvote.model.compiled import kernel, reads, writes


def places_among(known: Keys, keys: Keys) -> Ints:
    """Each key's place among the ascending `known` ones, or -1."""
    places = np.full(len(keys), -1)
    if len(known):
        _bisect(known, keys, places)
    return places


@kernel(reads("uint32"), reads("uint32"), writes("int64"))
def _bisect(known: Keys, keys: Keys, places: Ints) -> None:
    """All keys take each step together and without a branch, which is several times as fast as `searchsorted`."""
    places[:], span = 0, len(known)
    while span > 1:
        half = span // 2
        for entry in range(len(keys)):
            places[entry] += half * (known[np.uint64(places[entry] + half)] <= keys[entry])
        span -= half
    for entry in range(len(keys)):
        if known[places[entry]] != keys[entry]:
            places[entry] = -1
