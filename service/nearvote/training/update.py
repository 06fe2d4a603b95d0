"""A new version with rows added or erased. The scaler, k and the decisions stay as they were tested."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearvote.model.arrays import Bools, Float32s
from nearvote.model.encoder import Encoder
from nearvote.model.features import quoted
from nearvote.model.model import Model, Origins
from nearvote.model.search.choice import exact_search
from nearvote.model.search.exact import Points, Search
from nearvote.model.search.ivf import IvfSearch
from nearvote.model.vote import Vote
from nearvote.options import UpdateOptions
from nearvote.store.directory import find_version, now
from nearvote.store.manifest import REPORT_JSON, Manifest
from nearvote.store.version import read_version
from nearvote.training.dataset import dataset_from, ids_of, naming_lines
from nearvote.training.decisions import check_new_classes
from nearvote.training.publishing import library_versions, publish
from nearvote.training.tables import read_table
from nearvote_client.errors import InvalidInputError


def update(directory: Path, options: UpdateOptions) -> dict[str, Any]:
    add, remove = options.add, options.remove
    manifest, model, profile = read_version(directory)
    provenance, vote = manifest.provenance, model.predictor
    if not isinstance(vote, Vote):
        raise InvalidInputError(f"a {manifest.algorithm} model cannot add or forget single rows; train again instead")
    if add is None and not remove:
        raise InvalidInputError("nothing to do: give --add, --remove or both")

    ids = model.origins.ids(np.arange(manifest.rows))
    kept = _kept(ids or list(map(str, model.origins.rows.tolist())), remove, provenance.id_column, options.missing_ok)
    ids = [name for name, keep in zip(ids, kept, strict=False) if keep]
    weights = vote.row_weights if len(vote.row_weights) else np.ones(manifest.rows)
    parts = [(model.search.points.vectors[kept], vote.targets[kept], weights[kept], model.origins.rows[kept])]
    classes, next_row = model.classes, provenance.next_row
    if add is not None:
        schema = model.encoder.schema
        table = read_table(add, options, expect=schema.columns)
        data = dataset_from(table, schema, provenance.target, manifest.task, provenance.options.get("sample_weight"))
        if not len(data):
            raise InvalidInputError(f"{table.name} has no row with a target")
        data = data.with_classes(classes)
        check_new_classes(model.decision, classes, data.classes)
        with naming_lines(table, data.numbers):
            vectors = model.encoder.encode(data.rows).points
        parts.append(
            (vectors, data.targets, data.weights if len(data.weights) else np.ones(len(data)), next_row + data.numbers)
        )
        if provenance.id_column:
            ids += np.array(ids_of(table, schema, provenance.id_column), object)[data.numbers].tolist()
        classes, next_row = data.classes, next_row + len(table)

    vectors, targets, weights, rows = map(np.concatenate, zip(*parts, strict=True))
    if len(rows) < vote.k:
        raise InvalidInputError(f"{len(rows):,} rows would be left, and the model needs k = {vote.k}")
    model = replace(
        model,
        classes=classes,
        encoder=_without_unused_levels(model.encoder, vectors),
        search=_search_like(model, Points.of(vectors, manifest.metric)),
        predictor=replace(
            vote,
            class_count=len(classes),
            targets=targets,
            row_weights=weights if len(vote.row_weights) else vote.row_weights,
        ),
        origins=Origins.of(rows, ids),
    )
    changes = {"removed": int((~kept).sum()), "added": len(rows) - int(kept.sum())}
    figures = _inherited(directory, manifest, model) | changes
    prior = provenance.scores["prior"] + [0.0] * (len(classes) - len(manifest.classes))
    provenance = provenance.model_copy(
        update={
            "created": now(),
            "parent": manifest.version,
            "next_row": next_row,
            "scores": provenance.scores | {"test": figures["test"], "prior": prior},
            "libraries": library_versions(),
        }
    )
    return publish(directory, model, profile, provenance, figures, options.promote)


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
        levels = tuple(
            level if used[start + n] or not weight or not level else None for n, level in enumerate(feature.levels)
        )
        features.append(replace(feature, levels=levels))
    return replace(encoder, schema=replace(encoder.schema, features=tuple(features)))


def _search_like(model: Model, points: Points) -> Search:
    if not isinstance(model.search, IvfSearch):
        return exact_search(points, "auto", model.k)
    # The centroids are placed anew, since one may sit exactly on an erased row. The same share of lists is probed.
    search, before = IvfSearch.build(points, seed=0), model.search.index
    search.index.nprobe = -(-before.nprobe * search.index.nlist // before.nlist)
    return search


def _inherited(directory: Path, parent: Manifest, model: Model) -> dict[str, Any]:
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
        "notes": [
            f"The scores are inherited from {origin}, before rows changed; `nearvote evaluate` measures them anew."
        ],
    }
