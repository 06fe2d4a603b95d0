"""Large files that versions have in common, such as an embedder. Each is kept once, under its own checksum."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

from nearvote.store.files import replace_file
from nearvote.store.manifest import DamagedModelError, sha256_of

SHARED = "shared"


def write_shared(directory: Path, files: Mapping[str, bytes]) -> dict[str, str]:
    """Returns each file's checksum. The caller holds the directory's lock."""
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    for name, checksum in checksums.items():
        path = directory / SHARED / checksum
        if not (path.is_file() and sha256_of(path) == checksum):
            path.parent.mkdir(exist_ok=True)
            replace_file(directory, f"{SHARED}/{checksum}", files[name])
    return checksums


def read_shared(directory: Path, checksums: Mapping[str, str]) -> dict[str, bytes]:
    files = {}
    for name, checksum in checksums.items():
        path = directory / SHARED / checksum
        if not path.is_file():
            raise DamagedModelError(f"{path}, which is the model's {name}, is missing")
        files[name] = path.read_bytes()
        if hashlib.sha256(files[name]).hexdigest() != checksum:
            raise DamagedModelError(f"{path}, which is the model's {name}, is damaged: its checksum is not its name")
    return files


def delete_unused(directory: Path, used: Collection[str]) -> None:
    for path in directory.glob(f"{SHARED}/{'[0-9a-f]' * 64}"):
        if path.name not in used:
            path.unlink()
