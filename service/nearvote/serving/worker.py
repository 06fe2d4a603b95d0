"""One server process: its transports, its loop, and its graceful stop."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from nearvote.serving.core import Core
from nearvote.serving.grpc.server import GrpcServer
from nearvote.serving.settings import Ports
from nearvote.serving.telemetry.metrics import Report

if TYPE_CHECKING:
    from nearvote.serving.http.server import HttpServer

_REPORT_SECONDS = 0.25
_IDLE_SECONDS = 0.1


class Worker:
    """Create it, `listen`, `run`, then `close`. Any thread or signal handler may call `stop` and `reload`."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self._grpc = GrpcServer(self.core)
        self._http: HttpServer | None = None
        if core.options.http_port is not None:
            from nearvote.serving.http import server  # aiohttp takes time and memory that gRPC alone does without

            self._http = server.HttpServer(self.core)
        self._stop_asked = False
        self._done = threading.Event()

    def listen(self, ports: Ports) -> Ports:
        """Returns the ports, which are free ones where 0 was given."""
        return Ports(self._grpc.listen(ports.grpc), self._http.listen(ports.http or 0) if self._http else None)

    def run(self, report: Callable[[Report], None] | None = None) -> None:
        """Serve until stopped and until open calls have ended. `report` hears from another thread what was observed."""
        core, options = self.core, self.core.options
        # Loading a large version must not hold up a token's revocation, so each chore has its own thread.
        chores = [
            (options.reload_seconds, core.access.refresh),
            (options.reload_seconds, lambda: core.registry.refresh(core.monitor.reloaded)),
        ]
        if report:
            report(core.monitor.report())
            chores.append((_REPORT_SECONDS, lambda: report(core.monitor.report())))
        for chore in chores:
            threading.Thread(target=self._repeat, args=chore, daemon=True).start()
        try:
            self._serve_while(lambda: not self._stop_asked)
            core.is_stopping = True
            self._serve_for(options.drain_seconds)
            core.is_refusing = True
            self._serve_for(options.grace_seconds, self._has_open_calls)
            self._serve_for(_IDLE_SECONDS)  # for the last replies to be read before the connections drop
        finally:
            self._done.set()

    def stop(self) -> None:
        self._stop_asked = True

    def reload(self) -> None:
        """Tokens, certificates and versions are followed anyway, so only the audit log needs to be told."""
        if self.core.audit:
            self.core.audit.reopen()

    def close(self) -> None:
        """For a worker inside a process that lives on. A process of its own just ends: see `supervisor.end_process`."""
        self._grpc.close()
        if self._http:
            self._http.close()
        self.core.close()

    def _has_open_calls(self) -> bool:
        return self._grpc.has_open_calls or bool(self._http and self._http.has_open_calls)

    def _serve_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            self._grpc.turn(_IDLE_SECONDS)

    def _serve_for(self, seconds: float, condition: Callable[[], bool] = lambda: True) -> None:
        deadline = time.monotonic() + seconds
        self._serve_while(lambda: time.monotonic() < deadline and condition())

    def _repeat(self, seconds: float, chore: Callable[[], None]) -> None:
        while not self._done.wait(seconds):
            chore()
