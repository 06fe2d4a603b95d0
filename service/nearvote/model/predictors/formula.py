"""What all predictors share that answer from the point alone, as challengers do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nearvote.model.arrays import Bools, Float32s, Floats
from nearvote.model.estimate import Estimate
from nearvote.model.predictors import Outcomes
from nearvote.model.saved import Saved
from nearvote.model.search.distance import SearchResult


@dataclass(frozen=True, eq=False, kw_only=True)
class Formula(ABC):
    spread: float | None = None
    """For regression, the typical error. None means that the outputs are the classes' logits."""

    name: ClassVar[str]
    k = None

    @abstractmethod
    def outputs(self, points: Float32s) -> Floats:
        """Rows x classes, or one column of values."""

    @abstractmethod
    def save(self) -> Saved: ...

    def estimate(self, points: Float32s, nearest: SearchResult | None = None) -> Estimate:
        outputs = self.outputs(points)
        if self.spread is not None:
            return Estimate.of_values(outputs[:, 0].copy(), np.full(len(points), self.spread))
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return Estimate.of_classes(outputs.argmax(axis=1).astype(np.int32), odds / odds.sum(axis=1, keepdims=True))

    def with_spread(self, spread: float) -> Self:
        return replace(self, spread=spread)

    def check_outputs(self, count: int, class_count: int) -> None:
        """For loading: raises ValueError unless that many outputs suit that many classes."""
        if count != (class_count or 1) or bool(class_count) != (self.spread is None):
            raise ValueError("classes")

    @property
    def outcomes(self) -> Outcomes:
        raise TypeError("a formula keeps no rows")

    def shares(self, nearest: SearchResult, count: int) -> Floats:
        raise TypeError("a formula has no voters")

    def with_classes(self, kept: Any) -> Self:
        raise TypeError("a formula cannot forget a class")

    def with_rows(self, kept: Bools, added: Outcomes) -> Self:
        raise TypeError("a formula keeps no rows that could be changed")
