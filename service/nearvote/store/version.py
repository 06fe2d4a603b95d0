"""A model as the files of one version, and back. Each part of the model says for itself what it needs saved."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import faiss
import numpy as np

from nearvote.model.compiled import read_only
from nearvote.model.decision import Decision
from nearvote.model.features.drift import Profile
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.levels import identifier_keys
from nearvote.model.features.schema import Schema
from nearvote.model.model import Model
from nearvote.model.origins import Origins
from nearvote.model.predictors import load_predictor
from nearvote.model.projections import load_projection
from nearvote.model.saved import Saved
from nearvote.model.search import SearchMode, load_search
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import StoredPoints
from nearvote.model.search.flat import flat_index, vectors_of
from nearvote.model.seen import Belonging, Seen, copies_belong_together
from nearvote.store.directory import find_version
from nearvote.store.manifest import (
    DamagedModelError,
    Manifest,
    PartEntry,
    Provenance,
    sha256_of,
    verify,
    write_manifest,
)
from nearvote.store.shared import read_shared, write_shared
from nearvote_client.errors import InvalidInputError


class Version(NamedTuple):
    manifest: Manifest
    model: Model
    profile: Profile


def write_version(folder: Path, model: Model, algorithm: str, profile: Profile, provenance: Provenance) -> None:
    """Write the model into `folder`. The manifest also covers the files already there, such as the report.

    `folder` lies straight in the model directory, as `new_version` gives it.
    """
    points, schema = model.search.points, model.encoder.schema
    projection, search, predictor = model.projection.save(), model.search.save(), model.predictor.save()
    for name, array in {**model.to_arrays(), **profile.to_arrays()}.items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)
    for name, index in {"index": flat_index(points.vectors, points.metric), **search.indexes}.items():
        # Through Python's file, so that a full disk is an OSError; Faiss's own writer can miss it on closing.
        with (folder / f"{name}.faiss").open("wb") as file:
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
    manifest = Manifest(
        version=model.version,
        algorithm=algorithm,
        classes=model.classes,
        label_type=model.label_type,
        features=schema.features,  # type: ignore[arg-type]
        columns=schema.columns,
        decimal=schema.decimal,
        rows=len(points.vectors),
        metric=points.metric,
        projection=PartEntry(name=model.projection.name, settings=dict(projection.settings)),
        search=PartEntry(name=model.search.name, settings=dict(search.settings)),
        predictor=PartEntry(name=model.predictor.name, settings=dict(predictor.settings)),
        decision=model.decision.rules,
        belonging=model.seen.belonging.model_dump(mode="json") if model.seen else None,
        provenance=provenance,
        files={path.name: sha256_of(path) for path in sorted(folder.iterdir())},
        shared=write_shared(folder.parent, model.shared_files()),
    )
    write_manifest(folder, manifest)


def read_version(directory: Path, version: str | None = None, search: SearchMode = "auto") -> Version:
    """Verify and open a version, by default the current one. Its arrays are mapped, so processes share them."""
    if search not in get_args(SearchMode):
        raise InvalidInputError(f"search must be auto, flat, pruned or quantized, got {search!r}")
    return open_folder(find_version(directory, version), directory, search)


def open_folder(folder: Path, directory: Path, search: SearchMode, mapped: bool = True) -> Version:
    """`folder` is a version of `directory`, or a copy of one."""
    manifest = verify(folder)
    shared = read_shared(directory, manifest.shared)
    try:
        files = _open_files(folder, manifest, mapped)
        return Version(
            manifest, _assemble(folder.name, manifest, files, shared, search), Profile.from_arrays(files.arrays)
        )
    except (KeyError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise DamagedModelError(f"{folder} is damaged: its manifest does not describe its files ({reason})") from None


def _open_files(folder: Path, manifest: Manifest, mapped: bool) -> Saved:
    arrays: dict[str, Any] = {}
    indexes: dict[str, Any] = {}
    for path in (folder / name for name in manifest.files):
        if path.suffix == ".npy":
            arrays[path.stem] = read_only(
                np.asarray(np.load(path, mmap_mode="r" if mapped else None, allow_pickle=False))
            )
        elif path.suffix == ".faiss":
            indexes[path.stem] = faiss.read_index(
                str(path), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY if mapped else 0
            )
    return Saved(arrays=arrays, indexes=indexes)


def _assemble(version: str, manifest: Manifest, files: Saved, shared: dict[str, bytes], mode: SearchMode) -> Model:
    """The kernels do not check bounds, so whatever the manifest says of the arrays is checked before one runs."""
    arrays, flat = files.arrays, files.indexes["index"]
    points = StoredPoints.from_arrays(vectors_of(flat), manifest.metric, flat, arrays)
    rows, width = points.vectors.shape

    def saved(part: PartEntry) -> Saved:
        return replace(files, settings=part.settings)

    features = tuple(feature.with_shared_files(shared) for feature in manifest.features)
    schema = Schema(features, manifest.columns, manifest.decimal)
    encoder = Encoder.from_arrays(schema, manifest.metric, arrays)
    projection = load_projection(manifest.projection.name, saved(manifest.projection))
    if projection.width_for(encoder.width) != width:
        raise ValueError("features")
    predictor = load_predictor(manifest.predictor.name, saved(manifest.predictor), rows, len(manifest.classes))
    # A saved "flat" chooses for each call, so it is not what that mode forces. Sparse text has only one search.
    is_saved_search = mode == manifest.search.name and mode != "flat"
    has_no_other = points.terms is not None and points.groups is None
    if mode == "auto" or is_saved_search or has_no_other:
        search = load_search(manifest.search.name, saved(manifest.search), points)
    else:
        search = exact_search(points, mode, predictor.k or 1)
    seen = None
    if manifest.belonging is not None:
        seen = Seen.from_arrays(Belonging.model_validate(manifest.belonging), arrays)
    return Model(
        version=version,
        classes=manifest.classes,
        label_type=manifest.label_type,
        encoder=encoder,
        projection=projection,
        search=search,
        predictor=predictor,
        decision=Decision.from_arrays(manifest.decision, arrays),
        origins=Origins.from_arrays(arrays),
        seen=seen,
    )


def with_seen(version: Version) -> Model:
    """Format 1 saved no `Seen`. A k-NN holds all that one is made of, so it is worked out where it is needed."""
    model, id_column = version.model, version.manifest.provenance.id_column
    if model.seen or model.k is None:
        return model
    points, numbers = model.search.points.whole, model.origins.rows
    columns = (id_column,) if id_column else ()
    belonging = Belonging(copies=copies_belong_together(model.encoder, points), identifiers=columns, binding=columns)
    keys = identifier_keys(model.origins.ids()).reshape(len(numbers), len(columns))
    return replace(model, seen=Seen.of(belonging, points, keys, numbers, None))
