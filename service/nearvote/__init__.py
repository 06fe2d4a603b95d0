"""Exact, fast k-nearest-neighbour predictions: `fit` or `train` on a table, then `load` the model or serve it."""

from importlib import import_module
from typing import TYPE_CHECKING

from nearvote_client.errors import InvalidInputError, NearvoteError

__all__ = [
    "Fitted",
    "InvalidInputError",
    "NearvoteClassifier",
    "NearvoteError",
    "NearvoteRegressor",
    "evaluate",
    "fit",
    "load",
    "promote",
    "prune",
    "train",
    "update",
    "versions",
]
__version__ = "0.1.0"

if TYPE_CHECKING:
    from nearvote.api import Fitted, evaluate, fit, load, promote, prune, train, update, versions
    from nearvote.estimators import NearvoteClassifier, NearvoteRegressor
else:

    def __getattr__(name: str) -> object:
        """Each name is imported on its first use, so that `nearvote --help` need not wait for NumPy."""
        if name not in __all__:
            raise AttributeError(f"module 'nearvote' has no attribute {name!r}")
        return getattr(import_module("nearvote.estimators" if name.startswith("Nearvote") else "nearvote.api"), name)

    def __dir__() -> list[str]:
        return sorted({*__all__, *globals()})
