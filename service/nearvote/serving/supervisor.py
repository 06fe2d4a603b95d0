"""`serve`: one worker in this process, or several processes under a supervisor."""

import gc
import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from bisect import insort
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from nearvote.serving.settings import Ports, ServeOptions, address_of
from nearvote.serving.telemetry.logs import flush, log, log_to_stderr
from nearvote.serving.telemetry.metrics import Metrics, Report
from nearvote_client.errors import InvalidInputError, NearvoteError

if TYPE_CHECKING:
    from nearvote.serving.worker import Worker

_LOADED, _LISTENING = "loaded", "listening"
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
"""Before a worker is replaced. The pause doubles for as long as workers die within the longest one."""


def serve(directories: dict[str, Path], options: ServeOptions) -> NoReturn:
    """Ends the process after SIGTERM or SIGINT, once open calls have finished. Call it on the main thread."""
    log_to_stderr()
    _on_stop_signal(lambda: sys.exit(0))  # while loading, there is nothing to finish
    _on_hangup(lambda: None)
    _free_ports(options)
    metrics = None if options.metrics_port is None else Metrics(options)

    def announce(ports: Ports) -> None:
        log(
            "serving",
            address=address_of(options.host, ports.grpc),
            http_address=ports.http and address_of(options.host, ports.http),
            models=list(directories),
            workers=options.workers,
            metrics_port=metrics and metrics.port,
        )

    if options.workers > 1:
        with ExitStack() as stack:
            copies = None
            with suppress(OSError):  # With nowhere to write, each worker reads the models into its own memory.
                copies = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nearvote-")))
            _Supervisor(directories, options, metrics, copies).run(announce)
    else:
        worker = _load_worker(directories, options, fall_back=False, copies=None)
        announce(worker.listen(Ports(options.port, options.http_port)))
        worker.run(partial(metrics.add, 0) if metrics else None)
    log("stopped")
    end_process()


def end_process() -> NoReturn:
    """Ends without shutting gRPC down.

    gRPC's own shutdown answers a call that arrives at that moment with CANCELLED, which no client retries. If the
    connection simply closes, that call gets UNAVAILABLE, and goes to another replica.
    """
    flush()
    os._exit(0)


def _on_stop_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())


def _on_hangup(action: Callable[[], None]) -> None:
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: action())


def _free_ports(options: ServeOptions) -> Ports:
    with ExitStack() as probes:
        numbers = [
            port if port is None else _probe(options, port, probes) for port in (options.port, options.http_port)
        ]
    return Ports(numbers[0] or 0, numbers[1])


def _probe(options: ServeOptions, port: int, probes: ExitStack) -> int:
    """Bind without sharing, which fails if any server is there, even one whose workers share the port."""
    host = options.host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return probes.enter_context(socket.create_server((host, port), family=family)).getsockname()[1]
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InvalidInputError(f"cannot listen on {address_of(host, port)}: {reason}") from None


def _load_worker(directories: dict[str, Path], options: ServeOptions, fall_back: bool, copies: Path | None) -> "Worker":
    """Also sets up the process, which the worker has to itself."""
    from nearvote.serving.core import Core  # a supervisor does without Faiss and numba
    from nearvote.serving.worker import Worker

    worker = Worker(Core(directories, options, fall_back=fall_back, copies=copies))
    _on_stop_signal(worker.stop)
    _on_hangup(worker.reload)
    with suppress(ImportError, ValueError, OSError):  # The usual 1,024 files are fewer than the calls that may be open.
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gc.collect()
    gc.freeze()  # a full collection would otherwise walk every imported module in the middle of a call
    sys.setswitchinterval(0.0005)  # how long a heavy request's Python code can keep the loop waiting
    return worker


