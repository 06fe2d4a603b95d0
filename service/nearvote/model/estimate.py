"""What a predictor makes of some rows, before calibration, costs and the review flag."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.arrays import Floats, Int32s
from nearvote_client.results import Prediction

_NO_WINNERS, NO_VALUES = np.empty(0, np.int32), np.empty(0)


class Estimate(NamedTuple):
    """The first two fields are for classes, and the others for a quantity. Those of the other task are empty."""

    winners: Int32s
    probabilities: Floats
    values: Floats
    spread: Floats

    @classmethod
    def of(cls, prediction: Prediction) -> "Estimate":
        return cls(prediction.winners, prediction.probabilities, prediction.values, prediction.spread)

    @classmethod
    def of_classes(cls, winners: Int32s, probabilities: Floats) -> "Estimate":
        return cls(winners, probabilities, NO_VALUES, NO_VALUES)

    @classmethod
    def of_values(cls, values: Floats, spread: Floats) -> "Estimate":
        return cls(_NO_WINNERS, np.empty((len(values), 0)), values, spread)

    @classmethod
    def joined(cls, blocks: Sequence["Estimate"]) -> "Estimate":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, rows: Any) -> "Estimate":
        return Estimate._make(field[rows] if len(field) else field for field in self)
