"""What a manifest says of training, in the form of results."""

from pydantic import TypeAdapter, ValidationError

from nearvote.results import Origin, SavedScores
from nearvote.store.manifest import DamagedModelError, Manifest, Provenance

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


def saved_scores(manifest: Manifest) -> SavedScores:
    try:
        return _SAVED_SCORES.validate_python(manifest.provenance.scores)
    except ValidationError:
        raise DamagedModelError(f"{manifest.version} is damaged: its manifest lacks the scores of training") from None
