"""One server process: its parts put together, its loop, and its graceful stop."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

import grpc

from nearvote.model.threads import cores
from nearvote.serving.access import Access
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.grpc.open_inference import inference_methods
from nearvote.serving.grpc.prediction_service import prediction_methods
from nearvote.serving.grpc.standard import Health, reflection_methods
from nearvote.serving.grpc.transport import Call, Transport
from nearvote.serving.registry import Registry, open_version
from nearvote.serving.settings import ServeOptions, address_of
from nearvote.serving.telemetry.call_log import CallLog
from nearvote.serving.telemetry.metrics import Report
from nearvote.serving.telemetry.monitor import Monitor
from nearvote.serving.telemetry.shadow import Shadow
from nearvote_client.errors import InvalidInputError, NearvoteError, ResourceExhaustedError, UnavailableError
from nearvote_client.wire import MAX_RESPONSE_BYTES

_REPORT_SECONDS = 0.25
_IDLE_SECONDS = 0.1
_MOST_HEALTH_CALLS = 4096


class Worker:
    """Create it, `listen`, then `run`. Any thread or signal handler may call `stop`."""

    def __init__(self, directories: dict[str, Path], options: ServeOptions, *, fall_back: bool = False) -> None:
        self._options, self._access = options, Access(options)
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
        self._health = Health(call_log)
        self._stop_asked = self._refusing = False
        methods = {
            **prediction_methods(registry, self._dispatcher, call_log, options),
            **inference_methods(registry, self._dispatcher, call_log, lambda: self._health.serving),
            **self._health.methods(),
            **reflection_methods(call_log),
        }
        channel_options = [
            ("grpc.max_receive_message_length", options.max_request_bytes),
            ("grpc.max_send_message_length", MAX_RESPONSE_BYTES),
            # By default gRPC would share the port with any other server, and so mix two models' answers.
            ("grpc.so_reuseport", int(options.workers > 1)),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.min_ping_interval_without_data_ms", 100),
            ("grpc.enable_channelz", 0),
        ]
        self._transport = Transport(methods, self._admit, channel_options)

    def listen(self, port: int) -> int:
        """Returns the port, which is a free one if 0 was given."""
        bound = self._bind(port, self._access.credentials)
        if self._options.health_port:
            self._bind(self._options.health_port, None)
        self._transport.start()
        return bound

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
            self._health.stop(self._transport.health_calls)
            self._serve_for(options.drain_seconds)
            self._refusing = True
            self._serve_for(options.grace_seconds, lambda: bool(self._transport.calls))
            self._serve_for(_IDLE_SECONDS)  # for the last replies to be read before the connections drop
        finally:
            done.set()
            self._transport.close()
            for part in (self._dispatcher, self._call_log, self._shadow):
                if part:
                    part.close()
            for thread in threads:
                thread.join()

    def stop(self) -> None:
        self._stop_asked = True

    def _bind(self, port: int, credentials: grpc.ServerCredentials | None) -> int:
        address = address_of(self._options.host, port)
        if not (bound := self._transport.bind(address, credentials)):
            raise InvalidInputError(f"cannot listen on {address}; is another server there?")
        return bound

    def _serve_while(self, condition: Callable[[], bool]) -> None:
        turn, waiting, flush = self._transport.turn, self._dispatcher.waiting, self._dispatcher.flush
        while condition():
            turn(0 if waiting else _IDLE_SECONDS)
            if waiting:
                flush()

    def _serve_for(self, seconds: float, condition: Callable[[], bool] = lambda: True) -> None:
        deadline = time.monotonic() + seconds
        self._serve_while(lambda: time.monotonic() < deadline and condition())

    def _admit(self, call: Call) -> bool:
        try:
            is_health = call.method.is_health
            if not is_health:
                call.identity = self._access.identify(call)
                if self._refusing:
                    raise UnavailableError("the server is shutting down")
            if len(self._transport.open_like(call)) >= (_MOST_HEALTH_CALLS if is_health else self._options.max_calls):
                raise ResourceExhaustedError("the server is overloaded with open calls; try again later")
        except NearvoteError as error:
            call.finish(*self._call_log.status_of(call, error))
            return False
        return True


def _repeat(seconds: float, chore: Callable[[], None], done: threading.Event) -> None:
    while not done.wait(seconds):
        chore()
