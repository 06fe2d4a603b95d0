"""What a model answers, in process and over gRPC alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote_client.labels import typed_labels
from nearvote_client.neighbors import Neighbors

ROW_ARRAYS: dict[str, np.dtype[Any]] = {
    "winners": np.dtype("<i4"),
    "probabilities": np.dtype("<f8"),
    "values": np.dtype("<f8"),
    "spread": np.dtype("<f8"),
    "novelty": np.dtype("<f8"),
    "needs_review": np.dtype("?"),
    "lower": np.dtype("<f8"),
    "upper": np.dtype("<f8"),
    "in_set": np.dtype("?"),
}
"""The fields of `Prediction` that have an entry per row, with their types on the wire."""

RowFeatures = dict[int, list[str]]
"""Names of features by row. Most rows have no entry."""


@dataclass(eq=False)  # A server makes one for each call, and a frozen one takes three times as long.
class Prediction:
    """The answers to some rows, in their order. Fields that belong to the other task are empty."""

    version: str
    classes: list[str]
    winners: NDArray[np.int32]
    """Indices into `classes`. `predictions` and `labels` spell them out."""
    probabilities: NDArray[np.float64]
    """Rows x classes."""
    values: NDArray[np.float64]
    spread: NDArray[np.float64]
    """The standard deviation of the targets around each of `values`."""
    novelty: NDArray[np.float64]
    """The percentage of held-out rows that lay closer to the training data, 0 to 100."""
    needs_review: NDArray[np.bool_]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    """The interval around each of `values`, which holds the truth for the share of rows that `--coverage` asked for."""
    in_set: NDArray[np.bool_]
    """Rows x classes, which `prediction_sets` and `label_sets` spell out. A model of format 1 has none of the three."""
    unseen: RowFeatures
    """For each row that has any, the features whose level did not occur in training."""
    neighbors: Neighbors | None = None
    label_type: str = "str"
    """The type that the classes had in the training table: "bool", "int", "float" or "str"."""
    missing: RowFeatures = field(default_factory=dict)
    """With `missing="flag"`: for each row that has any, the features whose gap was filled though training had none."""
    effects: NDArray[np.float64] | None = None
    """With `explain=True`, rows x features: the winning class's probability, or the value, minus what it would be if
    that feature were typical."""
    features: Sequence[str] = ()
    """The names of the columns of `effects`."""

    def __len__(self) -> int:
        return len(self.novelty)

    @cached_property
    def predictions(self) -> NDArray[Any]:
        """One answer per row, in the target's own type, so that it can be compared with the target column."""
        return typed_labels(tuple(self.classes), self.label_type)[self.winners] if self.classes else self.values

    @cached_property
    def labels(self) -> list[str]:
        """The winning classes as text. Empty for regression."""
        return list(map(self.classes.__getitem__, self.winners.tolist()))

    @cached_property
    def prediction_sets(self) -> list[list[Any]]:
        """For each row, the classes that cannot be ruled out at the model's coverage, in the target's own type.

        A set with several classes is a doubt between them. An empty one says that no class is likely enough.
        """
        return self._sets_of(typed_labels(tuple(self.classes), self.label_type).tolist() if self.classes else [])

    @cached_property
    def label_sets(self) -> list[list[str]]:
        """The same sets as text. Empty for regression."""
        return self._sets_of(self.classes)

    def _sets_of(self, classes: list[Any]) -> list[list[Any]]:
        sets: list[list[Any]] = [[] for _ in self.in_set] if self.in_set.size else []
        for row, code in zip(*(places.tolist() for places in self.in_set.nonzero()), strict=True):
            sets[row].append(classes[code])
        return sets

    def columns(self) -> dict[str, NDArray[Any]]:
        """The answers as named arrays, each with an entry per row. `nearvote predict` writes these."""
        columns = {"prediction": self.predictions}
        if self.classes:
            columns |= {f"probability_{label}": self.probabilities[:, code] for code, label in enumerate(self.classes)}
        else:
            columns["spread"] = self.spread
        columns |= {"novelty": self.novelty, "needs_review": self.needs_review}
        for name, by_row in (("unseen", self.unseen), ("missing", self.missing)):
            columns[name] = np.full(len(self), "", object)
            columns[name][list(by_row)] = [" ".join(features) for features in by_row.values()]
        if len(self.lower):
            columns |= {"lower": self.lower, "upper": self.upper}
        if self.effects is not None:
            columns |= {f"effect_{name}": self.effects[:, place] for place, name in enumerate(self.features)}
        return columns

    def to_dict(self) -> dict[str, list[Any]]:
        """The answers as columns of plain values, for `pandas.DataFrame`, `polars.DataFrame` or `json.dumps`.

        The columns are `prediction`, a `probability_CLASS` for each class or else `spread`, `novelty`, `needs_review`,
        `unseen`, `missing`, and `label_set` or else `lower` and `upper`. An explanation adds an `effect_FEATURE` for
        each feature. With neighbours, `neighbor_rows`, `neighbor_distances`, `neighbor_ids`, `neighbor_targets`,
        `neighbor_weights` and a `neighbor_shown_COLUMN` for each shown column hold a list for each row.
        """
        columns = {name: column.tolist() for name, column in self.columns().items()}
        if self.label_sets:
            columns["label_set"] = self.label_sets
        if near := self.neighbors:
            matrices: dict[str, Any] = {"rows": near.rows, "distances": near.distances}
            matrices |= {"ids": near.ids} if near.ids else {}
            matrices |= {"targets": near.targets, "weights": near.weights}
            matrices |= {f"shown_{name}": cells for name, cells in near.shown.items()}
            columns |= {f"neighbor_{name}": near.as_lists(matrix) for name, matrix in matrices.items()}
        return columns

    def take(self, start: int, stop: int) -> "Prediction":
        """The answers to rows `start` to `stop`."""
        rows, near = slice(start, stop), self.neighbors
        return Prediction(
            self.version,
            self.classes,
            self.winners[rows],
            self.probabilities[rows],
            self.values[rows],
            self.spread[rows],
            self.novelty[rows],
            self.needs_review[rows],
            self.lower[rows],
            self.upper[rows],
            self.in_set[rows],
            _within(self.unseen, start, stop),
            near and near.take(rows),
            self.label_type,
            _within(self.missing, start, stop),
            None if self.effects is None else self.effects[rows],
            self.features,
        )


