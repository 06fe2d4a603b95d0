"""Exact, fast k-nearest-neighbour predictions: `train` on a table, then `load` the model or serve it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearvote_client.errors import NearvoteError

if TYPE_CHECKING:
    from nearvote.model.model import Model
    from nearvote.model.search.choice import SearchMode

__all__ = ["NearvoteError", "load", "train"]


def load(directory: str | Path, *, version: str | None = None, search: "SearchMode" = "auto") -> "Model":
    """Open a model, by default the current version, to `predict` in this process.

    `search` forces one of the two exact searches, which give identical answers.
    """
    from nearvote.store.version import read_version

    return read_version(Path(directory), version, search).model


def train(table: Any, *, target: str, out: str | Path, **options: Any) -> dict[str, Any]:
    """Train on a file or a frame, add a version to `out`, and return what `nearvote train --json` prints.

    `options` are those of the command, with underscores: `k_max=30`. `nearvote.options.TrainOptions` lists them.
    """
    from nearvote.options import TrainOptions, validated
    from nearvote.training.trainer import train

    return train(table, validated(TrainOptions, {"target": target, "out": out, **options}))
