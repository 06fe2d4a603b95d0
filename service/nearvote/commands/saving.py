"""Adds a finished model and its report to a model directory."""

import json
from dataclasses import replace
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

from nearvote.model.features.drift import Profile
from nearvote.model.model import Model
from nearvote.report import render
from nearvote.store.directory import new_version, order_notes, promote
from nearvote.store.manifest import REPORT_HTML, REPORT_JSON, Provenance
from nearvote.store.version import write_version


def library_versions() -> dict[str, str]:
    return {name: installed(name) for name in ("nearvote", "faiss-cpu", "numpy", "numba", "polars", "scikit-learn")}


def publish(
    directory: Path, model: Model, profile: Profile, provenance: Provenance, figures: dict[str, Any], make_current: bool
) -> dict[str, Any]:
    """Returns the figures with the new version's name, and without the data of the plots."""
    figures["notes"] += order_notes(directory, model.encoder.schema.names)
    with new_version(directory) as (version, folder):
        origin = provenance.model_dump(mode="json", exclude={"scores", "next_row", "target"})
        figures = {"version": version, **figures, "provenance": origin}
        (folder / REPORT_JSON).write_text(json.dumps(figures, allow_nan=False), encoding="utf-8")
        (folder / REPORT_HTML).write_text(render(figures), encoding="utf-8")
        write_version(folder, replace(model, version=version), figures["algorithm"], profile, provenance)
    if make_current:
        promote(directory, version, replacing=provenance.parent)
    report = str(directory / "versions" / version / REPORT_HTML)
    return {name: value for name, value in figures.items() if name != "plots"} | {
        "promoted": make_current,
        "report": report,
    }
