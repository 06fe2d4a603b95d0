"""Finding neighbours. Each search only proposes candidates, which `distance` then measures and orders."""

from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

from nearvote.model.arrays import Ints
from nearvote.model.saved import Saved, loader_of

if TYPE_CHECKING:
    from nearvote.model.points import Points
    from nearvote.model.search.distance import SearchResult, StoredPoints

SearchMode = Literal["auto", "flat", "pruned", "quantized"]
"""Which exact search to use. The choice changes the speed, and never an answer."""


class Search(Protocol):
    """It is safe to call from several threads, and uses only the calling one. Inherit from it to get the defaults."""

    name: str
    """The name of its module in this package, which has a function `load_saved(saved, points)`.

    Manifests store it and callers see it, so the module must keep its name.
    """
    points: "StoredPoints"
    is_exact: bool = True

    def nearest(self, queries: "Points", k: int) -> "SearchResult":
        """The k nearest points to each query. `k` must not exceed the number of points."""

    def visiting_order(self, queries: "Points") -> Ints:
        """The order in which many queries are quickest to search."""
        return np.arange(len(queries))

    def rebuilt(self, points: "StoredPoints", k: int) -> "Search":
        """A search with the same promise of recall over other points, which keeps no trace of the present ones."""
        from nearvote.model.search.choice import exact_search

        return exact_search(points, "auto", k)

    def save(self) -> Saved:
        """What it needs besides its points, which are saved for it."""
        return Saved()


def load_search(name: str, saved: Saved, points: "StoredPoints") -> Search:
    return loader_of(__name__, name)(saved, points)
