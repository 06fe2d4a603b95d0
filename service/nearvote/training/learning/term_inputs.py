"""The inputs of the network that come from text. They stay sparse, and go straight into the coordinates."""

from typing import Any

import numpy as np

from nearvote.model.arrays import Keys
from nearvote.model.features.lexicon import Lexicon
from nearvote.model.key_lookup import places_among
from nearvote.model.points import Points

TERM_SIZE = 3.0
"""The length of a text's inputs. A number's are about 2."""

_MOST_TERMS = 50_000


def keys_to_learn(lexicon: Lexicon | None) -> Keys:
    """The commonest terms, in ascending order. One that a single row has could only be learnt by heart."""
    if lexicon is None:
        return np.empty(0, np.uint32)
    recurring = lexicon.recurring()
    return np.sort(recurring.keys[np.argsort(-recurring.counts, kind="stable")[:_MOST_TERMS]])


def term_inputs(points: Points, keys: Keys) -> Any:
    """A sparse matrix of rows x keys."""
    from scipy.sparse import csr_array

    if points.terms is None:
        return csr_array((len(points), 0), dtype=np.float32)
    places = places_among(keys, points.terms.keys)
    known = places >= 0
    entries = points.terms.values[known] * np.float32(TERM_SIZE), (points.terms.rows()[known], places[known])
    return csr_array(entries, shape=(len(points), len(keys)))
