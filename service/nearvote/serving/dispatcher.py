"""Gets requests for predictions answered, whichever transport brought them.

Light requests wait only until the loop has read what else has arrived, and are then merged into one search on the
loop's own thread. Heavy ones go to a pool, so that they hold up neither single rows nor health checks.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from nearvote.model.features.encoder import Encoded
from nearvote.serving.exchange import Exchange, Query
from nearvote.serving.registry import LoadedVersion, Registry
from nearvote.serving.settings import ServeOptions
from nearvote.serving.telemetry.call_log import CallLog
from nearvote.serving.telemetry.monitor import Monitor
from nearvote_client.errors import DeadlineExceededError, ResourceExhaustedError
from nearvote_client.results import Prediction

_LIGHT_BYTES = 2**17
_LIGHT_SECONDS = 0.01
"""The most work that the loop's thread does between two looks at the network, unless one row takes longer."""
_HEAVY_BYTES_IN_MESSAGES = 4

AnyExchange = TypeVar("AnyExchange", bound=Exchange)


class _Waiting(NamedTuple):
    exchange: Exchange
    query: Query
    encoded: Encoded
    seconds: float


class Dispatcher:
    """The loop calls `submit` for each request, and `work` whenever `has_work`."""

    def __init__(
        self, registry: Registry, options: ServeOptions, threads: int, call_log: CallLog, monitor: Monitor
    ) -> None:
        self._registry, self._options, self._threads = registry, options, threads
        self._call_log, self._monitor = call_log, monitor
        self._light: deque[_Waiting] = deque()
        self._light_seconds = 0.0
        self._pool_size = max(2, threads)
        self._pool = ThreadPoolExecutor(self._pool_size, thread_name_prefix="nearvote-heavy")
        self._heavy: dict[Exchange, float] = {}
        """The seconds that each should take, oldest first. The first `_pool_size` are running."""
        self._finished: deque[tuple[Exchange, bytes | Exception]] = deque()
        """What the pool has done, for the loop to send."""

    @property
    def has_work(self) -> bool:
        return bool(self._light or self._finished)

    def submit(self, exchange: AnyExchange, decode: Callable[[AnyExchange], Query]) -> None:
        try:
            if exchange.size > _LIGHT_BYTES:  # even decoding it would hold up the loop
                usual = self._registry.get("")
                rows = min(exchange.size // (8 * len(usual.manifest.features)), usual.max_rows)
                return self._send_to_pool(exchange, decode, rows * usual.seconds_per_row)
            query = decode(exchange)
            seconds = len(query.rows.values) * query.loaded.seconds_per_row
            if seconds > _LIGHT_SECONDS and len(query.rows.values) > 1:
                return self._send_to_pool(exchange, query, seconds)
            if self._light_seconds > self._options.max_backlog and self._light:
                raise _overloaded()
            # Encoding is where rows are refused, so it is done before merging: one caller's mistake stays theirs.
            encoded = query.loaded.model.encoder.encode(query.rows, query.first_row, flag_missing=query.flag_missing)
        except Exception as error:
            return self._call_log.failed(exchange, error)
        self._light.append(_Waiting(exchange, query, encoded, seconds))
        self._light_seconds += seconds

    def work(self) -> None:
        """Send what the pool has finished, then answer the oldest light requests."""
        while self._finished:
            exchange, outcome = self._finished.popleft()
            del self._heavy[exchange]
            exchange.call.release()
            if isinstance(outcome, Exception):
                self._call_log.failed(exchange, outcome)
            else:
                self._call_log.succeeded(exchange, outcome)

        batches: dict[tuple[LoadedVersion, bool], list[_Waiting]] = {}
        until = self._light_seconds - _LIGHT_SECONDS
        while self._light and self._light_seconds > until:
            each = self._light.popleft()
            self._light_seconds -= each.seconds
            if each.exchange.call.is_wanted:
                batches.setdefault((each.query.loaded, each.query.neighbors), []).append(each)
            else:
                self._call_log.failed(each.exchange, _too_late())
        for (loaded, neighbors), batch in batches.items():
            self._answer_merged(loaded, neighbors, batch)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _answer_merged(self, loaded: LoadedVersion, neighbors: bool, batch: list[_Waiting]) -> None:
        try:
            encoded = batch[0].encoded if len(batch) == 1 else Encoded.joined([each.encoded for each in batch])
            prediction = loaded.model.answer(encoded, neighbors)
        except Exception as error:
            for each in batch:
                self._call_log.failed(each.exchange, error)
            return
        self._monitor.answered(loaded, encoded, prediction)
        stop = 0
        for exchange, query, own, _ in batch:
            start, stop = stop, stop + len(own.points)
            try:
                response = self._respond(
                    exchange, query, prediction if len(batch) == 1 else prediction.take(start, stop)
                )
            except Exception as error:
                self._call_log.failed(exchange, error)
            else:
                self._call_log.succeeded(exchange, response)

    def _send_to_pool(
        self, exchange: AnyExchange, query: Query | Callable[[AnyExchange], Query], seconds: float
    ) -> None:
        backlog = sum(list(self._heavy.values())[self._pool_size :]) / self._threads
        held = sum(each.size for each in self._heavy) + exchange.size
        if backlog > self._options.max_backlog or held > _HEAVY_BYTES_IN_MESSAGES * self._options.max_request_bytes:
            raise _overloaded()
        self._heavy[exchange] = seconds
        exchange.call.hold()
        self._pool.submit(self._run_in_pool, exchange, query)

    def _run_in_pool(self, exchange: AnyExchange, query: Query | Callable[[AnyExchange], Query]) -> None:
        """`query` is the decoder instead, if the request was too large to decode on the loop."""
        outcome: bytes | Exception
        try:
            _check_wanted(exchange)
            outcome = self._answer_alone(exchange, query if isinstance(query, Query) else query(exchange))
        except Exception as error:
            outcome = error
        self._finished.append((exchange, outcome))
        exchange.call.wake()

    def _answer_alone(self, exchange: Exchange, query: Query) -> bytes:
        def after_block(encoded: Encoded, prediction: Prediction) -> None:
            _check_wanted(exchange)
            self._monitor.answered(query.loaded, encoded, prediction)

        prediction = query.loaded.model.predict_rows(
            query.rows,
            neighbors=query.neighbors,
            flag_missing=query.flag_missing,
            first_row=query.first_row,
            threads=self._threads,
            after_block=after_block,
        )
        return self._respond(exchange, query, prediction)

    def _respond(self, exchange: Exchange, query: Query, prediction: Prediction) -> bytes:
        response = query.encode(prediction)
        self._call_log.audit(exchange, query.loaded.name, prediction)
        self._monitor.requested(query.loaded, query.rows, prediction)
        return response


def _check_wanted(exchange: Exchange) -> None:
    if not exchange.call.is_wanted:
        raise _too_late()


def _overloaded() -> ResourceExhaustedError:
    return ResourceExhaustedError("the server is overloaded; try again later")


def _too_late() -> DeadlineExceededError:
    return DeadlineExceededError("the deadline passed, or the caller left, before the answer was ready")
