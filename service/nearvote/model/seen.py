"""What a model remembers of every row that it learnt from, so that it can tell whether it meets one again."""

from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Bools, Digests, Ints, Keys
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.feature import ColumnValues
from nearvote.model.points import Points, Terms
from nearvote.model.saved import Arrays, Record
from nearvote.model.search.copies import are_few_combinations, count_distinct, row_hashes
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
    terms: Terms | None = None
    """Likewise, each row's terms."""

    @classmethod
    def of(
        cls,
        belonging: Belonging,
        points: Points,
        keys: Digests,
        numbers: Ints,
        digests: Ints | None,
        with_columns: bool = False,
    ) -> Self:
        columns, terms = (np.packbits(points.dense != 0, axis=1), points.terms) if with_columns else (None, None)
        return cls(belonging, Marks(points.hashes(), keys), numbers, digests, columns, terms)

    def related(self, marks: Marks, candidates: Ints) -> Bools:
        """For each row and each of its candidates among the seen rows, whether the two belong together."""
        related = (self.marks.hashes[candidates] == marks.hashes[:, np.newaxis]) & self.belonging.copies
        for place in self._binding_places:
            keys = marks.keys[:, place, np.newaxis]
            related |= (self.marks.keys[candidates, place] == keys) & (keys != 0)
        return related & (candidates >= 0)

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
        terms = self.terms and added.terms and Terms.joined([self.terms.take(kept), added.terms])
        return replace(self, marks=marks, numbers=numbers, digests=digests, columns=columns, terms=terms)

    def used_columns(self, stored: Points) -> Bools:
        """For each encoded column, whether any of the rows has a value in it."""
        if self.columns is None:
            return np.count_nonzero(stored.dense, axis=0) > 0
        return np.unpackbits(np.bitwise_or.reduce(self.columns)).astype(np.bool_)

    def used_keys(self, stored: Points) -> Keys:
        """The terms that any of the rows has, in ascending order."""
        terms = self.terms or stored.terms
        # Asking for the counts makes NumPy sort, which is several times as fast as its hash table on this many keys.
        return np.unique(terms.keys, return_counts=True)[0] if terms else np.empty(0, np.uint32)

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {"seen.hashes": self.marks.hashes, "seen.keys": self.marks.keys, "seen.rows": self.numbers}
        optional = {"seen.digests": self.digests, "seen.columns": self.columns}
        optional |= self.terms.to_arrays("seen.terms") if self.terms else {}
        return {**arrays, **{name: array for name, array in optional.items() if array is not None}}

    @classmethod
    def from_arrays(cls, belonging: Belonging, arrays: Arrays) -> Self:
        marks, numbers = Marks(arrays["seen.hashes"], arrays["seen.keys"]), arrays["seen.rows"]
        if marks.keys.shape != (len(numbers), len(belonging.identifiers)) or len(marks.hashes) != len(numbers):
            raise ValueError("identifiers")
        terms = Terms.from_arrays("seen.terms", arrays, len(numbers))
        return cls(belonging, marks, numbers, arrays.get("seen.digests"), arrays.get("seen.columns"), terms)

    @property
    def _binding_places(self) -> list[int]:
        return [place for place, name in enumerate(self.belonging.identifiers) if name in self.belonging.binding]


def copies_belong_together(encoder: Encoder, points: Points) -> bool:
    by_feature = (row_hashes(points.dense[:, start:stop]) for start, stop in pairwise(encoder.starts))
    others = (each for each in (points.terms and points.terms.hashes(), points.groups) if each is not None)
    levels = map(count_distinct, chain(by_feature, others))
    return not are_few_combinations(count_distinct(points.hashes()), len(points), levels)


def digests_of(encoder: Encoder, rows: Rows, numbers: Ints) -> Ints:
    """As `Seen.digests`, for rows of a table."""
    columns = zip(encoder.schema.features, rows.values.T, strict=True)
    pairs = [pair for feature, values in columns for pair in feature.digests_by_row(ColumnValues(values, rows.texts))]
    entries = np.array(pairs, np.int64).reshape(-1, 2)
    entries[:, 0] = numbers[entries[:, 0]]
    return entries
