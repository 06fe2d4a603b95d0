"""Counts the gaps that a file has in features which training had complete. They are filled, but never silently."""

from collections import Counter

from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.results import RowFeatures


class GapCount:
    def __init__(self) -> None:
        self._rows = 0
        self._by_feature = Counter[str]()

    def add(self, rows: int, missing: RowFeatures) -> None:
        self._rows += rows
        self._by_feature.update(feature for features in missing.values() for feature in features)

    @property
    def empty_features(self) -> list[str]:
        """Those that no row so far has a value for."""
        return [feature for feature, count in self._by_feature.items() if count == self._rows]

    def check(self, source: str) -> None:
        """A column with no value at all is a broken export, not a gap."""
        if empty := self.empty_features:
            raise InvalidInputError(
                f"{source}, column {quoted(empty[0])}: every cell is missing, and training had no missing value here"
            )

    def notes(self, source: str, outcome: str = "") -> list[str]:
        if not self._by_feature:
            return []
        counts = ", ".join(f"{count:,} in {quoted(feature)}" for feature, count in self._by_feature.most_common(10))
        return [f"{source} has missing values where training had none: {counts}. They are imputed{outcome}."]
