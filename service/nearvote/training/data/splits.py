"""Which rows are held out, and the folds of the rest.

Rows that belong together form a *unit*, as `units.py` decides. Units are dealt out by sorting,
where scikit-learn's grouped splitters loop over them in Python.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearvote.model.arrays import Digests, Floats, Ints

_SIZE_CLASSES = 64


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

    def training_on_every(self, groups: Digests, split: Split) -> Split:
        """Takes back the test rows of any `--within` group that has no others, since the model would refuse it."""
        orphans = split.test[~np.isin(groups[split.test], groups[split.train])]
        stays = ~np.isin(self.units[split.test], self.units[orphans])
        return Split(np.union1d(split.train, split.test[~stays]), split.test[stays])

    def folds(self, count: int) -> list[Split]:
        """Fewer than `count` if there are too few units or moments."""
        if self.times is not None:
            splits = [self._forward((fold + 1) / (count + 1), (fold + 2) / (count + 1)) for fold in range(count)]
            return _with_rows_on_both_sides(splits)
        return self.partition(count)

    def partition(self, count: int) -> list[Split]:
        """Folds that hold out every row once, if there are two units or more. In time, each is a stretch of it."""
        unit_of, order, _ = self._deal(stream=1)
        if self.times is None:
            fold_of = (np.argsort(order) % count)[unit_of]
        else:
            by_time = np.argsort(np.bincount(unit_of, self.times) / np.bincount(unit_of), kind="stable")
            fold_of = (np.argsort(by_time) * count // len(by_time))[unit_of]
        return _with_rows_on_both_sides(
            [Split(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(count)]
        )

    def _deal(self, stream: int) -> tuple[Ints, Ints, NDArray[Any]]:
        """Each row's unit; the units by class, then by size in powers of two, then at random; and each unit's class."""
        _, first, unit_of, sizes = np.unique(self.units, return_index=True, return_inverse=True, return_counts=True)
        # Drawn per row, so that the split depends on which rows go together and not on how units are numbered.
        chance = np.random.default_rng([stream, self.seed]).permutation(len(self.units))[first]
        strata, size_class = self.strata[first].astype(np.int64), np.frexp(sizes)[1]
        return unit_of, np.argsort((strata * _SIZE_CLASSES + size_class) * len(self.units) + chance), strata

    def _forward(self, start: float, stop: float) -> Split:
        """Test on a span of time and train on what came before, without units that are tested."""
        assert self.times is not None
        moments = np.append(np.sort(self.times), np.inf)
        begin, end = (moments[int(share * len(self.times) + 1e-9)] for share in (start, stop))
        tested = (self.times >= begin) & (self.times < end)
        earlier = (self.times < begin) & ~np.isin(self.units, self.units[tested])
        return Split(np.flatnonzero(earlier), np.flatnonzero(tested))


def _with_rows_on_both_sides(splits: list[Split]) -> list[Split]:
    return [split for split in splits if len(split.train) and len(split.test)]


def within_known(groups: Digests, folds: list[Split]) -> list[Split]:
    """Each fold without the held-out rows whose `--within` group it has no training row of."""
    return _with_rows_on_both_sides([Split(train, test[np.isin(groups[test], groups[train])]) for train, test in folds])


def sample_of(rows: Ints, most: int) -> Ints:
    """At most that many, in order, and the same ones every time."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
