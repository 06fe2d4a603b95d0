"""`nearvote versions`, `inspect`, `promote` and `prune`. None of them loads a model."""

from pathlib import Path

from nearvote.commands.provenance import origin_of, saved_scores, scores_origin
from nearvote.results import DamagedVersion, PromoteResult, PruneResult, VersionInfo, VersionsResult
from nearvote.store import directory as store
from nearvote.store.manifest import REPORT_HTML, DamagedModelError, Manifest, read_manifest, verify
from nearvote_client.errors import InvalidInputError


def describe_version(directory: Path, version: str | None = None) -> VersionInfo:
    """This checks every file first."""
    folder = store.find_version(directory, version)
    return _describe(folder, verify(folder), store.read_pointer(directory).current)


def describe_versions(directory: Path) -> VersionsResult:
    """This reads only the manifests."""
    pointer = store.read_pointer(directory)
    versions: list[VersionInfo | DamagedVersion] = []
    for name in store.list_versions(directory) or [store.find_version(directory).name]:
        folder = directory / "versions" / name
        try:
            versions.append(_describe(folder, read_manifest(folder), pointer.current))
        except DamagedModelError as error:
            versions.append(DamagedVersion(version=name, current=name == pointer.current, damage=str(error)))
    return {
        "current": pointer.current,
        "versions": versions,
        "promotions": [{"version": each.version, "time": each.time, "user": each.user} for each in pointer.promotions],
    }


def promote_version(directory: Path, version: str, accept_order: bool = False) -> PromoteResult:
    name = store.promote(directory, version, accept_order=accept_order)
    features = tuple(feature.name for feature in read_manifest(store.find_version(directory, name)).features)
    return {"version": name, "notes": store.order_notes(directory, features)}


def prune_versions(directory: Path, keep: int = 0) -> PruneResult:
    if keep < 0:
        raise InvalidInputError(f"--keep must be 0 or more, got {keep}")
    return {"deleted": store.prune(directory, keep)}


def _describe(folder: Path, manifest: Manifest, current: str | None) -> VersionInfo:
    scores = saved_scores(manifest)
    return {
        "version": folder.name,
        "current": folder.name == current,
        "task": manifest.task,
        "format": manifest.format,
        "algorithm": manifest.algorithm,
        "classes": list(manifest.classes),
        "rows": manifest.rows,
        "k": manifest.k or 0,
        "metric": manifest.metric,
        "weights": str(manifest.predictor.settings.get("weights", "uniform")),
        "search": manifest.search.name,
        "features": [feature.name for feature in manifest.features],
        "kinds": {feature.name: feature.role for feature in manifest.features},
        "optional": [feature.name for feature in manifest.features if feature.optional],
        "target": manifest.provenance.target,
        **origin_of(manifest.provenance),
        "cv": scores["cv"],
        "test": scores["test"],
        "scores_inherited_from": scores_origin(folder, manifest),
        "report": str(folder / REPORT_HTML),
    }
