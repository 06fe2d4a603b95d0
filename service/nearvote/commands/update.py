"""`nearvote update`: a new version with rows added, replaced or erased."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from nearvote.commands.additions import Addition, read_addition
from nearvote.commands.forgetting import erased_rows, with_other_rows
from nearvote.commands.provenance import origin_of, scores_origin
from nearvote.commands.removals import names_to_remove
from nearvote.commands.saving import save
from nearvote.model.features.levels import identifier_keys
from nearvote.model.model import Model
from nearvote.options import UpdateOptions, listed
from nearvote.results import RowChanges, Summary, UpdateResult, UpdateSummary
from nearvote.store.directory import find_version, now
from nearvote.store.erasures import Erasure, read_erasures, write_erasures
from nearvote.store.files import writing
from nearvote.store.manifest import REPORT_HTML, REPORT_JSON, Manifest
from nearvote.store.version import read_version, with_seen
from nearvote.training.trainer import Trained, library_versions
from nearvote_client.errors import InvalidInputError, quoted


def update(directory: Path, options: UpdateOptions) -> UpdateResult:
    if options.add is None and not options.remove:
        raise InvalidInputError("nothing to do: give --add, --remove or both")
    find_version(directory)
    with writing(directory):  # So each of two updates at once builds on the other's version.
        return _update(directory, options)


def _update(directory: Path, options: UpdateOptions) -> UpdateResult:
    version = read_version(directory)
    manifest, model, erasures = version.manifest, with_seen(version), read_erasures(directory)
    if model.k is None:
        raise InvalidInputError(f"a {manifest.algorithm} model cannot add or forget single rows; train again instead")
    provenance, folder = manifest.provenance, find_version(directory, manifest.version)

    wanted = erasures.changed(_erasures_asked(options, manifest, model), "", np.empty(0, np.uint64))
    erased = erased_rows(model, wanted, provenance.source_sha256)
    addition = Addition(None, np.zeros_like(erased), np.empty(0, np.uint64), "", [])
    if options.add is not None:
        addition = read_addition(options, manifest, model, erased, wanted)
    wanted = wanted.changed([], provenance.id_column or "", addition.ids)

    changes = RowChanges(
        added=len(addition.rows.points) if addition.rows else 0,
        replaced=int(addition.replaced.sum()),
        removed=int(erased.sum()),
        scores_inherited_from=scores_origin(folder, manifest) or manifest.version,
    )
    inherited = TypeAdapter(Summary).validate_python(json.loads((folder / REPORT_JSON).read_bytes()))
    trained = Trained(model, version.profile, inherited, {}, provenance)
    changed = bool(addition.rows or erased.any())
    if changed:
        trained = _next_version(
            with_other_rows(trained, ~(erased | addition.replaced), addition.rows), manifest, changes, addition
        )
    # The erasure is recorded first, so that it holds even if this command is killed before it promotes.
    if wanted != erasures:
        write_erasures(directory, wanted)
    if changed:
        return {**save(directory, trained, options.promote, []), **changes, "changed": True}
    inherited["notes"] = [
        *addition.notes,
        f"Nothing changed, so no version was made, and {manifest.version} stays current.",
    ]
    unchanged: UpdateSummary = {**inherited, **changes}
    return {
        "version": manifest.version,
        **unchanged,
        "provenance": origin_of(provenance),
        "promoted": False,
        "retraining": None,
        "report": str(folder / REPORT_HTML),
        "changed": False,
    }


def _next_version(trained: Trained, parent: Manifest, changes: RowChanges, addition: Addition) -> Trained:
    inherited = (
        f"The scores are inherited from {changes['scores_inherited_from']}; `nearvote evaluate` measures them anew."
    )
    summary: UpdateSummary = {**trained.summary, **changes, "notes": [*addition.notes, inherited]}
    added_before = () if changes["removed"] else parent.provenance.added_sha256
    origin = {
        "created": now(),
        "parent": parent.version,
        "next_row": max(parent.provenance.next_row, int(trained.model.origins.rows.max()) + 1),
        "added_sha256": (*added_before, addition.sha256)[-100:] if addition.rows else added_before,
        "libraries": library_versions(),
    }
    return replace(trained, summary=summary, provenance=trained.provenance.model_copy(update=origin))


def _erasures_asked(options: UpdateOptions, manifest: Manifest, model: Model) -> list[Erasure]:
    """An id that the model does not hold is remembered too, since the row may be among the held-out ones."""
    if not options.remove:
        return []
    id_column, table, numbers = manifest.provenance.id_column, manifest.provenance.source_sha256, model.origins.rows
    held = model.origins.ids() or list(map(str, numbers.tolist()))
    names = names_to_remove(listed(options.remove), set(held), id_column, options)
    keys = identifier_keys(names)
    held_keys = model.seen.marks.keys[:, 0] if id_column and model.seen else identifier_keys(held)
    unknown = [name for name, found in zip(names, np.isin(keys, held_keys), strict=True) if not found]
    if unknown and not options.missing_ok:
        what = f"{quoted(id_column)} =" if id_column else "row number"
        more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        raise InvalidInputError(
            f"the model has no row with {what} {quoted(unknown[0])}{more}, so nothing was changed; "
            "held-out and erased rows are not in it, and --missing-ok keeps them out of later versions too"
        )
    rows = np.flatnonzero(np.isin(held_keys, keys))
    if id_column:
        found = [Erasure(column=id_column, key=int(held_keys[row]), table=table, row=int(numbers[row])) for row in rows]
        return found + [Erasure(column=id_column, key=key) for key in identifier_keys(unknown).tolist()]
    held_out = [int(name) for name in unknown if name.isdecimal() and int(name[:20]) < manifest.provenance.next_row]
    return [Erasure(table=table, row=number) for number in (*numbers[rows].tolist(), *held_out)]
