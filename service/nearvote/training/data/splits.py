"""Which rows are held out, and the folds of the rest.

Rows that must stay together form a *unit*: a group, or copies of one feature row. Units are dealt out by sorting,
where scikit-learn's grouped splitters loop over them in Python.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Floats, Ints
from nearvote.model.search.copies import equal_rows
from nearvote.options import FitOptions
from nearvote.tables import Table
from nearvote.training.data.dataset import Dataset


class Split(NamedTuple):
    train: Ints
    test: Ints


@dataclass(frozen=True, eq=False)
class Splitter:
    """Each array has an entry per row."""

    units: Ints
    strata: NDArray[Any]
    times: Floats | None
    seed: int

    def take(self, rows: Ints) -> "Splitter":
        return Splitter(
            self.units[rows], self.strata[rows], None if self.times is None else self.times[rows], self.seed
        )

    def hold_out(self, fraction: float) -> Split:
        if not fraction:
            return Split(np.arange(len(self.units)), np.empty(0, np.int64))
        if self.times is not None:
            return self._forward(1 - fraction, 1)
        unit_of, order, strata = self._deal(stream=0)
        too_large = np.bincount(unit_of) > fraction * len(unit_of)
        # Evenly spaced units of that order make the test part alike in classes and sizes.
        held = np.empty(len(order), np.bool_)
        held[order] = np.diff(np.ceil(np.arange(len(order) + 1) * fraction - 1e-9)) > 0
        if (held & ~too_large).any():  # one much-repeated row must not become most of the test part
            held &= ~too_large
        held &= np.bincount(strata[~held], minlength=strata.max() + 1)[strata] > 0  # each class keeps a training row
        return Split(np.flatnonzero(~held[unit_of]), np.flatnonzero(held[unit_of]))

    def folds(self, count: int) -> list[Split]:
        """Fewer than `count` if there are too few units or moments."""
        if self.times is not None:
            splits = [self._forward((fold + 1) / (count + 1), (fold + 2) / (count + 1)) for fold in range(count)]
        else:
            unit_of, order, _ = self._deal(stream=1)
            fold_of = (np.argsort(order) % count)[unit_of]
            splits = [Split(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(count)]
        return [split for split in splits if len(split.train) and len(split.test)]

    def _deal(self, stream: int) -> tuple[Ints, Ints, NDArray[Any]]:
        """Each row's unit; the units by class, then by size in powers of two, then at random; and each unit's class."""
        _, first, unit_of, sizes = np.unique(self.units, return_index=True, return_inverse=True, return_counts=True)
        # Drawn per row, so that the split depends on which rows go together and not on how units are numbered.
        chance = np.random.default_rng([stream, self.seed]).permutation(len(self.units))[first]
        strata, size_class = self.strata[first].astype(np.int64), np.frexp(sizes)[1]
        return unit_of, np.lexsort((chance, size_class, strata)), strata

    def _forward(self, start: float, stop: float) -> Split:
        """Test on a span of time and train on what came before, without units that are tested."""
        assert self.times is not None
        moments = np.append(np.sort(self.times), np.inf)
        begin, end = (moments[int(share * len(self.times) + 1e-9)] for share in (start, stop))
        tested = (self.times >= begin) & (self.times < end)
        earlier = (self.times < begin) & ~np.isin(self.units, self.units[tested])
        return Split(np.flatnonzero(earlier), np.flatnonzero(tested))


def sample_of(rows: Ints, most: int) -> Ints:
    """At most that many, in order, and the same ones every time."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def splitter_for(table: Table, data: Dataset, options: FitOptions) -> tuple[Splitter, list[str]]:
    """The splitter, and notes on which rows it keeps together."""
    times = None
    if options.time:
        column = table.require(options.time)
        kind = table.kind(column)
        feature = table.feature(column, "date" if kind in ("category", "empty") else kind)
        times = _complete(table, data, column, table.read(column, feature).values)
    # Forward in time, a row that recurs later is what the model will really meet.
    units, notes = (np.arange(len(data)), list[str]()) if options.time else _copies(data)
    if options.group:
        column = table.require(options.group)
        groups = _complete(table, data, column, table.column(column).texts().values).astype(np.int64)
        units = _merged(groups, units)
        if np.bincount(units).max() > max(np.bincount(groups).max(), len(groups) / 5):
            units = groups
            notes.append("Repeated rows link most groups together, so only --group decides the splits.")
    strata = data.targets if data.classes else np.zeros(len(data), np.int32)
    return Splitter(units, strata, times, options.seed), notes


def _complete(table: Table, data: Dataset, column: str, values: Floats) -> Floats:
    if len(gaps := data.numbers[~np.isfinite(values[data.numbers])]):
        raise table.bad_cell(gaps[0], column, "a value is needed to split by")
    return values[data.numbers]


def _copies(data: Dataset) -> tuple[Ints, list[str]]:
    """Each row's unit, and a note if there are copies.

    A copy on the other side of a split would be found at distance 0, and flatter every score.
    """
    values = np.nan_to_num(data.identities(), nan=np.inf) + 0.0  # This leaves one spelling of NaN and of zero.
    units = equal_rows(values)
    distinct = int(units.max()) + 1
    if distinct == len(data):
        return units, []
    if distinct < len(data) / 2:
        levels = [len(np.unique(column)) for column in values.T]
        discrete = np.median(levels) <= max(20, distinct / 2)
        if distinct < 10 or (discrete and (math.prod(levels) <= len(data) or distinct <= len(data) / 20)):
            note = f"Only {distinct:,} combinations of features occur, so repeated rows are split like any other."
            return np.arange(len(data)), [note]
    note = f"{len(data) - distinct:,} rows repeat an earlier row's features; copies stay on one side of every split."
    return units, [note]


def _merged(groups: Ints, copies: Ints) -> Ints:
    """Groups, joined wherever they share a feature row."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = 2 * len(groups) + int(groups.max()) + 1
    links = coo_array((np.ones(len(groups), np.bool_), (len(groups) + groups, copies)), shape=(size, size))
    return connected_components(links, directed=False)[1][copies].astype(np.int64)
