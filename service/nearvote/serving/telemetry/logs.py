"""Logs as one JSON object per line, which keeps a caller's text from posing as another line or field."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

_logger = logging.getLogger("nearvote")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"level": record.levelname.lower(), "pid": record.process, **getattr(record, "fields", {})}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json_line(record.getMessage(), **fields)


def json_line(event: str, **fields: Any) -> str:
    return json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "event": event, **fields})


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    _logger.handlers, _logger.propagate = [handler], False
    _logger.setLevel(logging.INFO)


def log(event: str, level: int = logging.INFO, error: BaseException | None = None, **fields: Any) -> None:
    _logger.log(level, event, exc_info=error, extra={"fields": fields})
