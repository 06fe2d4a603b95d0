"""Adds a finished model and its report to a model directory."""

import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from nearvote.commands.provenance import origin_of
from nearvote.report import render
from nearvote.results import Report, TrainResult
from nearvote.store.directory import new_version, order_notes, promote
from nearvote.store.manifest import REPORT_HTML, REPORT_JSON
from nearvote.store.version import write_version
from nearvote.training.trainer import Trained


def save(directory: Path, trained: Trained, make_current: bool) -> TrainResult:
    model, summary, provenance = trained.model, deepcopy(trained.summary), trained.provenance
    summary["notes"] = [*summary["notes"], *order_notes(directory, model.encoder.schema.names)]
    with new_version(directory) as (version, folder):
        report: Report = {"version": version, **summary, "provenance": origin_of(provenance)}
        content = json.dumps({**report, "plots": trained.plots}, allow_nan=False)
        (folder / REPORT_JSON).write_text(content, encoding="utf-8")
        (folder / REPORT_HTML).write_text(render(report, trained.plots), encoding="utf-8")
        write_version(folder, replace(model, version=version), summary["algorithm"], trained.profile, provenance)
    if make_current:
        promote(directory, version, replacing=provenance.parent)
    return {**report, "promoted": make_current, "report": str(directory / "versions" / version / REPORT_HTML)}
