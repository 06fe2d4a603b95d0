"""A new version with rows added or erased. The scaler, k and the decisions stay as they were tested."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearvote.commands.saving import library_versions, publish
from nearvote.model.arrays import Bools, Float32s, Floats, Ints
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.schema import quoted
from nearvote.model.model import Model, Origins
from nearvote.model.predictors.vote import Vote
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import Points, Search
from nearvote.model.search.ivf import IvfSearch
from nearvote.options import UpdateOptions
from nearvote.store.directory import find_version, now
from nearvote.store.manifest import REPORT_JSON, Manifest
from nearvote.store.version import read_version
from nearvote.tables import Source, read_table
from nearvote.training.data.dataset import dataset_from, ids_of, naming_lines
from nearvote.training.fit.decision import check_new_classes
from nearvote_client.errors import InvalidInputError


class _Rows(NamedTuple):
    """All that a k-NN holds of its training rows. A model without weights or identifiers has none here."""

    vectors: Float32s
    targets: Any
    weights: Floats
    numbers: Ints
    ids: Any

    def take(self, kept: Bools) -> "_Rows":
        return _Rows._make(field[kept] if len(field) else field for field in self)

    def joined(self, later: "_Rows") -> "_Rows":
        return _Rows._make(np.concatenate([getattr(self, name), getattr(later, name)]) for name in self._fields)


def update(directory: Path, options: UpdateOptions) -> dict[str, Any]:
    manifest, model, profile = read_version(directory)
    provenance, vote, notes = manifest.provenance, model.predictor, list[str]()
    if not isinstance(vote, Vote):
        raise InvalidInputError(f"a {manifest.algorithm} model cannot add or forget single rows; train again instead")
    if options.add is None and not options.remove:
        raise InvalidInputError("nothing to do: give --add, --remove or both")

    ids = model.origins.ids(np.arange(manifest.rows))
    rows = _Rows(model.search.points.vectors, vote.targets, vote.row_weights, model.origins.rows, np.array(ids, object))
    kept = _kept(ids or list(map(str, rows.numbers.tolist())), options.remove, provenance.id_column, options.missing_ok)
    rows, classes = rows.take(kept), model.classes
    if options.add is not None:
        added, classes = _read_rows(options.add, options, manifest, model, notes)
        rows = rows.joined(added)
    if len(rows.numbers) < vote.k:
        raise InvalidInputError(f"{len(rows.numbers):,} rows would be left, and the model needs k = {vote.k}")

    model = replace(
        model,
        classes=classes,
        encoder=_without_unused_levels(model.encoder, rows.vectors),
        search=_search_like(model, Points.of(rows.vectors, manifest.metric)),
        predictor=replace(vote, class_count=len(classes), targets=rows.targets, row_weights=rows.weights),
        origins=Origins.of(rows.numbers, rows.ids),
    )
    figures = _inherited(directory, manifest, model, notes)
    figures |= {"removed": int((~kept).sum()), "added": len(rows.numbers) - int(kept.sum())}
    prior = provenance.scores["prior"] + [0.0] * (len(classes) - len(manifest.classes))
    changes = {
        "created": now(),
        "parent": manifest.version,
        "next_row": max(provenance.next_row, int(rows.numbers.max()) + 1),
        "scores": provenance.scores | {"test": figures["test"], "prior": prior},
        "libraries": library_versions(),
    }
    return publish(directory, model, profile, provenance.model_copy(update=changes), figures, options.promote)


def _read_rows(
    source: Source, options: UpdateOptions, manifest: Manifest, model: Model, notes: list[str]
) -> tuple[_Rows, tuple[str, ...]]:
    """The rows to add, and the classes with any new ones last."""
    schema, provenance = model.encoder.schema, manifest.provenance
    table = read_table(source, options, expect=schema.columns)
    data = dataset_from(table, schema, provenance.target, manifest.task, provenance.options.get("sample_weight"))
    if not len(data):
        raise InvalidInputError(f"{table.name} has no row with a target")
    data = data.with_classes(model.classes)
    check_new_classes(model.decision, model.classes, data.classes)
    with naming_lines(table, data.numbers):
        vectors, _, unseen = model.encoder.encode(data.rows)
    if len(data) < len(table):
        notes.append(f"{len(table) - len(data):,} rows have no target or a weight of 0, and are left out.")
    if new := data.classes[len(model.classes) :]:
        notes.append(f"New classes: {', '.join(map(quoted, new[:10]))}.")
    if unseen:
        notes.append(
            f"{len(unseen):,} rows have a level that training never saw. It gets a column only by training again."
        )
    ids = np.array(ids_of(table, schema, provenance.id_column) if provenance.id_column else [], object)
    ids = ids[data.numbers] if len(ids) else ids
    return _Rows(vectors, data.targets, data.weights, provenance.next_row + data.numbers, ids), data.classes


def _kept(names: list[str], remove: Sequence[str], id_column: str | None, missing_ok: bool) -> Bools:
    known, doomed = set(names), set()
    for entry in remove:
        if entry in known:
            doomed.add(entry)
        else:
            is_file = os.access(entry, os.R_OK)
            listed = Path(entry).read_text(encoding="utf-8-sig").splitlines() if is_file else entry.split(",")
            doomed |= {name.strip() for name in listed} - {""}
    if not missing_ok and (unknown := sorted(doomed - known)):
        what = f"{quoted(id_column)} =" if id_column else "row number"
        more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        raise InvalidInputError(
            f"the model has no row with {what} {quoted(unknown[0])}{more}, so nothing was changed; "
            "held-out and erased rows are not in it, and --missing-ok passes over them"
        )
    return np.array([name not in doomed for name in names])


def _without_unused_levels(encoder: Encoder, vectors: Float32s) -> Encoder:
    """Forget the spelling of each level and word that only erased rows had. Its column stays, always zero."""
    used, features = np.count_nonzero(vectors, axis=0).tolist(), []
    for feature, start, weight in zip(encoder.schema.features, encoder.starts, encoder.weight, strict=False):
        # A constant feature's column is zero anyway, and "" stands for missing.
        unused = {level for n, level in enumerate(feature.levels) if level and weight and not used[start + n]}
        features.append(replace(feature, levels=tuple(None if level in unused else level for level in feature.levels)))
    return replace(encoder, schema=replace(encoder.schema, features=tuple(features)))


def _search_like(model: Model, points: Points) -> Search:
    if not isinstance(model.search, IvfSearch):
        return exact_search(points, "auto", model.k)
    # The centroids are placed anew, since one may sit exactly on an erased row. The same share of lists is probed.
    search, before = IvfSearch.build(points, seed=0), model.search.index
    search.index.nprobe = -(-before.nprobe * search.index.nlist // before.nlist)
    return search


def _inherited(directory: Path, parent: Manifest, model: Model, notes: list[str]) -> dict[str, Any]:
    """The parent's figures, without the plots and subgroups, which show single rows."""
    figures = json.loads((find_version(directory, parent.version) / REPORT_JSON).read_text(encoding="utf-8"))
    origin = figures.get("scores_inherited_from", parent.version)
    figures["test"].pop("subgroups", None)
    del figures["version"]
    return figures | {
        "train_rows": len(model.origins.rows),
        "classes": list(model.classes),
        "search": model.search.name,
        "plots": {},
        "scores_inherited_from": origin,
        "notes": [*notes, f"The scores are inherited from {origin}; `nearvote evaluate` measures them anew."],
    }
