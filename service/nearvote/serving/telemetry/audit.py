"""The audit log. No answer leaves without a whole record, and a slow or full disk never holds up a loop."""

import logging
import os
import queue
import stat
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nearvote.model.features.cells import spell_number
from nearvote.serving.exchange import Call, Query
from nearvote.serving.telemetry.call_log import describe
from nearvote.serving.telemetry.logs import json_line, log
from nearvote_client.errors import UnavailableError
from nearvote_client.names import Names
from nearvote_client.results import Prediction

_STALLED_SECONDS = 2.0
_RETRY_SECONDS = 0.5

Then = Callable[[Exception | None], None]


def record_of(call: Call, query: Query, prediction: Prediction) -> bytes:
    fields = {"model": query.loaded.name, "version": prediction.version, **_ids(query)}
    answers = prediction.labels or prediction.values.tolist()
    return json_line("answer", **describe(call), **fields, answers=answers).encode() + b"\n"


def _ids(query: Query) -> dict[str, list[str | None]]:
    """The caller's cells of the model's id column, if it sent that."""
    rows, id_column = query.rows, query.loaded.manifest.provenance.id_column
    if not id_column or (name := Names(rows.names).find(id_column)) is None:
        return {}
    place = rows.names.index(name)
    are_texts = [False] * len(rows.values) if rows.is_text is None else rows.is_text[:, place].tolist()
    cells = zip(rows.values[:, place].tolist(), are_texts, strict=True)
    return {
        "ids": [
            rows.texts[int(cell)] if is_text else None if cell != cell else spell_number(cell)
            for cell, is_text in cells
        ]
    }


class AuditLog:
    """Safe on any thread. Several workers may share the file."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, _opened(path)
        self._waiting: queue.SimpleQueue[tuple[bytes, Then] | None] = queue.SimpleQueue()
        self._writing_since: float | None = None
        self._has_failed = self._must_reopen = False
        self._thread = threading.Thread(target=self._run, name="nearvote-audit", daemon=True)
        self._thread.start()

    @property
    def is_writable(self) -> bool:
        return not (self._has_failed or self._is_stalled)

    @property
    def _is_stalled(self) -> bool:
        since = self._writing_since
        return since is not None and time.monotonic() - since > _STALLED_SECONDS

    def write(self, record: bytes, then: Then) -> None:
        """`then` hears from another thread of the error, or None once the record is written."""
        if self._is_stalled:
            raise _unwritable()
        self._waiting.put((record, then))

    def reopen(self) -> None:
        """For a file that was moved away to be rotated."""
        self._must_reopen = True

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(_STALLED_SECONDS)

    def _run(self) -> None:
        while True:
            try:
                entries = [self._waiting.get(timeout=_RETRY_SECONDS)]
            except queue.Empty:
                if self._has_failed:  # No calls come while health says no, so something else must find out.
                    self._append(json_line("audit log resumed").encode() + b"\n")
                continue
            entries += [self._waiting.get() for _ in range(self._waiting.qsize())]
            records = [entry for entry in entries if entry]
            is_written = self._append(b"".join(record for record, _ in records))
            for _, then in records:
                then(None if is_written else _unwritable())
            if len(records) < len(entries):
                return os.close(self._file)

    def _append(self, data: bytes) -> bool:
        self._writing_since = time.monotonic()
        try:
            if self._must_reopen:
                self._must_reopen, self._file, old = False, _opened(self._path), self._file
                os.close(old)
            _append_whole(self._file, data)
        except OSError as error:
            if not self._has_failed:
                log("audit log failed", logging.ERROR, reason=error.strerror)
            self._has_failed = True
        else:
            self._has_failed = False
        self._writing_since = None
        return not self._has_failed


def _opened(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def _append_whole(file: int, data: bytes) -> None:
    """If the disk takes only a part, that part is cut off again, or it would swallow the next record."""
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX)
    written = 0
    try:
        while written < len(data):
            written += os.write(file, memoryview(data)[written:])
    except OSError:
        if written and stat.S_ISREG((status := os.fstat(file)).st_mode):
            with suppress(OSError):
                os.ftruncate(file, status.st_size - written)
        raise
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)


def _unwritable() -> UnavailableError:
    return UnavailableError("the audit log cannot be written, so no answer may leave")
