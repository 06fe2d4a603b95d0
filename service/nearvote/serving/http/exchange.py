"""An HTTP request as the server's core sees it."""

import asyncio
import time
from collections.abc import Callable, Mapping

from aiohttp import web

from nearvote.serving.exchange import Failure


class HttpExchange:
    """Both an `Exchange` and its `Call`, since an HTTP call has one request."""

    identity = ""
    request_id = ""

    def __init__(self, request: web.Request, method_name: str, is_health: bool, work: Callable[[], None]) -> None:
        """`work` is to be run on the loop when another thread has finished something."""
        self._request, self._transport, self._work = request, request.transport, work
        self._loop = asyncio.get_running_loop()
        self.call, self.method_name, self.is_health = self, method_name, is_health
        address = request.get_extra_info("peername") or ("", 0)
        self.peer = f"{address[0]}:{address[1]}"
        self.body, self.size, self.reserved, self.started = b"", 0, 0, time.perf_counter()
        self.waiting_since: float | None = None
        self.outcome: asyncio.Future[bytes | Failure] = self._loop.create_future()
        self.response_headers: dict[str, str] = {}

    @property
    def path_parts(self) -> Mapping[str, str]:
        return self._request.match_info

    @property
    def certificate_name(self) -> str | None:
        certificate = self._request.get_extra_info("peercert") or {}
        names = [value for part in certificate.get("subject", ()) for key, value in part if key == "commonName"]
        return next(iter(names or [value for _, value in certificate.get("subjectAltName", ())]), "")

    @property
    def is_wanted(self) -> bool:
        return self._transport is not None and not self._transport.is_closing()

    def header(self, name: str) -> str:
        return self._request.headers.get(name, "")

    def hold(self) -> None:
        """aiohttp takes up a connection's next request only after this one anyway."""

    def release(self) -> None:
        """See `hold`."""

    def wake(self) -> None:
        self._from_any_thread(self._work)

    def abort(self) -> None:
        if self._transport:
            self._from_any_thread(self._transport.abort)

    def reply(self, response: bytes) -> None:
        self._settle(response)

    def fail(self, failure: Failure) -> None:
        self._settle(failure)

    def _settle(self, outcome: bytes | Failure) -> None:
        self.body = b""
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    def _from_any_thread(self, action: Callable[[], None]) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(action)
