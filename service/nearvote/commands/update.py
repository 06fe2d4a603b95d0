"""`nearvote update`: a new version with rows added or erased."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from nearvote.commands.provenance import saved_scores
from nearvote.commands.saving import save
from nearvote.model.arrays import Bools
from nearvote.model.model import Model, NewRows
from nearvote.model.predictors import Outcomes
from nearvote.options import UpdateOptions, listed
from nearvote.results import RowChanges, Summary, UpdateResult, UpdateSummary
from nearvote.store.directory import find_version, now
from nearvote.store.manifest import REPORT_JSON, Manifest, Provenance
from nearvote.store.version import read_version
from nearvote.tables import read_table
from nearvote.training.data.columns import ids_of, naming_lines, require_column
from nearvote.training.data.gaps import GapCount
from nearvote.training.data.spellings import merged_spellings
from nearvote.training.data.targets import Target, dataset_from
from nearvote.training.fit.decision import check_new_classes
from nearvote.training.trainer import Trained, library_versions
from nearvote_client.errors import InvalidInputError, quoted


def update(directory: Path, options: UpdateOptions) -> UpdateResult:
    manifest, model, profile = read_version(directory)
    if model.k is None:
        raise InvalidInputError(f"a {manifest.algorithm} model cannot add or forget single rows; train again instead")
    if options.add is None and not options.remove:
        raise InvalidInputError("nothing to do: give --add, --remove or both")

    names = model.origins.ids(np.arange(manifest.rows)) or list(map(str, model.origins.rows.tolist()))
    kept = _kept(names, listed(options.remove), manifest.provenance.id_column, options.missing_ok)
    added, notes = (_no_rows(model), []) if options.add is None else _read_rows(options, manifest, model)
    model = model.with_rows(kept, added)

    inherited, measured_on = _inherited_summary(directory, manifest)
    changes = RowChanges(added=len(added.numbers), removed=int((~kept).sum()), scores_inherited_from=measured_on)
    summary: UpdateSummary = {
        **inherited,
        **changes,
        "train_rows": len(model.origins.rows),
        "classes": list(model.classes),
        "search": model.search.name,
        "notes": [*notes, f"The scores are inherited from {measured_on}; `nearvote evaluate` measures them anew."],
    }
    # The plots are left out, since they show single rows, which may be among the erased ones.
    trained = Trained(model, profile, summary, {}, _provenance(manifest, model, summary))
    return {**save(directory, trained, options.promote), **changes}


def _no_rows(model: Model) -> NewRows:
    outcomes = Outcomes(np.empty(0, np.int32 if model.classes else np.float64), np.empty(0), len(model.classes))
    return NewRows(np.empty((0, model.encoder.width), np.float32), outcomes, model.classes, np.empty(0, np.int64), [])


def _read_rows(options: UpdateOptions, manifest: Manifest, model: Model) -> tuple[NewRows, list[str]]:
    """The rows to add, and notes about them."""
    schema, provenance, target = model.encoder.schema, manifest.provenance, Target.of_version(manifest)
    table = read_table(options.add, options, expect=schema.columns, decimal=schema.decimal)
    weight_column = provenance.options.get("sample_weight")
    data = dataset_from(table, schema, target, str(weight_column or ""))
    if not len(data):
        raise InvalidInputError(f"{table.name} has no row with a target")
    data = data.with_classes(model.classes)
    check_new_classes(model.decision, model.classes, data.classes)
    with naming_lines(table, data.numbers):
        points, _, unseen, missing = model.encoder.encode(data.rows, flag_missing=True)
    gaps = GapCount()
    gaps.add(len(data), missing)
    gaps.check(table.name)
    notes = [*table.notes, *gaps.notes(table.name)]
    if model.classes and (
        merged := merged_spellings(target.labels(table, require_column(table, schema, provenance.target)))
    ):
        notes.append(f"Among the labels, {merged}.")
    if len(data) < len(table):
        notes.append(f"{len(table) - len(data):,} rows have no target or a weight of 0, and are left out.")
    if new := data.classes[len(model.classes) :]:
        notes.append(f"New classes: {', '.join(map(quoted, new[:10]))}.")
    if unseen:
        notes.append(
            f"{len(unseen):,} rows have a level that training never saw. It gets a column only by training again."
        )
    ids: list[str] = []
    if provenance.id_column:
        all_ids = ids_of(table, schema, provenance.id_column)
        ids = [all_ids[row] for row in data.numbers.tolist()]
    return NewRows(points, data.outcomes, data.classes, provenance.next_row + data.numbers, ids), notes


def _kept(names: list[str], remove: Sequence[str], id_column: str | None, missing_ok: bool) -> Bools:
    known, doomed = set(names), set()
    for entry in remove:
        if entry in known:
            doomed.add(entry)
        else:
            is_file = os.access(entry, os.R_OK)
            entries = Path(entry).read_text(encoding="utf-8-sig").splitlines() if is_file else entry.split(",")
            doomed |= {name.strip() for name in entries} - {""}
    if not missing_ok and (unknown := sorted(doomed - known)):
        what = f"{quoted(id_column)} =" if id_column else "row number"
        more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        raise InvalidInputError(
            f"the model has no row with {what} {quoted(unknown[0])}{more}, so nothing was changed; "
            "held-out and erased rows are not in it, and --missing-ok passes over them"
        )
    return np.array([name not in doomed for name in names])


def _inherited_summary(directory: Path, parent: Manifest) -> tuple[Summary, str]:
    """The parent's summary, and the version that its scores were measured on."""
    report = json.loads((find_version(directory, parent.version) / REPORT_JSON).read_bytes())
    summary = TypeAdapter(Summary).validate_python(report)
    summary["test"].pop("subgroups", None)  # A subgroup may be named after an erased row.
    return summary, report.get("scores_inherited_from", parent.version)


def _provenance(parent: Manifest, model: Model, summary: Summary) -> Provenance:
    scores = saved_scores(parent)
    scores["test"] = summary["test"]
    scores["prior"] += [0.0] * (len(model.classes) - len(parent.classes))
    changes = {
        "created": now(),
        "parent": parent.version,
        "next_row": max(parent.provenance.next_row, int(model.origins.rows.max()) + 1),
        "scores": scores,
        "libraries": library_versions(),
    }
    return parent.provenance.model_copy(update=changes)
