"""Where tasks run: here and now, or on a Dask cluster. The tasks are the same functions either way."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

from nearvote.model.threads import cores, in_background
from nearvote_client.errors import InvalidInputError, UnavailableError

Progress = Callable[[str, int, int], None]
"""Hears of a stage, the steps done and the steps in all."""

_CONNECT_SECONDS = 4
_CHECK_SECONDS = 1
WORKER_SECONDS = 30


def silently(stage: str, done: int, total: int) -> None:
    """Progress that nobody watches."""


class Runner(Protocol):
    """A handle stands for a value, and can be passed to a task in its place."""

    threads: int | None
    """For each task. None means every core."""

    def share(self, value: Any) -> Any:
        """A handle to a value that many tasks need."""

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """A handle to the task's result."""

    def start(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """Like `submit`, for a task that keeps one core busy and may run beside the next ones. Only tasks take it."""

    def map(self, task: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """The results, in order, of tasks that each keep only one core busy."""

    def collect(self, handles: Iterable[Any]) -> Iterator[Any]:
        """The values, in order. Pass a generator: it is drawn on no faster than results are needed."""


class LocalRunner:
    threads: int | None = None

    def share(self, value: Any) -> Any:
        return value

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Any:
        return task(*(each.result() if isinstance(each, Future) else each for each in arguments))

    def start(self, task: Callable[..., Any], *arguments: Any) -> Any:
        return in_background(task, *arguments)

    def map(self, task: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        with ThreadPoolExecutor(cores()) as pool:
            yield from pool.map(lambda each: task(*each), arguments)

    def collect(self, handles: Iterable[Any]) -> Iterator[Any]:
        return iter(handles)


class DaskRunner:
    threads: int | None = 1

    def __init__(self, client: Any) -> None:
        self._client = client

    def share(self, value: Any) -> Any:
        # Unlike scattered data, the result of a task can be had again when the worker that held it dies.
        return self.submit(_Constant(value))

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(task, *arguments, pure=False)

    start = submit

    def map(self, task: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        return self.collect(self.submit(task, *each) for each in arguments)

    def collect(self, handles: Iterable[Any]) -> Iterator[Any]:
        running: deque[Any] = deque()
        ahead = 8 * max(1, sum(self._client.nthreads().values()))
        for handle in handles:
            running.append(handle)
            if len(running) > ahead:
                yield self._result_of(running.popleft())
        while running:
            yield self._result_of(running.popleft())

    def _result_of(self, handle: Any) -> Any:
        """Dask itself would wait for ever for a cluster that has lost all its workers."""
        while True:
            try:
                return handle.result(timeout=_CHECK_SECONDS)
            except TimeoutError:
                if handle.done():  # It may have finished just now, or have raised this error itself.
                    return handle.result()
                _wait_for_a_worker(self._client)


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        address = client.scheduler.address
        raise UnavailableError(f"the Dask scheduler at {address} has had no workers for {WORKER_SECONDS} s") from None


class _Constant:
    """A task that carries its result, out of sight of Dask, which would take tuples and lists apart."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __call__(self) -> Any:
        return self._value


@contextmanager
def runner_for(scheduler: str | None) -> Iterator[Runner]:
    if not scheduler:
        yield LocalRunner()
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise InvalidInputError(
            '--scheduler needs Dask; in a checkout of nearvote, run: pip install ".[cluster]"'
        ) from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnavailableError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the price of `share` surviving a worker
        _wait_for_a_worker(client)
        try:
            yield DaskRunner(client)
        except (CancelledError, CommClosedError):
            raise UnavailableError(f"the connection to the Dask scheduler at {scheduler} was lost") from None
        except KilledWorker:
            raise UnavailableError(
                f"workers at {scheduler} keep dying on one task; they may be short of memory"
            ) from None
