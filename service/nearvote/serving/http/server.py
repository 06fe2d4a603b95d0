"""The HTTP side of a worker: its thread, its port, and its connections."""

import asyncio
import logging
import ssl
import threading
import time
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

from aiohttp import web

from nearvote.serving.access import Access
from nearvote.serving.core import Core
from nearvote.serving.http.exchange import HttpExchange
from nearvote.serving.http.handler import Handler
from nearvote.serving.http.route_types import Get, Route
from nearvote.serving.http.routes import routes_of
from nearvote.serving.settings import address_of
from nearvote_client.errors import InvalidInputError, NotFoundError

T = TypeVar("T")

_HANDSHAKE_SECONDS = 10
_KEEPALIVE_SECONDS = 620
"""Longer than the idle time of common load balancers, which would otherwise send on a closed connection."""

# aiohttp logs a malformed request with its text, which may hold a token or a feature's value.
_UNLOGGED = logging.getLogger("nearvote.malformed")
_UNLOGGED.disabled = True


class HttpServer:
    def __init__(self, core: Core) -> None:
        self._core, self._handler = core, Handler(core)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="nearvote-http", daemon=True)
        self._last_heard: dict[web.RequestHandler, float] = {}

    @property
    def has_open_calls(self) -> bool:
        return self._handler.open_calls > 0

    def listen(self, port: int) -> int:
        """Returns the port, which is a free one if 0 was given."""
        self._thread.start()
        try:
            return self._run(self._listen(port))
        except OSError as error:
            raise InvalidInputError(
                f"cannot listen on {address_of(self._core.options.host, port)}: {error.strerror}"
            ) from None

    def close(self) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self, port: int) -> int:
        application, options = web.Application(), self._core.options
        # The router tries patterns in the order given, and the routes that predict are the busy ones.
        for route in sorted(routes_of(self._core), key=lambda route: isinstance(route, Get)):
            for path in route.paths:
                application.router.add_route("*", path, partial(self._handle, route))
        application.router.add_route("*", "/{rest:.*}", partial(self._handle, Get((), "unknown", "", _no_such_path)))
        self._runner = web.AppRunner(
            application,
            access_log=None,
            logger=_UNLOGGED,
            auto_decompress=False,
            keepalive_timeout=_KEEPALIVE_SECONDS,
            shutdown_timeout=0.1,
        )
        await self._runner.setup()
        context = _rotating_context(self._core.access)
        self._listener = await self._loop.create_server(
            self._new_connection,
            options.host.strip("[]"),
            port,
            backlog=1024,
            reuse_port=options.workers > 1,
            ssl=context,
            ssl_handshake_timeout=_HANDSHAKE_SECONDS if context else None,
        )
        return self._listener.sockets[0].getsockname()[1]

    async def _close(self) -> None:
        self._listener.close()
        await self._runner.cleanup()

    async def _handle(self, route: Route, request: web.Request) -> web.StreamResponse:
        self._last_heard[request.protocol] = time.monotonic()
        return await self._handler.handle(route, request)

    def _new_connection(self) -> web.RequestHandler:
        """A connection has one call at a time. Past the limit on those, the longest silent one makes room."""
        server, most, now = self._runner.server, self._core.options.max_calls, time.monotonic()
        assert server is not None
        if len(server.connections) >= most or len(self._last_heard) >= 2 * most:
            self._last_heard = {each: self._last_heard.get(each, now) for each in server.connections if each.transport}
            for silent in sorted(self._last_heard, key=self._last_heard.__getitem__, reverse=True)[most - 1 :]:
                if silent.transport:
                    silent.transport.abort()
        self._last_heard[connection := server()] = now
        return connection


def _no_such_path(_: HttpExchange) -> None:
    raise NotFoundError("there is no such path; /openapi.json lists them")


def _rotating_context(access: Access) -> ssl.SSLContext | None:
    def use_latest(connection: Any, *_: object) -> None:
        if access.tls:
            connection.context = access.tls.context

    if access.tls is None:
        return None
    access.tls.context.sni_callback = use_latest  # It is called for every handshake, with or without a name.
    return access.tls.context
