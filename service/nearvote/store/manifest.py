"""The manifest: what a version is, and the checksum of every file in it."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, JsonValue, ValidationError

from nearvote.model.features.cells import DecimalMark
from nearvote.model.features.feature import Metric
from nearvote.model.features.kinds import AnyFeature
from nearvote.model.rules import Rules
from nearvote.model.saved import Record
from nearvote.store import format1
from nearvote_client.errors import NearvoteError
from nearvote_client.labels import LabelType

FORMAT = 2
MANIFEST, MANIFEST_CHECKSUM = "manifest.json", "manifest.sha256"
REPORT_JSON, REPORT_HTML = "report.json", "report.html"

_LINE_ENDS = (
    "its line ends were changed, as git's autocrlf does; put `* -text` in .gitattributes, and check it out again"
)


class DamagedModelError(NearvoteError):
    """A model's files are not as they were written, or are in a format that this release cannot read."""


class Provenance(Record):
    """How a version came to be. Nothing here changes an answer."""

    created: str
    target: str
    target_feature: Annotated[AnyFeature, Field(discriminator="kind")]
    """How the cells of the target column are written."""
    id_column: str | None
    source: str
    source_sha256: str
    next_row: int
    """The number that the next added row gets."""
    parent: str | None = None
    """The version that this one is an update of."""
    added_sha256: tuple[str, ...] = ()
    """Of each table that `update` added since the last erasure, so that a retry adds nothing twice."""
    options: dict[str, JsonValue]
    scores: Mapping[str, object]
    """A `results.SavedScores`, which the store keeps without looking into it."""
    libraries: dict[str, str]


class PartEntry(Record):
    """A projection, a search or a predictor: the module that loads it, and what it saved besides arrays."""

    name: str
    settings: dict[str, JsonValue]


class Manifest(Record):
    format: int = FORMAT
    version: str
    algorithm: str
    classes: tuple[str, ...]
    label_type: LabelType
    features: tuple[Annotated[AnyFeature, Field(discriminator="kind")], ...] = Field(min_length=1)
    columns: tuple[str, ...]
    decimal: DecimalMark
    rows: int = Field(ge=1)
    metric: Metric
    projection: PartEntry
    search: PartEntry
    predictor: PartEntry
    decision: Rules
    belonging: dict[str, JsonValue] | None
    """A `Belonging`. Format 1 has none."""
    provenance: Provenance
    files: dict[Annotated[str, Field(pattern="^[A-Za-z0-9_][A-Za-z0-9_.]{0,80}$")], str]
    shared: dict[str, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field(default_factory=dict)
    """The checksums of the files that it needs from the directory's shared ones."""

    @property
    def task(self) -> Literal["classify", "regress"]:
        return "classify" if self.classes else "regress"

    @property
    def k(self) -> int | None:
        """The number of neighbours behind an answer, or None for a challenger."""
        k = self.predictor.settings.get("k")
        return k if isinstance(k, int) else None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8", newline="")
    (folder / MANIFEST_CHECKSUM).write_text(f"{sha256_of(folder / MANIFEST)}  {MANIFEST}\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        content = json.loads(path.read_bytes())
        # Before anything else, since a newer format may also be checked in another way.
        number = content["format"]
        if number > FORMAT:
            raise DamagedModelError(
                f"{path} has format {number}, and this release reads up to {FORMAT}; upgrade nearvote"
            )
        if (folder / MANIFEST_CHECKSUM).read_text(encoding="utf-8") != f"{sha256_of(path)}  {MANIFEST}\n":
            cause = _LINE_ENDS if b"\r\n" in path.read_bytes() else f"it does not match {MANIFEST_CHECKSUM}"
            raise DamagedModelError(f"{path} is damaged: {cause}")
        return Manifest.model_validate(format1.migrated(content) if number == 1 else content)
    except FileNotFoundError as error:
        raise DamagedModelError(f"{error.filename} is missing") from None
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise DamagedModelError(f"{path} is damaged: {field}: {error.errors()[0]['msg']}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DamagedModelError(f"{path} is damaged: it or {MANIFEST_CHECKSUM} cannot be parsed") from None


def verify(folder: Path) -> Manifest:
    """Read the manifest, and check every file against it."""
    manifest = read_manifest(folder)
    for name, checksum in manifest.files.items():
        if not (folder / name).is_file():
            raise DamagedModelError(f"{folder / name} is missing")
        if sha256_of(folder / name) != checksum:
            raise DamagedModelError(f"{folder / name} is damaged: its checksum is not the one in the manifest")
    return manifest
