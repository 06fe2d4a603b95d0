"""Writing to a model directory: one writer at a time, and each file whole or not at all."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

UNFINISHED = ".nearvote-unfinished-"


def create(directory: Path, table: Path | None) -> None:
    """A model is its training data, so a new directory lets in nobody who could not read the table."""
    mode = 0o777
    if table is not None and table.exists():
        allowed = table.stat().st_mode
        mode &= ~((0 if allowed & stat.S_IRGRP else stat.S_IRWXG) | (0 if allowed & stat.S_IROTH else stat.S_IRWXO))
    directory.mkdir(mode, parents=True, exist_ok=True)


@contextmanager
def writing(directory: Path) -> Iterator[None]:
    """Be the only writer, and afterwards remove what this one or a killed one left unfinished. It may be nested."""
    from filelock import FileLock

    with FileLock(directory.resolve() / ".nearvote.lock", is_singleton=True) as lock:
        try:
            yield
        finally:
            for path in directory.glob(f"{UNFINISHED}*") if lock.lock_counter == 1 else ():
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def replace_file(directory: Path, name: str, content: bytes) -> None:
    """`name` may lead into a folder. The draft lies in the directory itself, where `writing` clears it."""
    path = directory / name
    draft = directory / f"{UNFINISHED}{path.name}"
    draft.write_bytes(content)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Windows flushes only a file that is open for writing, and cannot open a folder at all."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
