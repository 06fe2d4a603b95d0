"""The training rows that are most like each row that was asked about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(eq=False)
class Neighbors:
    """Each is rows x neighbours, nearest first.

    Under `--within`, a group may have too few rows. The places that are left over have the row -1, an infinite
    distance, a weight of 0, the id "", and None or NaN for the rest. `counts` says how many places are filled.
    """

    rows: NDArray[np.int64]
    """0-based data rows of the training table."""
    distances: NDArray[np.float64]
    ids: list[list[str]]
    """Values of the `--id` column. Empty if the model has none."""
    weights: NDArray[np.float64]
    """Each one's share of the vote. The shares of all k add up to 1, and any further neighbour has 0."""
    outcomes: NDArray[Any]
    """Values, or int32 indices into `classes`. `targets` spells them out."""
    classes: NDArray[Any] | None
    shown: dict[str, NDArray[np.object_]]
    """For each `--show` column, its cells: texts, numbers, booleans or None."""

    @property
    def targets(self) -> NDArray[Any]:
        """In the target's own type."""
        if self.classes is None:
            return self.outcomes
        if self.outcomes[:, -1].min(initial=0) < 0:
            return np.where(self.outcomes < 0, np.array(None), self.classes.astype(object)[self.outcomes])
        return self.classes[self.outcomes]

    @property
    def counts(self) -> list[int]:
        return np.count_nonzero(self.rows >= 0, axis=1).tolist()

    def as_lists(self, matrix: NDArray[Any] | list[list[str]]) -> list[list[Any]]:
        """One of its matrices as a list of plain values for each row, without the places that are left over."""
        lists = matrix if isinstance(matrix, list) else matrix.tolist()
        if self.rows[:, -1].min(initial=0) >= 0:
            return lists
        return [cells[:count] for cells, count in zip(lists, self.counts, strict=False)]

    def take(self, rows: slice) -> "Neighbors":
        shown = {name: cells[rows] for name, cells in self.shown.items()}
        arrays = self.rows[rows], self.distances[rows]
        return Neighbors(*arrays, self.ids[rows], self.weights[rows], self.outcomes[rows], self.classes, shown)

    @classmethod
    def joined(cls, parts: Sequence["Neighbors"]) -> "Neighbors":
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("rows", "distances", "weights", "outcomes")
        }
        shown = {name: np.concatenate([part.shown[name] for part in parts]) for name in parts[0].shown}
        return replace(parts[0], ids=[ids for part in parts for ids in part.ids], shown=shown, **arrays)
