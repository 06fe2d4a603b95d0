"""Encoded rows, as they pass from the encoder through the projection to the search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.arrays import Digests, Float32s, Ints, Keys
from nearvote.model.saved import Arrays
from nearvote.model.search.copies import row_hashes


class Terms(NamedTuple):
    """Sparse columns, row after row. A column is known by its key, which is the hash of a word or of a part of one."""

    starts: Ints
    """Where each row's entries begin, and where the last one's end."""
    keys: Keys
    """Ascending within a row."""
    values: Float32s
    """None is negative."""

    @classmethod
    def of(cls, rows: Ints, keys: Keys, values: Float32s, row_count: int) -> "Terms":
        """From entries in order of row and key."""
        return cls(np.searchsorted(rows, np.arange(row_count + 1)), keys, values)

    @classmethod
    def joined(cls, parts: Sequence["Terms"]) -> "Terms":
        lengths = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        keys, values = np.concatenate([part.keys for part in parts]), np.concatenate([part.values for part in parts])
        return cls(np.cumsum(lengths), keys, values)

    @classmethod
    def added(cls, parts: Sequence["Terms"]) -> "Terms":
        """The sum of several matrices with the same rows."""
        if len(parts) == 1:
            return parts[0]
        entries = np.concatenate([part.rows() << 32 | part.keys for part in parts])
        entries, places = np.unique(entries, return_inverse=True)
        values = np.bincount(places, np.concatenate([part.values for part in parts])).astype(np.float32)
        return cls.of(entries >> 32, entries.astype(np.uint32), values, len(parts[0].starts) - 1)

    def rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def take(self, rows: Any) -> "Terms":
        firsts = self.starts[:-1][rows]
        lengths = self.starts[1:][rows] - firsts
        starts = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
        return Terms(starts, self.keys[entries], self.values[entries])

    def hashes(self) -> Digests:
        by_entry = row_hashes(np.stack([self.keys, self.values.view(np.uint32)], axis=1))
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(by_entry)])[self.starts])

    def to_arrays(self, name: str) -> Arrays:
        return {f"{name}.starts": self.starts, f"{name}.keys": self.keys, f"{name}.values": self.values}

    @classmethod
    def from_arrays(cls, name: str, arrays: Arrays, row_count: int) -> "Terms | None":
        if f"{name}.starts" not in arrays:
            return None
        starts, keys, values = arrays[f"{name}.starts"], arrays[f"{name}.keys"], arrays[f"{name}.values"]
        if len(starts) != row_count + 1 or not starts[-1] == len(keys) == len(values):
            raise ValueError(name)
        return cls(starts, keys, values)


NO_TERMS = Terms(np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))
"""Those of no rows."""


@dataclass(slots=True, eq=False)
class Points:
    dense: Float32s
    """Rows x columns."""
    terms: Terms | None = None
    """Only a model with sparse text has them."""
    groups: Digests | None = None
    """Only a model with `--within` has them. A point's neighbours all have its group."""

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def is_plain(self) -> bool:
        """Whether the dense columns are all there is to the points, so that any dense search can take them."""
        return self.terms is None and self.groups is None

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        terms = [part.terms for part in parts if part.terms]
        groups = [part.groups for part in parts if part.groups is not None]
        return cls(
            np.concatenate([part.dense for part in parts]),
            Terms.joined(terms) if terms else None,
            np.concatenate(groups) if groups else None,
        )

    def take(self, rows: Any) -> "Points":
        groups = None if self.groups is None else self.groups[rows]
        return Points(np.ascontiguousarray(self.dense[rows]), self.terms and self.terms.take(rows), groups)

    def hashes(self) -> Digests:
        """Equal for equal points. They are part of the model format."""
        hashes = row_hashes(self.dense)
        if self.terms:
            hashes += self.terms.hashes()
        return hashes if self.groups is None else hashes + self.groups
