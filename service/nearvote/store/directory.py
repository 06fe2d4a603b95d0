"""A model directory: immutable versions, and a pointer to the current one.

Writers take a lock. Readers need none, since a version and the pointer each appear by one rename.
"""

import getpass
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field

from nearvote.model.saved import Record
from nearvote.store.erasures import read_erasures
from nearvote.store.files import UNFINISHED, replace_file, sync, writing
from nearvote.store.manifest import MANIFEST, DamagedModelError, read_manifest, verify
from nearvote.store.shared import delete_unused, read_shared
from nearvote_client.errors import InvalidInputError, NotFoundError
from nearvote_client.protocol import names_version

POINTER = "nearvote.json"
_VERSION = r"^v(\d+)-[0-9a-f]{6}$"
POINTER_FORMAT = 1


class Promotion(Record):
    version: Annotated[str, Field(pattern=_VERSION)]
    time: str
    user: str


class Pointer(Record):
    """Keys that a later release adds within this format are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")

    format: int = POINTER_FORMAT
    promotions: tuple[Promotion, ...] = ()
    """Oldest first. The last is the current version."""
    orders: dict[int, tuple[str, ...]] = Field(default_factory=dict)
    """For each number of features, the names that callers who send none have been taken to mean."""

    @property
    def current(self) -> str | None:
        return self.promotions[-1].version if self.promotions else None

    def takes_positions(self, features: tuple[str, ...]) -> bool:
        """Whether unnamed columns mean to a model with these features what they meant to its predecessors."""
        return self.orders.get(len(features), features) == features


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_pointer(directory: Path) -> Pointer:
    path = directory / POINTER
    try:
        content = json.loads(path.read_bytes())
        if (number := content.get("format", POINTER_FORMAT)) > POINTER_FORMAT:
            raise DamagedModelError(
                f"{path} has format {number}, and this release reads up to {POINTER_FORMAT}; upgrade nearvote"
            )
        return Pointer.model_validate({**content, "promotions": content["promotions"]})
    except FileNotFoundError:
        if (directory / MANIFEST).exists() and re.match(_VERSION, (folder := directory.resolve()).name):
            raise InvalidInputError(
                f"{directory} is one version, not a model directory; "
                f"name {folder.parents[1]}, with --version {folder.name}"
            ) from None
        return Pointer()
    except NotADirectoryError:
        raise InvalidInputError(f"{directory} is a file, not a model directory") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamagedModelError(f"{path} is damaged or not nearvote's; move it away, then promote a version") from None


def order_notes(directory: Path, features: tuple[str, ...]) -> list[str]:
    """What to tell someone who makes a version with these features current."""
    if read_pointer(directory).takes_positions(features):
        return []
    return [
        "The features differ from an earlier version's, so a server refuses callers who send no names, "
        "until you promote this version with --accept-order."
    ]


def list_versions(directory: Path) -> list[str]:
    """Oldest first."""
    matches = (re.match(_VERSION, path.name) for path in directory.glob("versions/v*"))
    return [match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[1]))]


def find_version(directory: Path, version: str | None = None) -> Path:
    """The folder of the current version, or of one named in full or by its number, as in `v3`."""
    version = version or read_pointer(directory).current
    known = list_versions(directory)
    for name in known:
        if version and names_version(version, name):
            return directory / "versions" / name
    if version:
        raise NotFoundError(f"{directory} has no version {version}; `nearvote versions {directory}` lists those it has")
    if known:
        raise NotFoundError(f"{directory} has no current version; run `nearvote promote {directory} {known[-1]}`")
    raise NotFoundError(f"{directory} holds no model; `nearvote train TABLE --target COL --out {directory}` makes one")


@contextmanager
def new_version(directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield a fresh name and an empty folder. The folder becomes that version only if the block succeeds."""
    (directory / "versions").mkdir(parents=True, exist_ok=True)
    with writing(directory):
        earlier = [*list_versions(directory), *(entry.version for entry in read_pointer(directory).promotions)]
        number = 1 + max((int(name[1:].partition("-")[0]) for name in earlier), default=0)
        version = f"v{number}-{secrets.token_hex(3)}"
        folder = directory / f"{UNFINISHED}{version}"
        folder.mkdir()
        yield version, folder
        for path in (*folder.iterdir(), folder):
            sync(path)
        folder.rename(directory / "versions" / version)
        sync(directory / "versions")


def promote(directory: Path, version: str, *, accept_order: bool = False) -> str:
    """Verify a version and make it current. Returns its full name.

    `accept_order` declares that positional callers now send this version's features in its order.
    """
    find_version(directory, version)
    with writing(directory):
        folder, pointer = find_version(directory, version), read_pointer(directory)
        manifest = verify(folder)
        read_shared(directory, manifest.shared)
        if read_erasures(directory).held_by(folder, manifest):
            raise InvalidInputError(
                f"{folder.name} holds a row that has since been erased, so it cannot be current; train again"
            )
        order = tuple(feature.name for feature in manifest.features)
        orders = pointer.orders | {len(order): order} if accept_order else {len(order): order} | pointer.orders
        promotions = (*pointer.promotions, Promotion(version=folder.name, time=now(), user=_user()))
        moved = pointer.model_copy(update={"promotions": promotions, "orders": orders})
        replace_file(directory, POINTER, moved.model_dump_json(indent=1).encode())
    return folder.name


def prune(directory: Path, keep: int = 0) -> list[str]:
    """Delete every version but the current one and the newest `keep` others. Returns those deleted."""
    find_version(directory)
    with writing(directory):
        current = find_version(directory).name
        others = [name for name in list_versions(directory) if name != current]
        doomed = others[: max(0, len(others) - keep)]
        for name in doomed:  # renamed first, so that an interruption leaves no half version
            (directory / "versions" / name).rename(directory / f"{UNFINISHED}{name}")
        with suppress(DamagedModelError):  # What a damaged version needs cannot be told, so all stays.
            manifests = [read_manifest(directory / "versions" / name) for name in list_versions(directory)]
            delete_unused(directory, {checksum for each in manifests for checksum in each.shared.values()})
    return doomed


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return f"uid {os.getuid()}" if hasattr(os, "getuid") else "unknown"
