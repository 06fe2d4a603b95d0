"""The manifest: what a version is, and the checksum of every file in it."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from nearvote.model.features.cells import DecimalMark
from nearvote.model.features.schema import Feature
from nearvote.options import Algorithm
from nearvote_client.errors import NearvoteError

FORMAT = 1
MANIFEST, MANIFEST_CHECKSUM = "manifest.json", "manifest.sha256"
REPORT_JSON, REPORT_HTML = "report.json", "report.html"


class DamagedModelError(NearvoteError):
    """A model's files are not as they were written, or are in a format that this release cannot read."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Provenance(Record):
    """How a version came to be. Nothing here changes an answer."""

    created: str
    target: str
    id_column: str | None
    source: str
    source_sha256: str
    next_row: int
    """The number that the next added row gets."""
    parent: str | None = None
    """The version that this one is an update of. Its scores are then the parent's."""
    options: dict[str, Any]
    scores: dict[str, Any]
    libraries: dict[str, str]


class NetworkShape(Record):
    layers: int = Field(ge=1, le=16)
    expansion: Literal["none", "squares", "rbf", "poly"]
    gamma: float
    relu: bool
    spread: float | None


class Manifest(Record):
    format: int = FORMAT
    version: str
    algorithm: Algorithm
    classes: tuple[str, ...]
    features: tuple[Feature, ...] = Field(min_length=1)
    columns: tuple[str, ...]
    decimal: DecimalMark
    rows: int = Field(ge=1)
    k: int = Field(ge=0)
    metric: Literal["euclidean", "manhattan", "cosine"]
    weights: Literal["uniform", "distance"]
    balanced: bool
    search: Literal["flat", "pruned", "ivf"]
    network: NetworkShape | None
    max_novelty: float
    min_confidence: float
    provenance: Provenance
    files: dict[Annotated[str, Field(pattern=r"^\w[\w.]{0,80}$")], str]

    @property
    def task(self) -> str:
        return "classify" if self.classes else "regress"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    (folder / MANIFEST_CHECKSUM).write_text(f"{sha256_of(folder / MANIFEST)}  {MANIFEST}\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        content = path.read_bytes()
        # Before anything else, since a newer format may also be checked in another way.
        number = json.loads(content)["format"]
        if number > FORMAT:
            raise DamagedModelError(
                f"{path} has format {number}, and this release reads up to {FORMAT}; upgrade nearvote"
            )
        if (folder / MANIFEST_CHECKSUM).read_text(encoding="utf-8") != f"{sha256_of(path)}  {MANIFEST}\n":
            raise DamagedModelError(f"{path} is damaged: it does not match {MANIFEST_CHECKSUM}")
        return Manifest.model_validate_json(content)
    except FileNotFoundError as error:
        raise DamagedModelError(f"{error.filename} is missing") from None
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise DamagedModelError(f"{path} is damaged: {field}: {error.errors()[0]['msg']}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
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
