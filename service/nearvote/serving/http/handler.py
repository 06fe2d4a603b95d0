"""One HTTP request, from its headers to its last byte out."""

import asyncio
import time
from contextlib import suppress

import msgspec
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from nearvote.serving.core import Core
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.exchange import Failure
from nearvote.serving.http.browsers import BrowserGuard, UnsupportedBodyError, check_body_type
from nearvote.serving.http.exchange import HttpExchange
from nearvote.serving.http.route_types import Error, Get, Post, Route
from nearvote_client.errors import DeadlineExceededError, InvalidInputError, InvalidRowError, TooLargeError

_CODES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "FAILED_PRECONDITION": 409,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_WRITE_BYTES = 2**16
_BODY_SECONDS = 30
"""The longest silence within a request's body."""


class WrongMethodError(InvalidInputError):
    """The path exists, but not for this HTTP method."""


_FINER_CODES = {WrongMethodError: 405, TooLargeError: 413, UnsupportedBodyError: 415}


class Handler:
    """It belongs to the thread of the HTTP loop."""

    def __init__(self, core: Core) -> None:
        self._core, self._dispatcher, self._guard = core, Dispatcher(core), BrowserGuard(core.options)
        self._is_work_due = False
        self.open_calls = 0

    async def handle(self, route: Route, request: web.Request) -> web.StreamResponse:
        exchange = HttpExchange(request, route.name, isinstance(route, Get) and route.is_health, self._work)
        self.open_calls += 1
        try:
            try:
                await self._start(route, request, exchange)
            except Exception as error:
                self._core.call_log.failed(exchange, error)
            return await self._send(request, exchange, await exchange.outcome)
        finally:
            self.open_calls -= 1
            self._core.budget.release(exchange)

    async def _start(self, route: Route, request: web.Request, exchange: HttpExchange) -> None:
        self._guard.check(exchange)
        self._core.admit(exchange)
        allowed = ("POST",) if isinstance(route, Post) else ("GET", "HEAD")
        if route.paths and request.method not in allowed:
            exchange.response_headers["Allow"] = ", ".join(allowed)
            raise WrongMethodError(f"this path takes {allowed[0]}")
        if isinstance(route, Get):
            return self._core.call_log.succeeded(exchange, msgspec.json.encode(route.respond(exchange)))
        check_body_type(exchange, route.content_types)
        await self._read(request, exchange)
        self._dispatcher.submit(exchange, route.decode)
        self._work_soon()

    async def _read(self, request: web.Request, exchange: HttpExchange) -> None:
        self._core.check_size(request.content_length or 0)
        chunks = []
        try:
            while not request.content.at_eof():
                if not (chunk := request.content.read_nowait()):
                    exchange.waiting_since = exchange.waiting_since or time.monotonic()
                    async with asyncio.timeout(_BODY_SECONDS):
                        chunk = await request.content.readany()
                chunks.append(chunk)
                exchange.size += len(chunk)
                self._core.check_size(exchange.size)
                self._core.budget.reserve(exchange, exchange.size)
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            raise DeadlineExceededError("the request's body did not arrive whole") from None
        exchange.body, exchange.waiting_since = b"".join(chunks), None

    def _work_soon(self) -> None:
        """That is after the other requests which have arrived, so that all are answered by one search."""
        if self._dispatcher.has_work and not self._is_work_due:
            self._is_work_due = True
            asyncio.get_running_loop().call_soon(self._work)

    def _work(self) -> None:
        self._is_work_due = False
        self._dispatcher.work()
        self._work_soon()

    async def _send(self, request: web.Request, exchange: HttpExchange, outcome: bytes | Failure) -> web.StreamResponse:
        headers = {"Content-Type": "application/json", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
        if exchange.request_id:
            headers["X-Request-Id"] = exchange.request_id
        if isinstance(outcome, Failure):
            allow = exchange.response_headers.get("Allow")
            return _refusal(outcome, headers | {"Allow": allow} if allow else headers)
        headers |= exchange.response_headers
        if len(outcome) <= _WRITE_BYTES or request.method == "HEAD":
            return web.Response(body=outcome, headers=headers)
        # In pieces, so that what a slow reader has not taken stays in the budget and not in a socket's buffer.
        response = web.StreamResponse(headers=headers | {"Content-Length": str(len(outcome))})
        exchange.waiting_since = time.monotonic()
        with suppress(ConnectionError):
            await response.prepare(request)
            for start in range(0, len(outcome), _WRITE_BYTES):
                await response.write(outcome[start : start + _WRITE_BYTES])
        return response


def _refusal(failure: Failure, headers: dict[str, str]) -> web.Response:
    error, body = failure.error, Error(failure.message.encode(errors="replace").decode(), failure.status)
    if isinstance(error, InvalidRowError):
        body.row, body.feature = error.row, error.feature or None
    if failure.status == "UNAUTHENTICATED":
        headers["WWW-Authenticate"] = "Bearer"
    code = next((code for kind, code in _FINER_CODES.items() if isinstance(error, kind)), _CODES[failure.status])
    return web.Response(status=code, body=msgspec.json.encode(body), headers=headers)
