"""What turns a point and its neighbours into an estimate: the vote of k-NN, or the layers of a challenger."""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from numpy.typing import NDArray

from nearvote.model.arrays import Bools, Float32s, Floats
from nearvote.model.estimate import Estimate
from nearvote.model.saved import Saved, loader_of

if TYPE_CHECKING:
    from nearvote.model.search.distance import SearchResult


class Outcomes(NamedTuple):
    """What some training rows say about the target."""

    targets: NDArray[Any]
    """For each row, an int32 class or a float64 value."""
    weights: Floats
    """For each row, a positive weight. Empty means that all rows count the same."""
    class_count: int
    """It is 0 for regression."""


class Predictor(Protocol):
    """It is immutable, and gives a row the same bits alone and in any batch."""

    @property
    def name(self) -> str:
        """The name of its module in this package, which has a function `load_saved(saved, rows, class_count)`."""

    @property
    def k(self) -> int | None:
        """How many neighbours an answer comes from, or None if it does not come from neighbours."""

    def estimate(self, points: Float32s, nearest: "SearchResult") -> Estimate:
        """`nearest` holds at least each point's k nearest stored rows, and is of no use if there is no k."""

    def shares(self, nearest: "SearchResult", count: int) -> Floats:
        """Queries x `count`: the part that each of the nearest has in the answer. Called only if there is a k."""

    def with_rows(self, kept: Bools, added: Outcomes) -> "Predictor":
        """Forget the stored rows that are not `kept`, and learn the `added` ones. Called only if there is a k."""

    @property
    def outcomes(self) -> Outcomes:
        """Of the stored rows. Asked only if there is a k."""

    def with_classes(self, kept: NDArray[Any]) -> "Predictor":
        """Only those classes, which are in order and include every stored row's. Called only if there is a k."""

    def save(self) -> Saved: ...


def load_predictor(name: str, saved: Saved, rows: int, class_count: int) -> Predictor:
    """Kernels do not check bounds, so this raises ValueError if `saved` does not fit that many rows and classes."""
    return loader_of(__name__, name)(saved, rows, class_count)
