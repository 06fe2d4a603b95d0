"""What a model remembers of every row that it learnt from, so that it can tell whether it meets one again."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Bools, Digests, Float32s, Ints
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.feature import ColumnValues
from nearvote.model.saved import Arrays, Record
from nearvote.model.search.copies import are_few_combinations, count_distinct_rows, row_hashes
from nearvote_client.rows import Rows


class Belonging(Record):
    """The rule for which rows belong together, as the training table settled it."""

    copies: bool = True
    """Whether rows with equal features do. They do not where only few combinations are possible."""
    identifiers: tuple[str, ...] = ()
    """The columns whose values are remembered as digests."""
    binding: tuple[str, ...] = ()
    """Those of them by which rows belong together."""


class Marks(NamedTuple):
    """What tells some rows apart from others."""

    hashes: Digests
    """Of each row's point as the encoder gives it."""
    keys: Digests
    """Rows x identifiers, with 0 where there is none."""

    def take(self, rows: Ints | Bools | slice) -> "Marks":
        return Marks(self.hashes[rows], self.keys[rows])


@dataclass(frozen=True, eq=False)
class Seen:
    """For a k-NN, its rows are the stored points. A challenger has them all, though it stores only a sample."""

    belonging: Belonging
    marks: Marks
    numbers: Ints
    """Each row's number in the training table."""
    digests: Ints | None
    """Entries x 2: a row's number, and a digest that a feature keeps because of it. Format 1 does not say."""
    columns: NDArray[np.uint8] | None = None
    """For each row, a bit for each encoded column that is not 0. Only a learned space's points do not show that."""

    @classmethod
    def of(
        cls,
        belonging: Belonging,
        points: Float32s,
        keys: Digests,
        numbers: Ints,
        digests: Ints | None,
        with_columns: bool = False,
    ) -> Self:
        columns = np.packbits(points != 0, axis=1) if with_columns else None
        return cls(belonging, Marks(row_hashes(points), keys), numbers, digests, columns)

    def related(self, marks: Marks, candidates: Ints) -> Bools:
        """For each row and each of its candidates among the seen rows, whether the two belong together."""
        related = (self.marks.hashes[candidates] == marks.hashes[:, np.newaxis]) & self.belonging.copies
        for place in self._binding_places:
            keys = marks.keys[:, place, np.newaxis]
            related |= (self.marks.keys[candidates, place] == keys) & (keys != 0)
        return related

    def among(self, ours: Marks, theirs: Marks) -> Bools:
        """For each of `ours`, whether any of `theirs` belongs with it."""
        found = np.isin(ours.hashes, theirs.hashes) & self.belonging.copies
        for place in self._binding_places:
            found |= np.isin(ours.keys[:, place], theirs.keys[:, place]) & (ours.keys[:, place] != 0)
        return found

    def with_rows(self, kept: Bools, added: "Seen") -> Self:
        marks = Marks(*map(np.concatenate, zip(self.marks.take(kept), added.marks, strict=True)))
        digests = self.digests
        if digests is not None and added.digests is not None:
            digests = np.concatenate([digests[np.isin(digests[:, 0], self.numbers[kept])], added.digests])
        columns = self.columns
        if columns is not None and added.columns is not None:
            columns = np.concatenate([columns[kept], added.columns])
        numbers = np.concatenate([self.numbers[kept], added.numbers])
        return replace(self, marks=marks, numbers=numbers, digests=digests, columns=columns)

    def used_columns(self, stored_points: Float32s) -> Bools:
        """For each encoded column, whether any of the rows has a value in it."""
        if self.columns is None:
            return np.count_nonzero(stored_points, axis=0) > 0
        return np.unpackbits(np.bitwise_or.reduce(self.columns)).astype(np.bool_)

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {"seen.hashes": self.marks.hashes, "seen.keys": self.marks.keys, "seen.rows": self.numbers}
        optional = {"seen.digests": self.digests, "seen.columns": self.columns}
        return {**arrays, **{name: array for name, array in optional.items() if array is not None}}

    @classmethod
    def from_arrays(cls, belonging: Belonging, arrays: Arrays) -> Self:
        marks, numbers = Marks(arrays["seen.hashes"], arrays["seen.keys"]), arrays["seen.rows"]
        if marks.keys.shape != (len(numbers), len(belonging.identifiers)) or len(marks.hashes) != len(numbers):
            raise ValueError("identifiers")
        return cls(belonging, marks, numbers, arrays.get("seen.digests"), arrays.get("seen.columns"))

    @property
    def _binding_places(self) -> list[int]:
        return [place for place, name in enumerate(self.belonging.identifiers) if name in self.belonging.binding]


def copies_belong_together(encoder: Encoder, points: Float32s) -> bool:
    levels = (count_distinct_rows(points[:, start:stop]) for start, stop in pairwise(encoder.starts))
    return not are_few_combinations(count_distinct_rows(points), len(points), levels)


def digests_of(encoder: Encoder, rows: Rows, numbers: Ints) -> Ints:
    """As `Seen.digests`, for rows of a table."""
    columns = zip(encoder.schema.features, rows.values.T, strict=True)
    pairs = [pair for feature, values in columns for pair in feature.digests_by_row(ColumnValues(values, rows.texts))]
    entries = np.array(pairs, np.int64).reshape(-1, 2)
    entries[:, 0] = numbers[entries[:, 0]]
    return entries
