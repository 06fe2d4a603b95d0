"""One server process: its parts put together, its loop, and its graceful stop."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from nearvote.model.threads import cores
from nearvote.serving.access import Access
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.grpc.server import GrpcServer
from nearvote.serving.registry import Registry, open_version
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.call_log import CallLog
from nearvote.serving.telemetry.metrics import Report
from nearvote.serving.telemetry.monitor import Monitor
from nearvote.serving.telemetry.shadow import Shadow
from nearvote_client.errors import NearvoteError

_REPORT_SECONDS = 0.25
_IDLE_SECONDS = 0.1


class Worker:
    """Create it, `listen`, then `run`. Any thread or signal handler may call `stop`."""

    def __init__(self, directories: dict[str, Path], options: ServeOptions, *, fall_back: bool = False) -> None:
        self._options, access = options, Access(options)
        self.registry = registry = Registry(directories, options, fall_back=fall_back)
        self._shadow = None
        if options.shadow:
            name, _, version = options.shadow.rpartition("=")
            name = registry.get(name).name
            try:
                self._shadow = Shadow(open_version(name, directories[name], version, options), options.shadow_rate)
            except NearvoteError:
                if not fall_back:  # a replacement must start even if that version was pruned
                    raise
        self._monitor = Monitor(registry, options.metrics_port is not None, self._shadow)
        self._call_log = call_log = CallLog(options, self._monitor)
        self._dispatcher = Dispatcher(registry, options, max(1, cores() // options.workers), call_log, self._monitor)
        self._server = GrpcServer(options, access, registry, self._dispatcher, call_log)
        self._stop_asked = False

    def listen(self, port: int) -> int:
        """Returns the port, which is a free one if 0 was given."""
        return self._server.listen(port)

    def run(self, report: Callable[[Report], None] | None = None) -> None:
        """Serve until stopped. `report` is called from another thread with what was observed."""
        done, options = threading.Event(), self._options
        chores = [(options.reload_seconds, lambda: self.registry.refresh(self._monitor.reloaded))]
        if report:
            report(self._monitor.report())
            chores.append((_REPORT_SECONDS, lambda: report(self._monitor.report())))
        threads = [threading.Thread(target=_repeat, args=(*chore, done), daemon=True) for chore in chores]
        for thread in threads:
            thread.start()
        try:
            self._serve_while(lambda: not self._stop_asked)
            self._server.report_not_serving()
            self._serve_for(options.drain_seconds)
            self._server.refuse_new_calls()
            self._serve_for(options.grace_seconds, lambda: self._server.has_open_calls)
            self._serve_for(_IDLE_SECONDS)  # for the last replies to be read before the connections drop
        finally:
            done.set()
            self._server.close()
            for part in (self._dispatcher, self._call_log, self._shadow):
                if part:
                    part.close()
            for thread in threads:
                thread.join()

    def stop(self) -> None:
        self._stop_asked = True

    def _serve_while(self, condition: Callable[[], bool]) -> None:
        server, dispatcher = self._server, self._dispatcher
        while condition():
            server.turn(0 if dispatcher.has_work else _IDLE_SECONDS)
            if dispatcher.has_work:
                dispatcher.work()

    def _serve_for(self, seconds: float, condition: Callable[[], bool] = lambda: True) -> None:
        deadline = time.monotonic() + seconds
        self._serve_while(lambda: time.monotonic() < deadline and condition())


def _repeat(seconds: float, chore: Callable[[], None], done: threading.Event) -> None:
    while not done.wait(seconds):
        chore()
