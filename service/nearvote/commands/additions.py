"""Reads the rows of `update --add`, and works out which of them are new and which replace a stored one."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from nearvote.model.arrays import Bools, Digests
from nearvote.model.features.levels import identifier_keys
from nearvote.model.model import Model, NewRows
from nearvote.model.origins import Origins
from nearvote.model.predictors import Outcomes
from nearvote.model.search.copies import row_hashes
from nearvote.model.seen import digests_of
from nearvote.options import UpdateOptions
from nearvote.store.erasures import Erasures
from nearvote.store.manifest import Manifest
from nearvote.tables import Table, read_table
from nearvote.training.data.columns import keys_of, naming_lines, require_column
from nearvote.training.data.dataset import Dataset
from nearvote.training.data.gaps import GapCount
from nearvote.training.data.origins import origins_of
from nearvote.training.data.spellings import merged_spellings
from nearvote.training.data.targets import Target, dataset_from
from nearvote.training.fit.decision import check_new_classes
from nearvote_client.errors import InvalidInputError, quoted


class Addition(NamedTuple):
    rows: NewRows | None
    """None if the model already holds all of them."""
    replaced: Bools
    """For each stored row, whether an added one takes its place."""
    ids: Digests
    """Of every row of the table, which may lift an erasure."""
    sha256: str
    notes: list[str]


def read_addition(
    options: UpdateOptions, manifest: Manifest, model: Model, erased: Bools, erasures: Erasures
) -> Addition:
    assert model.seen is not None
    schema, provenance, target = model.encoder.schema, manifest.provenance, Target.of_version(manifest)
    table = read_table(options.add, options, expect=schema.columns, decimal=schema.decimal)
    data = dataset_from(table, schema, target, str(provenance.options.get("sample_weight") or ""))
    if not len(data):
        raise InvalidInputError(f"{table.name} has no row with a target")
    data = data.with_classes(model.classes)
    check_new_classes(model.decision, model.classes, data.classes)
    with naming_lines(table, data.numbers):
        points, _, unseen, missing, _ = model.encoder.for_any_group().encode(data.rows, flag_missing=True)
    gaps = GapCount()
    gaps.add(len(data), missing)
    gaps.check(table.name)
    categories = set(compress(schema.names, schema.has_levels))
    with_new_level = sum(not categories.isdisjoint(names) for names in unseen.values())
    notes = [*table.notes, *gaps.notes(table.name), *_notes(table, data, model, target, with_new_level)]

    keys = keys_of(table, schema, model.seen.belonging.identifiers)[data.numbers]
    shown = model.origins.shown()
    as_text = [name for name, cells in shown.items() if str in map(type, cells)]
    origins = origins_of(table, schema, provenance.id_column, shown, data.numbers, as_text)
    if provenance.id_column:
        id_keys = keys[:, 0]
        new, replaced = _new_and_replaced(model, erased, id_keys, points.hashes(), data.outcomes, origins)
    else:
        id_keys, replaced = np.empty(0, np.uint64), np.zeros_like(erased)
        new = np.full(len(data), erased.any() or table.sha256 not in provenance.added_sha256)
    if not new.any():
        return Addition(None, replaced, id_keys, table.sha256, [f"The model already holds the rows of {table.name}."])
    data = data.take(np.flatnonzero(new))
    erased_numbers = [each.row for each in erasures.entries if each.table == provenance.source_sha256]
    numbers = max(provenance.next_row, max(erased_numbers, default=-1) + 1) + data.numbers
    digests = digests_of(model.encoder, data.rows, numbers)
    origins = replace(origins.keeping(new), rows=numbers)
    rows = NewRows(points.take(new), data.outcomes, data.classes, origins, keys[new], digests)
    return Addition(rows, replaced, id_keys, table.sha256, notes)


def _new_and_replaced(
    model: Model, erased: Bools, ids: Digests, hashes: Digests, outcomes: Outcomes, origins: Origins
) -> tuple[Bools, Bools]:
    """Which added rows change anything, and which stored rows give way to them.

    A row is known by its id. Where ids repeat, as a patient's do over visits, it is known by its id and its features.
    """
    assert model.seen is not None
    stored, stored_ids = model.predictor.outcomes, model.seen.marks.keys[:, 0]
    repeats = len(np.unique(stored_ids[stored_ids != 0])) < np.count_nonzero(stored_ids)
    stored_names, names = (
        np.where(keys == 0, points, keys ^ points if repeats else keys)
        for keys, points in ((stored_ids, model.seen.marks.hashes), (ids, hashes))
    )
    is_last = np.zeros(len(names), np.bool_)
    is_last[len(names) - 1 - np.unique(names[::-1], return_index=True)[1]] = True
    stored_contents = _contents(stored_names, model.seen.marks.hashes, stored, model.origins)
    new = is_last & ~np.isin(_contents(names, hashes, outcomes, origins), stored_contents[~erased])
    return new, np.isin(stored_names, names[new]) & ~erased


def _contents(names: Digests, hashes: Digests, outcomes: Outcomes, origins: Origins) -> Digests:
    weights = outcomes.weights if len(outcomes.weights) else np.ones(len(names))
    said = [each.view(np.uint64) for each in (outcomes.targets.astype(np.float64), weights)]
    shown = [identifier_keys(map(str, cells)) for cells in origins.shown().values()]
    return row_hashes(np.stack([names, hashes, *said, *shown], axis=1))


def _notes(table: Table, data: Dataset, model: Model, target: Target, unseen_rows: int) -> list[str]:
    notes, column = [], require_column(table, data.schema, target.feature.name)
    if model.classes and (merged := merged_spellings(target.labels(table, column))):
        notes.append(f"Among the labels, {merged}.")
    if len(data) < len(table):
        notes.append(f"{len(table) - len(data):,} rows have no target or a weight of 0, and are left out.")
    if new := data.classes[len(model.classes) :]:
        notes.append(f"New classes: {', '.join(map(quoted, new[:10]))}.")
    if unseen_rows:
        notes.append(
            f"{unseen_rows:,} rows have a level that training never saw. It gets a column only by training again."
        )
    return notes
