"""Adds a finished model and its report to a model directory."""

import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from nearvote.commands.forgetting import erased_rows, with_other_rows
from nearvote.commands.provenance import origin_of
from nearvote.commands.retraining import accepting_the_same_gaps, changed_options, judge
from nearvote.report import render
from nearvote.results import Report, Retraining, TrainResult
from nearvote.store.directory import new_version, order_notes, promote, read_pointer
from nearvote.store.erasures import Erasures, read_erasures
from nearvote.store.files import create, writing
from nearvote.store.manifest import REPORT_HTML, REPORT_JSON, DamagedModelError
from nearvote.store.version import read_version, with_seen, write_version
from nearvote.training.trainer import Trained
from nearvote_client.errors import InvalidInputError, NotFoundError
from nearvote_client.names import fold


class LearntFromErasedError(InvalidInputError):
    """A model other than k-NN has learnt from a row that was erased, and only training again can undo that."""


def save_trained(directory: Path, trained: Trained, make_current: bool | None) -> TrainResult:
    """`make_current` is None to let the comparison with the current version decide."""
    read_pointer(directory)
    create(directory, trained.table_path)
    with writing(directory):  # From here on, neither the current version nor the erasures can change.
        trained = _without_erased(trained, read_erasures(directory))
        trained, retraining, notes = _beside_current(directory, trained)
        if make_current is None:
            make_current = not (retraining and retraining["objections"])
        result = save(directory, trained, make_current, notes)
    if retraining:
        retraining["new"]["version"] = result["version"]
    return {**result, "retraining": retraining}


def save(directory: Path, trained: Trained, make_current: bool, notes: list[str]) -> TrainResult:
    model, summary, provenance = trained.model, deepcopy(trained.summary), trained.provenance
    summary["notes"] += [*notes, *order_notes(directory, model.encoder.schema.names)]
    with new_version(directory) as (version, folder):
        report: Report = {"version": version, **summary, "provenance": origin_of(provenance)}
        content = json.dumps({**report, "plots": trained.plots}, allow_nan=False)
        (folder / REPORT_JSON).write_text(content, encoding="utf-8")
        (folder / REPORT_HTML).write_text(render(report, trained.plots), encoding="utf-8")
        write_version(folder, replace(model, version=version), summary["algorithm"], trained.profile, provenance)
    if make_current:
        promote(directory, version)
    path = str(directory / "versions" / version / REPORT_HTML)
    return {**report, "promoted": make_current, "retraining": None, "report": path}


def _without_erased(trained: Trained, erasures: Erasures) -> Trained:
    """Rows may have been erased while the model was being fitted, or it was fitted with no directory in view."""
    erased = erased_rows(trained.model, erasures, trained.provenance.source_sha256)
    if not erased.any():
        return trained
    if trained.model.k is None:
        raise LearntFromErasedError(
            "this model has learnt from a row that was erased from the directory; train it into there again"
        )
    cleaned = with_other_rows(trained, ~erased)
    cleaned.summary["notes"] = [f"{erased.sum():,} rows were erased from this model, and are left out."]
    return cleaned


def _beside_current(directory: Path, trained: Trained) -> tuple[Trained, Retraining | None, list[str]]:
    if read_pointer(directory).current is None:
        return trained, None, []
    try:
        version = read_version(directory)
    except (DamagedModelError, NotFoundError) as error:
        return trained, None, [f"The current version cannot be opened, so nothing is compared with it: {error}."]
    manifest = version.manifest
    if fold(manifest.provenance.target) != fold(trained.provenance.target):
        return trained, None, [f"{manifest.version} predicts another target, so nothing is compared with it."]
    current = with_seen(version)
    trained = replace(trained, model=accepting_the_same_gaps(trained.model, current))
    return trained, judge(trained, manifest, current), changed_options(trained, manifest)
