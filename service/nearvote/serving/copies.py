"""A server maps a private copy of each version, since a mapped file that someone overwrites would kill it."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from nearvote.model.search import SearchMode
from nearvote.store.files import UNFINISHED, writing
from nearvote.store.manifest import MANIFEST, MANIFEST_CHECKSUM, DamagedModelError, read_manifest
from nearvote.store.version import Version, open_folder


def open_privately(folder: Path, search: SearchMode, shared: Path | None) -> Version:
    """The workers of one server map one copy, in the folder `shared`. Where no copy can be made, the files are read."""
    manifest, directory = read_manifest(folder), folder.parents[1]
    with suppress(OSError, DamagedModelError):  # Damage is found again below, and named in the user's own folder.
        if shared is None:
            with tempfile.TemporaryDirectory(prefix="nearvote-") as own:  # A mapped file outlives its name.
                return open_folder(_copied(folder, list(manifest.files), Path(own)), directory, search)
        with writing(shared):
            try:
                return open_folder(_copied(folder, list(manifest.files), shared), directory, search)
            except DamagedModelError:
                forget(shared, folder.name)
                raise
    return open_folder(folder, directory, search, mapped=False)


def forget(shared: Path | None, version: str) -> None:
    """A version that is no longer served may hold erased rows, so its copy must not stay."""
    if shared is not None:
        with suppress(OSError), writing(shared):
            shutil.rmtree(shared / version)


def _copied(folder: Path, names: list[str], parent: Path) -> Path:
    copy = parent / folder.name
    if not copy.exists():
        draft = Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=parent))
        for name in (*names, MANIFEST, MANIFEST_CHECKSUM):
            shutil.copyfile(folder / name, draft / name)
        draft.rename(copy)
    return copy
