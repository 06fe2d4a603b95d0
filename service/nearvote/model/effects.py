"""Explains answers by asking again, with one feature at a time made typical. So it works for any kind of model."""

from collections.abc import Callable

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.estimate import Estimate
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.schema import Cells
from nearvote.model.points import Points

_NUMBERS_AT_ONCE = 2**20


def effects_of(encoder: Encoder, cells: Cells, answers: Estimate, estimate: Callable[[Points], Estimate]) -> Floats:
    """Rows x features: the winning class's probability, or the value, minus what it is with that feature typical."""
    typical, effects = encoder.schema.typical_values, np.zeros(cells.values.shape)
    can_matter = (cells.values != typical) & ~(np.isnan(cells.values) & np.isnan(typical)) & (encoder.weight != 0)
    if encoder.schema.within is not None:  # Another group's rows have no say.
        can_matter[:, encoder.schema.within] = False
    all_rows, all_places = np.nonzero(can_matter)
    step = 1 + _NUMBERS_AT_ONCE // (encoder.width + len(typical) + answers.probabilities.shape[1] + 256)
    for start in range(0, len(all_rows), step):
        rows, places = all_rows[start : start + step], all_places[start : start + step]
        values, variants = cells.values[rows], np.arange(len(rows))
        values[variants, places] = typical[places]
        changed = estimate(encoder.encode_cells(Cells(values, cells.texts), 0, flag_missing=True, clip=True).points)
        if len(answers.winners):
            winners = answers.winners[rows]
            effects[rows, places] = answers.probabilities[rows, winners] - changed.probabilities[variants, winners]
        else:
            effects[rows, places] = answers.values[rows] - changed.values
    return effects
