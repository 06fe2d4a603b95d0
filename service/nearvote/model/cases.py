"""The stored rows as a caller is shown them."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Floats
from nearvote.model.origins import Origins
from nearvote.model.search.distance import SearchResult
from nearvote_client.neighbors import Neighbors


class Cases:
    """Each array has one entry more than there are rows. That is the one that a missing neighbour's -1 finds."""

    def __init__(self, origins: Origins, targets: NDArray[Any], classes: NDArray[Any] | None) -> None:
        self._numbers, self._classes = np.append(origins.rows, -1), classes
        self._targets = np.append(targets, np.array(np.nan if classes is None else -1, targets.dtype))
        self._ids = _objects(ids, "") if (ids := origins.ids()) else None
        self._shown = {name: _objects(cells, None) for name, cells in origins.shown().items()}

    @property
    def most_bytes(self) -> int:
        """What the id and the shown cells of one neighbour can take as JSON, with the names of the columns."""
        columns = self._shown.items() if self._ids is None else [("id", self._ids), *self._shown.items()]
        longest = (max(map(len, map(msgspec.json.encode, cells))) for _, cells in columns)
        return sum(longest) + sum(len(msgspec.json.encode(name)) + 24 for name, _ in columns)

    def neighbors(self, nearest: SearchResult, weights: Floats) -> Neighbors:
        """As many of the nearest as there are weights."""
        count = weights.shape[1]
        rows, distances = nearest.rows[:, :count].copy(), nearest.distances[:, :count].copy()
        ids = [] if self._ids is None else self._ids[rows].tolist()
        shown = {name: cells[rows] for name, cells in self._shown.items()}
        return Neighbors(self._numbers[rows], distances, ids, weights, self._targets[rows], self._classes, shown)


def _objects(cells: Sequence[Any], last: str | None) -> NDArray[np.object_]:
    return np.array([*cells, last], object)
