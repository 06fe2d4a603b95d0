"""Kinds of model other than k-NN, a module for each. A library fits them, and only plain arrays are kept.

A module is imported when its model is asked for, since scikit-learn takes a second to import.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearvote.model.features.encoder import Encoder
from nearvote.model.predictors.formula import Formula
from nearvote.options import Algorithm, FitOptions
from nearvote.results import Settings
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter


class FittedChallenger(NamedTuple):
    encoder: Encoder
    predictor: Formula
    estimators: list[Any]
    """What the library fitted. It is not saved, and tests compare the predictor with it."""


class Challenger(Protocol):
    """What the module of a challenger defines."""

    GRID: list[Settings]
    """The settings to try."""

    def obstacle(self, data: Dataset) -> str | None:
        """Why it cannot be fitted to these rows, if so."""

    def fit(
        self, settings: Settings, data: Dataset, splitter: Splitter | None, options: FitOptions
    ) -> FittedChallenger:
        """Without a splitter the probabilities need not be calibrated, since only settings are being ranked."""


def challenger_named(algorithm: Algorithm) -> Challenger:
    return import_module(f"{__name__}.{algorithm.replace('-', '_')}")


def fit_challenger(
    algorithm: Algorithm, settings: Settings, data: Dataset, splitter: Splitter | None, options: FitOptions
) -> FittedChallenger:
    # A fold may hold just one class, which only naive Bayes is willing to learn.
    challenger = challenger_named("naive-bayes" if data.classes and not np.ptp(data.targets) else algorithm)
    with quietly_on_one_thread():
        return challenger.fit(settings, data, splitter, options)


@contextmanager
def quietly_on_one_thread() -> Iterator[None]:
    """With one BLAS thread the same seed gives the same weights on any machine size.

    Both settings are process-wide, so threads that fit at once must all be inside one such block.
    """
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)  # Cross-validation judges the result, converged or not.
        warnings.filterwarnings("ignore", "The number of unique classes is greater")  # The trainer has its own note.
        yield
