"""`--feature-weight`: what the user knows about how much a column matters."""

from collections.abc import Iterable

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.features.schema import Schema
from nearvote.options import named_number
from nearvote.tables.kinds import listing
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.names import Names

_LARGEST = 1e6


def parse_feature_weights(entries: Iterable[str], schema: Schema) -> Floats:
    """A factor for each feature, from `COLUMN=WEIGHT`."""
    factors, names = np.ones(len(schema.names)), Names(schema.names)
    for entry in entries:
        name, factor = named_number(entry)
        if not name or not 0 <= factor <= _LARGEST:
            raise InvalidInputError(
                f"--feature-weight takes COLUMN=WEIGHT with a weight from 0 to {_LARGEST:,.0f}, got {quoted(entry)}"
            )
        if (feature := names.find(name)) is None:
            known = listing(names.similar_to(name) or schema.names)
            raise InvalidInputError(
                f"--feature-weight names {quoted(name)}, which is no feature; those include {known}"
            )
        factors[schema.names.index(feature)] = factor
    if not factors.any():
        raise InvalidInputError("--feature-weight gives every feature a weight of 0, so nothing is left to learn from")
    return factors
