"""How every call ends: its status, its metrics and its log line."""

import logging
import re
import secrets
import time

from nearvote.serving.exchange import Call, Exchange, Failure
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.logs import log
from nearvote.serving.telemetry.monitor import Monitor
from nearvote_client.protocol import status_of

_REFUSALS_LOGGED_PER_SECOND = 20
_TRACEPARENT = re.compile("[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class CallLog:
    def __init__(self, options: ServeOptions, monitor: Monitor) -> None:
        self._monitor, self._log_calls = monitor, options.log_calls
        self._second, self._logged = 0, 0

    def succeeded(self, exchange: Exchange, response: bytes) -> None:
        call = exchange.call
        if self._log_calls and not call.is_health:
            seconds = round(time.perf_counter() - exchange.started, 6)
            log("call", logging.INFO, None, **describe(call), code="OK", seconds=seconds)
        exchange.reply(response)
        self._monitor.ended(call.method_name, "OK", time.perf_counter() - exchange.started)

    def failed(self, exchange: Exchange, error: Exception) -> None:
        exchange.fail(self.failure_of(exchange.call, error, time.perf_counter() - exchange.started))

    def failure_of(self, call: Call, error: Exception, seconds: float = 0.0) -> Failure:
        """The one place where errors become statuses. A refusal's text may quote a value, so it is not logged."""
        status = status_of(error)
        self._monitor.ended(call.method_name, status, seconds)
        if status == "INTERNAL":
            log("call", logging.ERROR, error, **describe(call), code=status)
            return Failure(status, f"internal error; the server's log has it under request id {call.request_id}")
        if self._may_log():
            log("call", logging.WARNING, None, **describe(call), code=status)
        return Failure(status, str(error), error)

    def _may_log(self) -> bool:
        """Under overload, a line for every refusal would itself be most of the load."""
        second = int(time.monotonic())
        self._logged, self._second = self._logged + 1 if second == self._second else 1, second
        return self._log_calls or self._logged <= _REFUSALS_LOGGED_PER_SECOND


def describe(call: Call) -> dict[str, str]:
    """Gives the call its request id, the caller's own if it sent a plain one."""
    if not call.request_id:
        given = call.header("x-request-id")
        call.request_id = given if re.fullmatch(r"[\w.:-]{1,128}", given, re.ASCII) else secrets.token_hex(8)
    fields = {"request_id": call.request_id, "method": call.method_name, "caller": call.identity, "peer": call.peer}
    trace = _TRACEPARENT.match(call.header("traceparent"))
    return fields | {"traceparent": trace[0]} if trace else fields
