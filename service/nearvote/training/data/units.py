"""The one rule for which rows belong together: copies, a shared identifier or group, and their order in time.

A row's relative on the other side of a split would be its nearest neighbour, and flatter every score.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearvote.model.arrays import Floats, Ints
from nearvote.model.search.copies import are_few_combinations, equal_rows
from nearvote.options import FitOptions
from nearvote.tables import Table
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.splits import Splitter
from nearvote_client.errors import quoted

_FEWEST_ENTITIES = 20
"""With fewer values, an identifier names kinds of thing, of which later rows will be the same."""
_FEWEST_STEPS = 10
_ORDERED_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Splitting:
    splitter: Splitter
    time: str | None
    """The column that validation runs forward in."""
    binding: tuple[str, ...]
    """The identifier columns by which rows belong together."""
    notes: list[str]


def splitting_of(table: Table, data: Dataset, identifiers: list[str], options: FitOptions) -> Splitting:
    strata = data.targets if data.classes else np.zeros(len(data), np.int32)
    time, times, notes = _time_axis(table, data, options)
    # Forward in time, a row that recurs later is what the model will really meet.
    units, copy_notes = (np.arange(len(data)), list[str]()) if time else _copies(data)
    splitter, binding, notes = Splitter(units, strata, times, options.seed), [], [*notes, *copy_notes]
    if options.group:
        column = table.require(options.group)
        groups = _complete(table, data, column, _values_of(table, column)).astype(np.int64)
        units = _merged(groups, units)
        if np.bincount(units).max() > max(np.bincount(groups).max(), len(groups) / 5):
            units = groups
            notes.append("Repeated rows link most groups together, so only --group decides the splits.")
        splitter, binding = replace(splitter, units=units), [column]
    entities = {
        column: _entities(_values_of(table, column)[data.numbers]) for column in identifiers if column not in binding
    }
    for column in sorted(entities, key=lambda name: -entities[name].max()):
        bound, note = _bound_by(splitter, column, entities[column])
        notes += [note] if note else []
        if bound:
            splitter, binding = bound, [*binding, column]
    if time and not options.time and not _can_run_forward(splitter, data, options):
        plainly = splitting_of(table, data, identifiers, options.model_copy(update={"split": "random"}))
        plainly.notes.append(
            f"The rows are in order of {quoted(time)}, "
            "but the early ones are too few or too alike to validate forward in time."
        )
        return plainly
    return Splitting(splitter, time, tuple(binding), notes)


def _time_axis(table: Table, data: Dataset, options: FitOptions) -> tuple[str | None, Floats | None, list[str]]:
    if options.time:
        column = table.require(options.time)
        kind = table.kind(column)
        feature = table.feature(column, "date" if kind in ("category", "empty") else kind)
        return column, _complete(table, data, column, table.read(column, feature).values), []
    for feature, values in zip(data.schema.features, data.rows.values.T, strict=True):
        if options.split == "auto" and feature.is_moment and _is_in_order(values):
            note = (
                f"The rows are in order of {quoted(feature.name)}, so they are validated forward in time; "
                "--split random turns that off."
            )
            present = np.flatnonzero(~np.isnan(values))
            nearest = present[np.minimum(np.searchsorted(present, np.arange(len(values))), len(present) - 1)]
            return feature.name, values[nearest], [note]
    return None, None, []


def _is_in_order(moments: Floats) -> bool:
    """Oldest or newest first. A table that starts again for each shop counts too, and a few gaps do no harm."""
    present = moments[~np.isnan(moments)]
    steps = np.diff(present)
    later, earlier = int((steps > 0).sum()), int((steps < 0).sum())
    is_complete = len(present) >= _ORDERED_SHARE * len(moments)
    return is_complete and max(later, earlier) >= max(_FEWEST_STEPS, _ORDERED_SHARE * (later + earlier))


def _can_run_forward(splitter: Splitter, data: Dataset, options: FitOptions) -> bool:
    kept, _ = splitter.hold_out(options.test_fraction if options.test is None else 0)
    folds = splitter.take(kept).folds(options.folds) if len(kept) else []
    return len(folds) >= 2 and len(kept) >= 20 and (not data.classes or bool(np.ptp(data.targets[kept])))


def _values_of(table: Table, column: str) -> Floats:
    return table.column(column).texts().values


def _complete(table: Table, data: Dataset, column: str, values: Floats) -> Floats:
    if len(gaps := data.numbers[~np.isfinite(values[data.numbers])]):
        raise table.bad_cell(gaps[0], column, "a value is needed to split by")
    return values[data.numbers]


def _entities(codes: Floats) -> Ints:
    """Each row's entity, numbered from 0. A row without an identifier is one of its own."""
    return np.unique(np.where(np.isnan(codes), -1 - np.arange(len(codes)), codes), return_inverse=True)[1]


def _bound_by(splitter: Splitter, column: str, entities: Ints) -> tuple[Splitter | None, str]:
    """The splitter that also keeps each entity together, if that leaves enough to split, and what to tell the user."""
    count, rows = int(entities.max()) + 1, len(entities)
    if count == rows:
        return splitter, ""
    if count < _FEWEST_ENTITIES:
        return None, ""
    bound = replace(splitter, units=_merged(entities, splitter.units))
    if splitter.times is None:
        leaves_enough = np.bincount(bound.units).max() <= max(rows / 5, np.bincount(splitter.units).max())
    else:
        leaves_enough = len(bound.hold_out(0.2).train) >= 0.9 * len(splitter.hold_out(0.2).train)
    if leaves_enough:
        return bound, (
            f"{quoted(column)} repeats, so the rows of each of its {count:,} values stay on one side of every split; "
            "--ignore for that column turns this off."
        )
    return None, (
        f"Values of {quoted(column)} recur on both sides of the splits, so the scores hold for known ones and may be "
        "too good for new ones; --group with --split random measures those."
    )


def _copies(data: Dataset) -> tuple[Ints, list[str]]:
    """Each row's unit, and a note if there are copies."""
    values = np.nan_to_num(data.identities(), nan=np.inf) + 0.0  # This leaves one spelling of NaN and of zero.
    units = equal_rows(values)
    distinct = int(units.max()) + 1
    if distinct == len(data):
        return units, []
    if are_few_combinations(distinct, len(data), (len(np.unique(column)) for column in values.T)):
        note = f"Only {distinct:,} combinations of features occur, so repeated rows are split like any other."
        return np.arange(len(data)), [note]
    note = f"{len(data) - distinct:,} rows repeat an earlier row's features; copies stay on one side of every split."
    return units, [note]


def plain_splitter(data: Dataset, seed: int) -> Splitter:
    """For rows of two tables, which share only their features."""
    return Splitter(_copies(data)[0], data.targets if data.classes else np.zeros(len(data), np.int32), None, seed)


def _merged(groups: Ints, units: Ints) -> Ints:
    """Groups, joined wherever they share a unit."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first_group = int(units.max()) + 1
    size = first_group + int(groups.max()) + 1
    links = coo_array((np.ones(len(groups), np.bool_), (first_group + groups, units)), shape=(size, size))
    return connected_components(links, directed=False)[1][units].astype(np.int64)