def _within(by_row: RowFeatures, start: int, stop: int) -> RowFeatures:
    return {row - start: names for row, names in by_row.items() if start <= row < stop} if by_row else {}


def joined_row_features(parts: Iterable[RowFeatures], lengths: Iterable[int]) -> RowFeatures:
    """Of consecutive blocks of rows that have those lengths."""
    starts = accumulate(lengths, initial=0)
    return {start + row: names for part, start in zip(parts, starts, strict=False) for row, names in part.items()}


def concatenate(parts: Sequence[Prediction]) -> Prediction:
    """Join the answers of one model version to consecutive blocks of rows."""
    first = parts[0]
    if len(parts) == 1:
        return first
    unseen = joined_row_features((part.unseen for part in parts), map(len, parts))
    missing = joined_row_features((part.missing for part in parts), map(len, parts))
    neighbors = first.neighbors and Neighbors.joined([part.neighbors for part in parts if part.neighbors])
    names = [*ROW_ARRAYS, *(() if first.effects is None else ["effects"])]
    arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return replace(first, unseen=unseen, missing=missing, neighbors=neighbors, **arrays)


@dataclass(frozen=True)
class FeatureInfo:
    name: str
    kind: str
    optional: bool
    date_format: str
    unit: str
    gap_markers: tuple[str, ...]
    length: int


@dataclass(frozen=True)
class ModelInfo:
    """What a served model takes and gives. `GetModelResponse` in the proto file explains each field."""

    name: str
    version: str
    task: str
    target: str
    features: list[FeatureInfo]
    classes: list[str]
    algorithm: str
    k: int
    metric: str
    search: str
    id_column: str
    decimal: str
    columns: list[str]
    neighbors_allowed: bool
    coverage: float
    max_request_bytes: int
    max_rows: int
    max_rows_with_neighbors: int
    max_rows_explained: int
