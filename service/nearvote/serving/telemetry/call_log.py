"""How every call ends: its status, its metrics, its log line and its audit record."""

import logging
import os
import re
import secrets
import time
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from nearvote.serving.grpc.transport import Call, Exchange
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.logs import json_line, log
from nearvote.serving.telemetry.monitor import Monitor
from nearvote_client.results import Prediction
from nearvote_client.wire import STATUSES

_REFUSALS_LOGGED_PER_SECOND = 20


class CallLog:
    def __init__(self, options: ServeOptions, monitor: Monitor) -> None:
        self._monitor, self._log_calls = monitor, options.log_calls
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        self._audit = os.open(options.audit_log, flags, 0o600) if options.audit_log else None
        self._second, self._logged = 0, 0

    def succeeded(self, exchange: Exchange, response: bytes) -> None:
        call = exchange.call
        if self._log_calls and not call.method.is_health:
            log("call", **_describe(call), code="OK", seconds=round(time.perf_counter() - exchange.started, 6))
        exchange.reply(response)
        self._monitor.ended(call.method.name, "OK", time.perf_counter() - exchange.started)

    def failed(self, exchange: Exchange, error: Exception) -> None:
        exchange.fail(*self.status_of(exchange.call, error, time.perf_counter() - exchange.started))

    def status_of(self, call: Call, error: Exception, seconds: float = 0.0) -> tuple[grpc.StatusCode, str]:
        """The one place where errors become statuses. A refusal's text may quote a value, so it is not logged."""
        if isinstance(error, DecodeError):
            code, detail = grpc.StatusCode.INVALID_ARGUMENT, "the request is not a valid message"
        else:
            code, detail = STATUSES.get(type(error), grpc.StatusCode.INTERNAL), str(error)  # type: ignore[arg-type]
        if code == grpc.StatusCode.INTERNAL:
            log("call", logging.ERROR, error, **_describe(call), code=code.name)
            detail = f"internal error; the server's log has it under request id {call.request_id}"
        elif self._may_log():
            log("call", logging.WARNING, **_describe(call), code=code.name)
        self._monitor.ended(call.method.name, code.name, seconds)
        return code, detail

    def audit(self, exchange: Exchange, model: str, prediction: Prediction) -> None:
        """Called before the reply, so no answer leaves unrecorded. One append each, so workers can share the file."""
        if self._audit is not None:
            answers = prediction.labels or prediction.values.tolist()
            record = json_line(
                "answer", **_describe(exchange.call), model=model, version=prediction.version, answers=answers
            )
            if os.write(self._audit, line := f"{record}\n".encode()) < len(line):
                raise OSError("the audit log took only part of a record")

    def close(self) -> None:
        if self._audit is not None:
            os.close(self._audit)

    def _may_log(self) -> bool:
        """Under overload, a line for every refusal would itself be most of the load."""
        second = int(time.monotonic())
        self._logged, self._second = self._logged + 1 if second == self._second else 1, second
        return self._log_calls or self._logged <= _REFUSALS_LOGGED_PER_SECOND


def _describe(call: Call) -> dict[str, Any]:
    """Gives the call its request id, the caller's own if it sent a plain one, and returns that in a trailer."""
    if not call.request_id:
        given = call.header("x-request-id")
        call.request_id = given if re.fullmatch(r"[\w.:-]{1,128}", given, re.ASCII) else secrets.token_hex(8)
        call.trailers = (("x-request-id", call.request_id),)
    return {"request_id": call.request_id, "method": call.method.name, "caller": call.identity, "peer": call.peer}