def _work(
    directories: dict[str, Path], options: ServeOptions, fall_back: bool, copies: Path | None, supervisor: Connection
) -> None:
    """The life of a worker process. It is told its ports only once loaded, so that no call waits on it."""
    log_to_stderr()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _on_hangup(lambda: None)
    try:
        worker = _load_worker(directories, options, fall_back, copies)
        supervisor.send(_LOADED)
        worker.listen(supervisor.recv())
    except (NearvoteError, OSError) as error:
        supervisor.send(error)
        return
    supervisor.send(_LISTENING)

    def stop_if_orphaned() -> None:
        supervisor.poll(None)  # nothing more is sent, so this returns when the other end closes
        worker.stop()

    def report(observed: Report) -> None:
        with suppress(OSError):
            supervisor.send(observed)

    threading.Thread(target=stop_if_orphaned, daemon=True).start()
    worker.run(None if options.metrics_port is None else report)
    if copies and supervisor.poll():  # It is stopping, or was killed and so cannot delete the copied training rows.
        shutil.rmtree(copies, ignore_errors=True)
    end_process()


class _Supervisor:
    def __init__(
        self, directories: dict[str, Path], options: ServeOptions, metrics: Metrics | None, copies: Path | None
    ) -> None:
        self._directories, self._options, self._metrics, self._copies = directories, options, metrics, copies
        self._pause, self._last_start = _FIRST_PAUSE, 0.0
        self._listening: set[Any] = set()
        self._workers: dict[Any, Any] = {}
        """Each process, by the pipe to it."""
        self._restarts: list[float] = []
        self._stopping = False

    def run(self, announce: Callable[[Ports], None]) -> None:
        try:
            for _ in range(self._options.workers):
                self._spawn(fall_back=False)
            self._expect(_LOADED)
            ports = _free_ports(self._options)  # again, since loading took a while
            for pipe in self._workers:
                pipe.send(ports)
            self._expect(_LISTENING)
            _on_stop_signal(lambda: setattr(self, "_stopping", True))
            self._listening = set(self._workers)
            _on_hangup(self._pass_on_hangup)
            announce(ports)
            while not self._stopping:
                self._attend(ports)
        finally:
            self._stop_all()

    def _spawn(self, fall_back: bool) -> None:
        context = multiprocessing.get_context("spawn")  # neither gRPC nor OpenMP survives a fork
        ours, theirs = context.Pipe()
        process = context.Process(
            target=_work, args=(self._directories, self._options, fall_back, self._copies, theirs)
        )
        process.start()
        theirs.close()
        self._workers[ours] = process

    def _expect(self, word: str) -> None:
        for pipe in self._workers:
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                raise NearvoteError("a worker died while starting") from None
            if message != word:
                raise message

    def _attend(self, ports: Ports) -> None:
        while self._restarts and self._restarts[0] <= time.monotonic():
            self._restarts.pop(0)
            self._spawn(fall_back=True)
            self._last_start = time.monotonic()
        ready: list[Any] = wait(list(self._workers), timeout=0.1)
        for pipe in ready:
            pid = self._workers[pipe].pid
            try:
                message = pipe.recv()
                if message == _LOADED:
                    pipe.send(ports)
            except (EOFError, OSError):
                self._replace(pipe)
                continue
            if isinstance(message, Report) and self._metrics:
                self._metrics.add(pid, message)
            elif isinstance(message, Exception):
                log("worker cannot start", logging.ERROR, worker=pid, reason=str(message))
            elif message == _LISTENING:
                self._listening.add(pipe)
                log("worker replaced", worker=pid)

    def _replace(self, pipe: Any) -> None:
        self._listening.discard(pipe)
        process = self._workers.pop(pipe)
        pipe.close()
        process.join()
        if not self._stopping:
            died_young = self._last_start and time.monotonic() - self._last_start < _LONGEST_PAUSE
            self._pause = min(2 * self._pause, _LONGEST_PAUSE) if died_young else _FIRST_PAUSE
            log(
                "worker died",
                logging.ERROR,
                worker=process.pid,
                exit_code=process.exitcode,
                restart_seconds=self._pause,
            )
            insort(self._restarts, time.monotonic() + self._pause)
            if self._metrics:
                self._metrics.replace_worker(process.pid)

    def _pass_on_hangup(self) -> None:
        """A worker that is still starting would die of the signal, and opens its files anew anyway."""
        for pipe in list(self._listening):
            with suppress(ProcessLookupError):
                os.kill(self._workers[pipe].pid, signal.SIGHUP)

    def _stop_all(self) -> None:
        deadline = time.monotonic() + self._options.drain_seconds + self._options.grace_seconds + 5
        for pipe, process in self._workers.items():
            process.terminate()
            pipe.close()
        for process in self._workers.values():
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
