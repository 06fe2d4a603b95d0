"""`serve`: one worker in this process, or several processes under a supervisor."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearvote.serving.settings import ServeOptions, address_of
from nearvote.serving.telemetry.logs import log, log_to_stderr
from nearvote.serving.telemetry.metrics import Metrics, Report
from nearvote_client.errors import InvalidInputError, NearvoteError

if TYPE_CHECKING:
    from nearvote.serving.worker import Worker

_LOADED, _LISTENING = "loaded", "listening"
_RESTART_PAUSE = 1.0


def serve(directories: dict[str, Path], options: ServeOptions) -> None:
    """Returns after SIGTERM or SIGINT, once open calls have finished. Call it on the main thread."""
    log_to_stderr()
    _on_stop_signal(lambda: sys.exit(0))  # while loading, there is nothing to finish
    _free_port(options)
    metrics = None if options.metrics_port is None else Metrics(options)

    def announce(port: int) -> None:
        address, metrics_port = address_of(options.host, port), metrics and metrics.port
        log("serving", address=address, models=list(directories), workers=options.workers, metrics_port=metrics_port)

    if options.workers > 1:
        _Supervisor(directories, options, metrics).run(announce)
    else:
        worker = _load_worker(directories, options, fall_back=False)
        announce(worker.listen(options.port))
        worker.run(partial(metrics.add, 0) if metrics else None)
    log("stopped")


def _on_stop_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())


def _free_port(options: ServeOptions) -> int:
    """Bind without sharing, which fails if any server is there, even one whose workers share the port."""
    host = options.host.strip("[]")
    try:
        with socket.create_server(
            (host, options.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InvalidInputError(f"cannot listen on {address_of(host, options.port)}: {reason}") from None


def _load_worker(directories: dict[str, Path], options: ServeOptions, fall_back: bool) -> "Worker":
    """Also sets up the process, which the worker has to itself."""
    from nearvote.serving.worker import Worker  # a supervisor does without Faiss and numba

    worker = Worker(directories, options, fall_back=fall_back)
    _on_stop_signal(worker.stop)
    gc.collect()
    gc.freeze()  # a full collection would otherwise walk every imported module in the middle of a call
    sys.setswitchinterval(0.0005)  # how long a heavy request's Python code can keep the loop waiting
    return worker


def _work(directories: dict[str, Path], options: ServeOptions, fall_back: bool, supervisor: Connection) -> None:
    """The life of a worker process. It is told its port only once loaded, so that no call waits on it."""
    log_to_stderr()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        worker = _load_worker(directories, options, fall_back)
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


class _Supervisor:
    def __init__(self, directories: dict[str, Path], options: ServeOptions, metrics: Metrics | None) -> None:
        self._directories, self._options, self._metrics = directories, options, metrics
        self._workers: dict[Any, Any] = {}
        """Each process, by the pipe to it."""
        self._restarts: list[float] = []
        self._stopping = False

    def run(self, announce: Callable[[int], None]) -> None:
        try:
            for _ in range(self._options.workers):
                self._spawn(fall_back=False)
            self._expect(_LOADED)
            port = _free_port(self._options)  # again, since loading took a while
            for pipe in self._workers:
                pipe.send(port)
            self._expect(_LISTENING)
            _on_stop_signal(lambda: setattr(self, "_stopping", True))
            announce(port)
            while not self._stopping:
                self._attend(port)
        finally:
            self._stop_all()

    def _spawn(self, fall_back: bool) -> None:
        context = multiprocessing.get_context("spawn")  # neither gRPC nor OpenMP survives a fork
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(self._directories, self._options, fall_back, theirs))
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

    def _attend(self, port: int) -> None:
        while self._restarts and self._restarts[0] <= time.monotonic():
            self._restarts.pop(0)
            self._spawn(fall_back=True)
        ready: list[Any] = wait(list(self._workers), timeout=0.1)
        for pipe in ready:
            pid = self._workers[pipe].pid
            try:
                message = pipe.recv()
                if message == _LOADED:
                    pipe.send(port)
            except (EOFError, OSError):
                self._replace(pipe)
                continue
            if isinstance(message, Report) and self._metrics:
                self._metrics.add(pid, message)
            elif isinstance(message, Exception):
                log("worker cannot start", logging.ERROR, worker=pid, reason=str(message))
            elif message == _LISTENING:
                log("worker replaced", worker=pid)

    def _replace(self, pipe: Any) -> None:
        process = self._workers.pop(pipe)
        pipe.close()
        process.join()
        if not self._stopping:
            log("worker died", logging.ERROR, worker=process.pid, exit_code=process.exitcode)
            self._restarts.append(time.monotonic() + _RESTART_PAUSE)
            if self._metrics:
                self._metrics.replace_worker(process.pid)

    def _stop_all(self) -> None:
        deadline = time.monotonic() + self._options.drain_seconds + self._options.grace_seconds + 5
        for pipe, process in self._workers.items():
            process.terminate()
            pipe.close()
        for process in self._workers.values():
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
