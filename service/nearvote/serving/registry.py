"""The models being served. Each follows its directory's current version."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nearvote.serving.copies import forget
from nearvote.serving.loaded_version import LoadedVersion, load_version
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.logs import log
from nearvote.store.directory import Pointer, read_pointer
from nearvote.store.erasures import read_erasures
from nearvote_client.errors import NearvoteError, NotFoundError, quoted

_RETRY_SECONDS = 30


class Registry:
    """`get` is safe on any thread, while one other thread calls `refresh`."""

    def __init__(
        self,
        directories: dict[str, Path],
        options: ServeOptions,
        *,
        fall_back: bool = False,
        copies: Path | None = None,
    ) -> None:
        """With `fall_back`, as for a worker that replaces another, an unusable version gives way to the one before.

        `copies` is the folder in which the workers of one server share their copies of the versions.
        """
        self._directories, self._options, self._copies = directories, options, copies
        self._tried: dict[str, tuple[Pointer | None, float]] = {}
        self.loaded = {name: self._first_usable(name, fall_back) for name in directories}
        self.stale: set[str] = set()
        """The models whose current version could not be loaded."""
        self._default = next(iter(directories))

    def get(self, name: str) -> LoadedVersion:
        try:
            return self.loaded[name or self._default]
        except KeyError:
            raise NotFoundError(f"there is no model {quoted(name)}; this server has {', '.join(self.loaded)}") from None

    def open(self, name: str, version: str | None) -> LoadedVersion:
        return load_version(name, self._directories[name], version, self._options, self._copies)

    def refresh(self, on_reload: Callable[[str, str], None]) -> None:
        """Swap in newly promoted versions. `on_reload` hears each model's name and "ok" or "failed"."""
        for name, directory in self._directories.items():
            loaded, pointer = self.loaded[name], None
            tried, retry_at = self._tried.get(name, (None, 0.0))
            try:
                pointer = read_pointer(directory)
                if pointer.current == loaded.model.version:
                    positional = pointer.takes_positions(loaded.model.encoder.schema.names)
                    if positional != loaded.takes_positions:
                        self.loaded[name] = replace(loaded, takes_positions=positional)
                    self.stale.discard(name)
                elif pointer != tried or time.monotonic() >= retry_at:
                    self.loaded[name] = self.open(name, pointer.current)
                    forget(self._copies, loaded.model.version)
                    self.stale.discard(name)
                    log("reloaded", model=name, version=self.loaded[name].model.version)
                    on_reload(name, "ok")
            except Exception as error:  # whatever is wrong with the new version, the old one goes on serving
                if pointer != tried or time.monotonic() >= retry_at:
                    self._tried[name] = (pointer, time.monotonic() + _RETRY_SECONDS)
                    self.stale.add(name)
                    log("reload failed", logging.ERROR, model=name, serving=loaded.model.version, reason=str(error))
                    on_reload(name, "failed")

    def _first_usable(self, name: str, fall_back: bool) -> LoadedVersion:
        directory = self._directories[name]
        for promotion in reversed(read_pointer(directory).promotions if fall_back else []):
            with suppress(NearvoteError):
                loaded = self.open(name, promotion.version)
                if not read_erasures(directory).held_by(directory / "versions" / promotion.version, loaded.manifest):
                    return loaded
        return self.open(name, None)
