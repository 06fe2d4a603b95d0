"""Gets decoded requests answered.

Light requests wait only until the loop has read what else has arrived, and are then merged into one search on the
loop's own thread. Heavy ones go to a pool, so that they hold up neither single rows nor health checks.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from nearvote.model.features.encoder import Encoded
from nearvote.serving.grpc.transport import Exchange
from nearvote.serving.registry import LoadedVersion, Registry
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.call_log import CallLog
from nearvote.serving.telemetry.monitor import Monitor
from nearvote_client.errors import DeadlineExceededError, ResourceExhaustedError
from nearvote_client.results import Prediction
from nearvote_client.rows import Rows

_LIGHT_BYTES = 2**17
_LIGHT_SECONDS = 0.01
"""The most work that the loop's thread does between two looks at the network, unless one row takes longer."""
_HEAVY_BYTES_IN_MESSAGES = 4


class Job(NamedTuple):
    loaded: LoadedVersion
    rows: Rows
    neighbors: bool
    first_row: int
    encode: Callable[[Prediction], bytes]
    """Makes the response, in the caller's protocol."""


Decode = Callable[[Exchange], Job]


class _Waiting(NamedTuple):
    exchange: Exchange
    job: Job
    encoded: Encoded
    seconds: float


class Dispatcher:
    """Call it on the loop's thread."""

    def __init__(
        self, registry: Registry, options: ServeOptions, threads: int, call_log: CallLog, monitor: Monitor
    ) -> None:
        self.waiting: deque[_Waiting] = deque()
        self._registry, self._options, self._threads = registry, options, threads
        self._call_log, self._monitor = call_log, monitor
        self._light_seconds = 0.0
        self._pool_size = max(2, threads)
        self._pool = ThreadPoolExecutor(self._pool_size, thread_name_prefix="nearvote-heavy")
        self._heavy: dict[Exchange, float] = {}
        """The seconds that each should take, oldest first. The first `_pool_size` are running."""

    def submit(self, decode: Decode, exchange: Exchange) -> None:
        try:
            if exchange.size > _LIGHT_BYTES:  # even decoding it would hold up the loop
                usual = self._registry.get("")
                rows = min(exchange.size // (8 * len(usual.manifest.features)), usual.max_rows)
                return self._offload(exchange, partial(decode, exchange), rows * usual.seconds_per_row)
            job = decode(exchange)
            seconds = len(job.rows.values) * job.loaded.seconds_per_row
            if seconds > _LIGHT_SECONDS and len(job.rows.values) > 1:
                return self._offload(exchange, lambda: job, seconds)
            if self._light_seconds > self._options.max_backlog and self.waiting:
                raise _overloaded()
            # Encoding is where rows are refused, so it is done before merging: one caller's mistake stays theirs.
            encoded = job.loaded.model.encoder.encode(job.rows, job.first_row)
        except Exception as error:
            return self._call_log.failed(exchange, error)
        self.waiting.append(_Waiting(exchange, job, encoded, seconds))
        self._light_seconds += seconds

    def flush(self) -> None:
        """Answer the oldest light requests."""
        batches: dict[tuple[LoadedVersion, bool], list[_Waiting]] = {}
        until = self._light_seconds - _LIGHT_SECONDS
        while self.waiting and self._light_seconds > until:
            each = self.waiting.popleft()
            self._light_seconds -= each.seconds
            if each.exchange.call.is_wanted:
                batches.setdefault((each.job.loaded, each.job.neighbors), []).append(each)
            else:
                self._call_log.failed(each.exchange, _too_late())
        for (loaded, neighbors), batch in batches.items():
            self._answer_merged(loaded, neighbors, batch)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _answer_merged(self, loaded: LoadedVersion, neighbors: bool, batch: list[_Waiting]) -> None:
        try:
            encoded = batch[0].encoded if len(batch) == 1 else _merged([each.encoded for each in batch])
            prediction = loaded.model.answer(encoded.points, encoded.unseen, neighbors)
        except Exception as error:
            for each in batch:
                self._call_log.failed(each.exchange, error)
            return
        self._monitor.answered(loaded, encoded, prediction)
        stop = 0
        for exchange, job, own, _ in batch:
            start, stop = stop, stop + len(own.points)
            try:
                response = self._respond(exchange, job, prediction if len(batch) == 1 else prediction.take(start, stop))
            except Exception as error:
                self._call_log.failed(exchange, error)
            else:
                self._call_log.succeeded(exchange, response)

    def _offload(self, exchange: Exchange, get_job: Callable[[], Job], seconds: float) -> None:
        backlog = sum(list(self._heavy.values())[self._pool_size :]) / self._threads
        held = sum(each.size for each in self._heavy) + exchange.size
        if backlog > self._options.max_backlog or held > _HEAVY_BYTES_IN_MESSAGES * self._options.max_request_bytes:
            raise _overloaded()
        self._heavy[exchange] = seconds
        exchange.call.held += 1
        exchange.call.watch()
        self._pool.submit(self._answer_alone, exchange, get_job)

    def _answer_alone(self, exchange: Exchange, get_job: Callable[[], Job]) -> None:
        """On a thread of the pool."""

        def still_wanted() -> None:
            if not exchange.call.is_wanted:
                raise _too_late()

        def after_block(encoded: Encoded, prediction: Prediction) -> None:
            still_wanted()
            self._monitor.answered(job.loaded, encoded, prediction)

        def settle() -> None:
            del self._heavy[exchange]
            exchange.call.held -= 1
            outcome()

        try:
            still_wanted()
            job = get_job()
            prediction = job.loaded.model.predict_rows(
                job.rows,
                neighbors=job.neighbors,
                first_row=job.first_row,
                threads=self._threads,
                after_block=after_block,
            )
            outcome = partial(self._call_log.succeeded, exchange, self._respond(exchange, job, prediction))
        except Exception as error:
            outcome = partial(self._call_log.failed, exchange, error)
        exchange.call.on_loop(settle)

    def _respond(self, exchange: Exchange, job: Job, prediction: Prediction) -> bytes:
        response = job.encode(prediction)
        self._call_log.audit(exchange, job.loaded.name, prediction)
        self._monitor.requested(job.loaded, job.rows, prediction)
        return response


def _merged(parts: list[Encoded]) -> Encoded:
    unseen, start = dict[int, list[str]](), 0
    for part in parts:
        unseen.update({start + row: names for row, names in part.unseen.items()} if part.unseen else ())
        start += len(part.points)
    return Encoded(
        np.concatenate([part.points for part in parts]), np.concatenate([part.cells for part in parts]), unseen
    )


def _overloaded() -> ResourceExhaustedError:
    return ResourceExhaustedError("the server is overloaded; try again later")


def _too_late() -> DeadlineExceededError:
    return DeadlineExceededError("the deadline passed, or the caller left, before the answer was ready")
