"""Logs as one JSON object per line, which keeps a caller's text from posing as another line or field.

A thread of its own writes them. If nobody reads standard error, lines are dropped and counted, and nothing waits.
"""

import json
import logging
import os
import queue
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

_MOST_WAITING_LINES = 2048

_logger = logging.getLogger("nearvote")
_lines: queue.Queue[str] = queue.Queue(_MOST_WAITING_LINES)


class _Dropped:
    """Counts the lines that found no room."""

    def __init__(self) -> None:
        self.total = self._reported = 0

    def since_last_time(self) -> int:
        count, self._reported = self.total - self._reported, self.total
        return count


dropped = _Dropped()


class _JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = {"level": record.levelname.lower(), "pid": record.process, **getattr(record, "fields", {})}
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        try:
            _lines.put_nowait(json_line(record.getMessage(), **fields))
        except queue.Full:
            dropped.total += 1


def json_line(event: str, **fields: Any) -> str:
    return json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "event": event, **fields})


def log_to_stderr() -> None:
    """Call it once in a process. Other libraries' warnings go the same way, since they too could block."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's C code writes to standard error directly.
    logging.basicConfig(handlers=[_JsonLines()], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)
    threading.Thread(target=_write_lines, name="nearvote-log", daemon=True).start()


def flush(seconds: float = 1.0) -> None:
    """Wait that long at most for the lines so far to be written."""
    deadline = time.monotonic() + seconds
    while _lines.unfinished_tasks and time.monotonic() < deadline:
        time.sleep(0.005)


def _write_lines() -> None:
    told = 0
    while True:
        line = _lines.get()
        if (total := dropped.total) > told:
            line += "\n" + json_line("log lines dropped", level="warning", pid=os.getpid(), count=total - told)
            told = total
        data = f"{line}\n".encode()
        with suppress(OSError):  # Not through sys.stderr, whose lock a blocked write would hold at exit.
            while data:
                data = data[os.write(2, data) :]
        _lines.task_done()


def log(event: str, level: int = logging.INFO, error: BaseException | None = None, **fields: Any) -> None:
    _logger.log(level, event, exc_info=error, extra={"fields": fields})
