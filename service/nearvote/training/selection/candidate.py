"""The one face that k-NN and its challengers show to the trainer."""

from typing import NamedTuple, Protocol

from nearvote.model.arrays import Floats
from nearvote.model.model import Model
from nearvote.options import Algorithm
from nearvote.results import IvfTradeOff, Settings
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter


class Fit(NamedTuple):
    """A model that has neither a version nor identifiers yet, and what fitting it showed."""

    model: Model
    ivf: IvfTradeOff | None
    notes: list[str]


class Candidate(Protocol):
    """A kind of model with its best settings, which was cross-validated in the same folds as every other."""

    @property
    def algorithm(self) -> Algorithm: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def fold_scores(self) -> Floats: ...

    def fit(self, data: Dataset, splitter: Splitter) -> Fit:
        """`data` is the training rows, and under `--refit` the test rows too."""
