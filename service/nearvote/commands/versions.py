"""Describes versions without loading them."""

from pathlib import Path
from typing import Any

from nearvote.store.directory import find_version, list_versions, read_pointer
from nearvote.store.manifest import REPORT_HTML, DamagedModelError, Manifest, read_manifest, verify


def describe_version(directory: Path, version: str | None = None) -> dict[str, Any]:
    """Checks every file first."""
    folder = find_version(directory, version)
    return _describe(folder, verify(folder), read_pointer(directory).current)


def describe_versions(directory: Path) -> dict[str, Any]:
    """Reads only the manifests."""
    pointer, versions = read_pointer(directory), []
    for name in list_versions(directory) or [find_version(directory).name]:
        folder = directory / "versions" / name
        try:
            versions.append(_describe(folder, read_manifest(folder), pointer.current))
        except DamagedModelError as error:
            versions.append({"version": name, "current": name == pointer.current, "damage": str(error)})
    return {
        "current": pointer.current,
        "versions": versions,
        "promotions": [each.model_dump() for each in pointer.promotions],
    }


def _describe(folder: Path, manifest: Manifest, current: str | None) -> dict[str, Any]:
    provenance = manifest.provenance
    return {
        "version": folder.name,
        "current": folder.name == current,
        "task": manifest.task,
        **manifest.model_dump(
            mode="json", include={"format", "algorithm", "classes", "rows", "k", "metric", "weights", "search"}
        ),
        "features": [feature.name for feature in manifest.features],
        "kinds": {feature.name: feature.kind for feature in manifest.features},
        "optional": [feature.name for feature in manifest.features if feature.optional],
        **provenance.model_dump(mode="json", exclude={"scores", "next_row"}),
        "cv": provenance.scores["cv"],
        "test": provenance.scores["test"],
        "scores_inherited_from": provenance.parent,
        "report": str(folder / REPORT_HTML),
    }
