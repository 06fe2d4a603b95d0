"""A model as the files of one version, and back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np

from nearvote.model.decision import Decision
from nearvote.model.features.drift import Profile
from nearvote.model.features.encoder import Encoder
from nearvote.model.features.schema import Schema
from nearvote.model.model import Model, Origins
from nearvote.model.predictors.layers import DenseLayers
from nearvote.model.predictors.vote import Vote
from nearvote.model.search.choice import SearchMode
from nearvote.model.search.distance import Points, Search
from nearvote.model.search.flat import FlatSearch, flat_index, vectors_of
from nearvote.model.search.ivf import IvfSearch
from nearvote.options import Algorithm
from nearvote.store.directory import find_version
from nearvote.store.manifest import (
    DamagedModelError,
    Manifest,
    NetworkShape,
    Provenance,
    sha256_of,
    verify,
    write_manifest,
)
from nearvote_client.errors import InvalidInputError

_SCALER = ("fill", "mean", "std", "weight", "idf")
_VOTE = ("targets", "row_weights")
_DECISION = ("held_out_distances", "calibration", "costs")


class Version(NamedTuple):
    manifest: Manifest
    model: Model
    profile: Profile


def arrays_of(model: Model) -> dict[str, Any]:
    """Everything but the Faiss indexes, by file name without `.npy`."""

    def fields(group: str, owner: Any, names: Iterable[str]) -> dict[str, Any]:
        return {f"{group}.{name}": getattr(owner, name) for name in names}

    arrays = {
        **fields("scaler", model.encoder, _SCALER),
        **fields("decision", model.decision, _DECISION),
        **fields("origins", model.origins, Origins._fields),
        "index.next_copy": model.search.points.next_copy,
    }
    if tree := getattr(model.search, "tree", None):
        arrays |= fields("tree", tree, tree._fields)
    if isinstance(model.predictor, Vote):
        return arrays | fields("labels", model.predictor, _VOTE)
    for layer, (weights, bias) in enumerate(zip(model.predictor.weights, model.predictor.biases, strict=True)):
        arrays |= {f"network.weights{layer}": weights, f"network.bias{layer}": bias}
    return arrays | {"network.support": model.predictor.support}


def write_version(folder: Path, model: Model, algorithm: Algorithm, profile: Profile, provenance: Provenance) -> None:
    """Write the model into `folder`. The manifest also covers the files already there, such as the report."""
    points, predictor, schema = model.search.points, model.predictor, model.encoder.schema
    for name, array in (arrays_of(model) | {"drift.edges": profile.edges, "drift.shares": profile.shares}).items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)
    _write_index(folder / "index.faiss", flat_index(points.vectors, points.metric))
    if isinstance(model.search, IvfSearch):
        _write_index(folder / "ivf.faiss", model.search.index)
    network = None
    if isinstance(predictor, DenseLayers):
        settings = {name: getattr(predictor, name) for name in NetworkShape.model_fields if name != "layers"}
        network = NetworkShape(layers=len(predictor.weights), **settings)
    manifest = Manifest(
        version=model.version,
        algorithm=algorithm,
        classes=model.classes,
        features=schema.features,
        columns=schema.columns,
        decimal=schema.decimal,
        rows=len(points.vectors),
        k=model.k,
        metric=points.metric,
        weights="distance" if isinstance(predictor, Vote) and predictor.by_distance else "uniform",
        balanced=isinstance(predictor, Vote) and predictor.balanced,
        search=model.search.name,  # type: ignore[arg-type]
        network=network,
        max_novelty=model.decision.max_novelty,
        min_confidence=model.decision.min_confidence,
        provenance=provenance,
        files={path.name: sha256_of(path) for path in sorted(folder.iterdir())},
    )
    write_manifest(folder, manifest)


def _write_index(path: Path, index: Any) -> None:
    # Through Python's file, so that a full disk is an OSError; Faiss's own writer can miss it on closing.
    with path.open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]


def read_version(directory: Path, version: str | None = None, search: SearchMode = "auto") -> Version:
    """Verify and open a version, by default the current one. Its arrays are mapped, so processes share them."""
    if search not in ("auto", "flat", "pruned"):
        raise InvalidInputError(f"search must be auto, flat or pruned, got {search!r}")
    folder = find_version(directory, version)
    manifest = verify(folder)
    try:
        return _assemble(folder, manifest, search)
    except (KeyError, ValueError) as error:
        raise DamagedModelError(f"{folder} is damaged: its manifest does not describe its files ({error})") from None


def _assemble(folder: Path, manifest: Manifest, search: SearchMode) -> Version:
    arrays = {
        name.removesuffix(".npy"): np.asarray(np.load(folder / name, mmap_mode="r", allow_pickle=False))
        for name in manifest.files
        if name.endswith(".npy")
    }

    def group(prefix: str, names: Iterable[str]) -> list[Any]:
        return [arrays[f"{prefix}.{name}"] for name in names]

    def index(name: str) -> Any:
        if name not in manifest.files:
            raise KeyError(name)
        return faiss.read_index(str(folder / name), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY)

    flat = index("index.faiss")
    points = Points(vectors_of(flat), manifest.metric, arrays["index.next_copy"], flat)
    path = manifest.search if search == "auto" else search
    searcher: Search
    if path == "pruned":
        from nearvote.model.search.pruned import PrunedSearch  # compiled on import
        from nearvote.model.search.tree import Tree

        searcher = PrunedSearch(points, Tree(*group("tree", Tree._fields)) if manifest.search == "pruned" else None)
    else:
        searcher = IvfSearch(points, index("ivf.faiss")) if path == "ivf" else FlatSearch(points)

    predictor: Vote | DenseLayers
    if shape := manifest.network:
        layers = (tuple(arrays[f"network.{part}{n}"] for n in range(shape.layers)) for part in ("weights", "bias"))
        predictor = DenseLayers(
            next(layers), next(layers), arrays["network.support"], **shape.model_dump(exclude={"layers"})
        )
    else:
        targets, weights = group("labels", _VOTE)
        predictor = Vote(
            manifest.k, manifest.weights == "distance", len(manifest.classes), targets, weights, manifest.balanced
        )
    model = Model(
        folder.name,
        manifest.classes,
        Encoder(
            Schema(manifest.features, manifest.columns, manifest.decimal), manifest.metric, *group("scaler", _SCALER)
        ),
        searcher,
        predictor,
        Decision(manifest.max_novelty, manifest.min_confidence, *group("decision", _DECISION)),
        Origins(*group("origins", Origins._fields)),
    )
    _check_shapes(model)
    return Version(manifest, model, Profile(*group("drift", Profile._fields)))


def _check_shapes(model: Model) -> None:
    """The kernels do not check bounds, so the manifest must agree with the arrays before one runs."""
    rows, width = model.search.points.vectors.shape
    if model.encoder.width != width or len(model.encoder.mean) != len(model.features):
        raise ValueError("features")
    if isinstance(vote := model.predictor, Vote):
        if not 1 <= vote.k <= rows:
            raise ValueError("k")
        if bool(model.classes) != (vote.targets.dtype == np.int32) or (
            model.classes and vote.targets.max() >= vote.class_count
        ):
            raise ValueError("classes")
