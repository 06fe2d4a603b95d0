"""What a manifest says of training, in the form of results."""

import json
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from nearvote.results import Origin, SavedScores
from nearvote.store.manifest import REPORT_JSON, DamagedModelError, Manifest, Provenance

_SAVED_SCORES = TypeAdapter(SavedScores)


def origin_of(provenance: Provenance) -> Origin:
    return {
        "created": provenance.created,
        "id_column": provenance.id_column,
        "source": provenance.source,
        "source_sha256": provenance.source_sha256,
        "parent": provenance.parent,
        "options": provenance.options,
        "libraries": provenance.libraries,
    }


def scores_in(provenance: Provenance) -> SavedScores:
    return _SAVED_SCORES.validate_python(provenance.scores)


def scores_origin(folder: Path, manifest: Manifest) -> str | None:
    """For a version made by `update`, the trained version that its scores were measured on."""
    if manifest.provenance.parent is None:
        return None
    try:
        return json.loads((folder / REPORT_JSON).read_bytes())["scores_inherited_from"]
    except (OSError, ValueError, KeyError):
        raise DamagedModelError(f"{folder / REPORT_JSON} is damaged or missing") from None


def saved_scores(manifest: Manifest) -> SavedScores:
    try:
        return scores_in(manifest.provenance)
    except ValidationError:
        raise DamagedModelError(f"{manifest.version} is damaged: its manifest lacks the scores of training") from None
