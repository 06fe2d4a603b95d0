"""Labelled rows, as the arrays that training and evaluation work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Floats, Ints
from nearvote.model.features.feature import ColumnValues
from nearvote.model.features.schema import Schema
from nearvote.model.predictors import Outcomes
from nearvote_client.labels import LabelType, label_type_of
from nearvote_client.rows import Rows


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target. Every array has an entry per row, except that `weights` may be empty."""

    schema: Schema
    """Names and kinds. Levels and words are learnt later, from training rows only."""
    rows: Rows
    classes: tuple[str, ...]
    """Empty for regression."""
    declared_type: LabelType | None
    """The type of the target column, if the table declares one."""
    targets: NDArray[Any]
    weights: Floats
    numbers: Ints
    """0-based data rows of the table."""

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def label_type(self) -> LabelType:
        return label_type_of(self.classes, self.declared_type) if self.classes else "float"

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.targets, self.weights, len(self.classes))

    def prior(self) -> list[float]:
        """The share of each class, or the mean of a quantity."""
        return (self.class_counts() / len(self)).tolist() if self.classes else [float(self.targets.mean())]

    def take(self, index: Ints) -> "Dataset":
        rows, weights = self.rows.take(index), self.weights[index] if len(self.weights) else self.weights
        return replace(self, rows=rows, targets=self.targets[index], weights=weights, numbers=self.numbers[index])

    def identities(self) -> Floats:
        """Rows x features: numbers that are equal wherever two cells mean the same."""
        if self.rows.is_text is None:
            return self.rows.values
        columns = (ColumnValues(values, self.rows.texts) for values in self.rows.values.T)
        return np.stack(
            [feature.identities(column) for feature, column in zip(self.schema.features, columns, strict=True)], axis=1
        )

    def class_counts(self) -> Ints:
        return np.bincount(self.targets, minlength=len(self.classes))

    def with_classes(self, known: Sequence[str] = ()) -> "Dataset":
        """Renumber the classes: `known` first, then the others that occur in these rows."""
        if not self.classes:
            return self
        present = [label for label, count in zip(self.classes, self.class_counts(), strict=True) if count]
        codes = {label: code for code, label in enumerate(dict.fromkeys([*known, *present]))}
        recode = np.array([codes.get(label, -1) for label in self.classes], np.int32)
        return replace(self, classes=tuple(codes), targets=recode[self.targets])

    def joined(self, later: "Dataset") -> "Dataset":
        """These rows and then `later`'s, whose classes must begin with ours."""
        top, bottom = self.rows, later.rows
        values, is_text = np.concatenate([top.values, bottom.values]), None
        if top.is_text is not None and bottom.is_text is not None:
            is_text = np.concatenate([top.is_text, bottom.is_text])
            values[len(self) :] += bottom.is_text * len(top.texts)
        rows = Rows(values, top.names, is_text, [*top.texts, *bottom.texts])
        return replace(
            self,
            rows=rows,
            classes=later.classes,
            targets=np.concatenate([self.targets, later.targets]),
            weights=np.concatenate([self.weights, later.weights]),
            numbers=np.concatenate([self.numbers, later.numbers]),
        )
