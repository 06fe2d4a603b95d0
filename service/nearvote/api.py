"""The Python calls. Each runs the same code as the command of its name, and returns what that prints with `--json`.

A call imports what it needs when it runs, so that loading a model does without the trainer's libraries.
"""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearvote.commands.inherited import with_inherited
from nearvote.keywords import options_as_keywords
from nearvote.options import EvaluateOptions, FitOptions, TrainOptions, UpdateOptions
from nearvote.results import (
    EvaluateResult,
    PromoteResult,
    PruneResult,
    Summary,
    TrainResult,
    UpdateResult,
    VersionsResult,
    refusal_of,
)
from nearvote_client.results import Prediction
from nearvote_client.rows import OnMissing

if TYPE_CHECKING:
    from nearvote.model.model import Model
    from nearvote.model.search import SearchMode
    from nearvote.tables import Source
    from nearvote.training.trainer import Trained


class Fitted:
    """A model in memory, with what fitting found. `nearvote.fit` returns one."""

    def __init__(self, trained: "Trained") -> None:
        self._trained = trained

    def __repr__(self) -> str:
        return repr(self.model)

    @property
    def model(self) -> "Model":
        """The same kind of object that `nearvote.load` gives."""
        return self._trained.model

    @property
    def summary(self) -> Summary:
        """The columns' roles, the chosen settings, and the scores in `["cv"]` and `["test"]`."""
        return deepcopy(self._trained.summary)

    def predict(
        self,
        rows: Any,
        *,
        names: Sequence[str] = (),
        neighbors: bool | int = False,
        explain: bool = False,
        missing: OnMissing = "refuse",
    ) -> Prediction:
        """Answer rows of raw cells: a frame, dicts, lists or an array. `Model.predict` has the details."""
        return self.model.predict(rows, names=names, neighbors=neighbors, explain=explain, missing=missing)

    def save(self, directory: str | Path, *, promote: bool | None = None) -> TrainResult:
        """Add this model to a model directory as a new version, with its report.

        Args:
            directory: It is created if it does not exist.
            promote: Whether it becomes the current version, which a server then picks up. By default it does, unless
                it would break callers of the current one or is clearly worse.

        Returns:
            What `nearvote.train` returns.
        """
        from nearvote.commands.saving import save_trained

        return _warning_if_refused(save_trained(_folder(directory), self._trained, promote), promote)


@options_as_keywords(FitOptions)
def fit(table: "Source", options: FitOptions) -> Fitted:
    """Fit a model in memory. Nothing is written until you call its `save`.

    Args:
        table: A pandas or polars frame, or the path of a file.

    Returns:
        A `Fitted`, which has `predict(rows)`, `summary` and `save(directory)`.

    Raises:
        InvalidInputError: The table or an option cannot be used. The message names the cause.

    Example:
        >>> fitted = nearvote.fit(customers, target="churned", tune="full")
        >>> fitted.summary["test"]["accuracy"]
        >>> fitted.predict(new_customers).predictions
    """
    from nearvote.training.trainer import fit_table

    return Fitted(fit_table(table, options))


@options_as_keywords(TrainOptions, with_inherited)
def train(table: "Source", options: TrainOptions) -> TrainResult:
    """Fit a model and add it to the directory `out` as a new version. It is `fit` followed by `save`.

    Args:
        table: A pandas or polars frame, or the path of a file.

    Returns:
        The summary of `fit`, with the new `version`, whether it was `promoted`, and the path of its `report`.
        If `out` already served this target, `retraining` compares the two versions, and a refusal raises a warning.

    Raises:
        InvalidInputError: The table or an option cannot be used. Nothing has been written.

    Example:
        >>> nearvote.train("customers.csv", target="churned", out="models/churn")["version"]
    """
    from nearvote.commands.train import train

    return _warning_if_refused(train(table, options), options.promote)


def load(directory: str | Path, *, version: str | None = None, search: "SearchMode" = "auto") -> "Model":
    """Open a saved model, to `predict` in this process.

    Args:
        directory: The model directory.
        version: A version in full or by its number, such as "v3". By default the current one.
        search: "flat", "pruned" or "quantized" forces one of the exact searches, which give identical answers.

    Raises:
        NearvoteError: There is no such model or version, or its files are damaged.

    Example:
        >>> nearvote.load("models/churn").predict(new_customers).predictions
    """
    from nearvote.store.version import read_version

    return read_version(_folder(directory), version, search).model


@options_as_keywords(EvaluateOptions)
def evaluate(table: "Source", options: EvaluateOptions) -> EvaluateResult:
    """Score a saved model on labelled rows, and measure how far they have drifted from its training rows.

    Args:
        table: A frame or the path of a file, with the model's features and its target.

    Returns:
        The scores, each feature's `drift`, and the scores from `training`. A threshold that is passed raises
        nothing: it adds a sentence to `failures`.

    Raises:
        NearvoteError: The model cannot be opened, or the table cannot be used.

    Example:
        >>> nearvote.evaluate("march.csv", model="models/churn", min_accuracy=0.75)["failures"]
    """
    from nearvote.commands.evaluate import evaluate_table

    return evaluate_table(table, options)


@options_as_keywords(UpdateOptions)
def update(directory: str | Path, options: UpdateOptions) -> UpdateResult:
    """Make a new version from the current one, with rows added or erased. The scaler and k stay as they are.

    Args:
        directory: The model directory.

    Returns:
        What `train` returns, with the numbers of rows `added`, `replaced` and `removed`. The scores are the
        parent's. If nothing `changed`, no version was made.

    Raises:
        NearvoteError: An id is not in the model, or the rows cannot be used. Nothing has changed.

    Example:
        >>> nearvote.update("models/churn", add=new_rows, remove=["c-104", "c-377"])
    """
    from nearvote.commands.update import update

    return update(_folder(directory), options)


def promote(directory: str | Path, version: str, *, accept_order: bool = False) -> PromoteResult:
    """Make a version current, after checking its files. This is also the way to roll back.

    Args:
        directory: The model directory.
        version: In full or by its number, such as "v3".
        accept_order: Callers who send no feature names now use this version's order of features.

    Returns:
        The full name of the `version`, and any `notes`.

    Raises:
        NearvoteError: There is no such version, it is damaged, or it holds a row that was erased since.
    """
    from nearvote.commands.versions import promote_version

    return promote_version(_folder(directory), version, accept_order)


def versions(directory: str | Path) -> VersionsResult:
    """List what a model directory holds, without loading any model.

    Args:
        directory: The model directory.

    Returns:
        The name of the `current` version, all the `versions` from the oldest on, and the `promotions`.

    Raises:
        NearvoteError: It is not a model directory.
    """
    from nearvote.commands.versions import describe_versions

    return describe_versions(_folder(directory))


def prune(directory: str | Path, *, keep: int = 0) -> PruneResult:
    """Delete the versions other than the current one.

    Args:
        directory: The model directory.
        keep: Also keep this many of the newest others.

    Returns:
        The names of the versions that were `deleted`.

    Raises:
        NearvoteError: It is not a model directory.
    """
    from nearvote.commands.versions import prune_versions

    return prune_versions(_folder(directory), keep)


def _folder(directory: str | Path) -> Path:
    return Path(directory).expanduser()


def _warning_if_refused(result: TrainResult, promote: bool | None) -> TrainResult:
    if refusal := refusal_of(result, promote):
        warnings.warn(f"{refusal} promote=True forces it.", stacklevel=3)
    return result
