"""Gets requests for predictions answered, whichever transport brought them.

Light requests wait only until the loop has read what else has arrived, and are then merged into one search on the
loop's own thread. Heavy ones go to the pool, so that they hold up neither single rows nor health checks.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from nearvote.model.features.encoder import Encoded
from nearvote.serving.budget import FREE_BYTES, overloaded
from nearvote.serving.core import Core
from nearvote.serving.exchange import Exchange, Query
from nearvote.serving.loaded_version import LoadedVersion
from nearvote.serving.pool import Job, too_late
from nearvote.serving.telemetry.audit import record_of
from nearvote.serving.turns import Turns
from nearvote_client.details import PLAIN, Details
from nearvote_client.results import Prediction

_LIGHT_BYTES = 2**17
_LIGHT_RESPONSE_BYTES = 2**20
_LIGHT_SECONDS = 0.01
"""The most work that the loop's thread does between two looks at the network, unless one row takes longer."""

AnyExchange = TypeVar("AnyExchange", bound=Exchange)


class _Waiting(NamedTuple):
    exchange: Exchange
    query: Query
    encoded: Encoded
    seconds: float


class Dispatcher:
    """Each transport's loop has one. It calls `submit` for each request, and `work` whenever `has_work`."""

    def __init__(self, core: Core) -> None:
        self._core, self._call_log = core, core.call_log
        self._light = Turns[_Waiting]()
        self._light_seconds = 0.0
        self._held: set[Exchange] = set()
        """Those that are with the pool."""
        self._finished: deque[tuple[Exchange, bytes | Exception]] = deque()
        """What other threads have done, for the loop to send."""

    @property
    def has_work(self) -> bool:
        return bool(self._finished or self._light.callers)

    def submit(self, exchange: AnyExchange, decode: Callable[[AnyExchange], Query]) -> None:
        try:
            if exchange.size > _LIGHT_BYTES:  # even decoding it would hold up the loop
                self._core.budget.reserve(exchange, exchange.size)
                usual = self._core.registry.get("")
                rows = min(exchange.size // (8 * len(usual.manifest.features)), usual.max_rows)
                return self._send_to_pool(
                    exchange, partial(self._decoded, exchange, decode), rows * usual.seconds_per_row
                )
            query = self._decoded(exchange, decode)
            seconds = len(query.rows.values) * query.loaded.seconds_for(query.details)
            is_heavy = seconds > _LIGHT_SECONDS or exchange.reserved > _LIGHT_RESPONSE_BYTES
            is_one_search = len(query.rows.values) == 1 and query.details is PLAIN
            if (is_heavy and not is_one_search) or query.loaded.model.encoder.schema.is_slow:
                return self._send_to_pool(exchange, lambda: query, seconds)
            # Asking for the peer takes time, and the first in line takes no turns with anyone.
            peer = exchange.call.peer if self._light.callers else ""
            if self._light_seconds > self._core.options.max_backlog and self._light.has(peer):
                raise overloaded()
            # Encoding is where rows are refused, so it is done before merging: one caller's mistake stays theirs.
            encoded = query.loaded.model.encoder.encode(query.rows, query.first_row, flag_missing=query.flag_missing)
        except Exception as error:
            return self._call_log.failed(exchange, error)
        self._light.put(peer, _Waiting(exchange, query, encoded, seconds))
        self._light_seconds += seconds

    def work(self) -> None:
        """Send what other threads have finished, then answer some light requests."""
        while self._finished:
            exchange, outcome = self._finished.popleft()
            if exchange in self._held:
                self._held.remove(exchange)
                exchange.call.release()
            if isinstance(outcome, Exception):
                self._call_log.failed(exchange, outcome)
            else:
                self._call_log.succeeded(exchange, outcome)

        batches: dict[tuple[LoadedVersion, Details], list[_Waiting]] = {}
        until = self._light_seconds - _LIGHT_SECONDS
        while self._light.callers and self._light_seconds > until:
            each = self._light.take()
            self._light_seconds -= each.seconds
            if not each.exchange.call.is_wanted:
                self._call_log.failed(each.exchange, too_late())
            elif each.query.details.explain:  # It is a batch in itself.
                self._answer_merged(each.query.loaded, each.query.details, [each])
            else:
                batches.setdefault((each.query.loaded, each.query.details), []).append(each)
        for (loaded, details), batch in batches.items():
            self._answer_merged(loaded, details, batch)

    def _decoded(self, exchange: AnyExchange, decode: Callable[[AnyExchange], Query]) -> Query:
        query = decode(exchange)
        if (size := max(exchange.size, query.rows.values.nbytes) + query.response_bytes) > FREE_BYTES:
            self._core.budget.reserve(exchange, size)
        return query

    def _answer_merged(self, loaded: LoadedVersion, details: Details, batch: list[_Waiting]) -> None:
        try:
            encoded = batch[0].encoded if len(batch) == 1 else Encoded.joined([each.encoded for each in batch])
            prediction = loaded.model.answer(encoded, details)
        except Exception as error:
            for each in batch:
                self._call_log.failed(each.exchange, error)
            return
        self._core.monitor.answered(loaded, encoded, prediction)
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
                if response is not None:
                    self._call_log.succeeded(exchange, response)

    def _send_to_pool(self, exchange: Exchange, decode: Callable[[], Query], seconds: float) -> None:
        self._core.pool.submit(
            Job(exchange, decode, partial(self._answered_in_pool, exchange), partial(self._finish, exchange), seconds)
        )
        self._held.add(exchange)
        exchange.call.hold()

    def _answered_in_pool(self, exchange: Exchange, query: Query, prediction: Prediction) -> None:
        if (response := self._respond(exchange, query, prediction)) is not None:
            self._finish(exchange, response)

    def _respond(self, exchange: Exchange, query: Query, prediction: Prediction) -> bytes | None:
        """The response, or None if it will be finished once the audit log has its record."""
        core, response = self._core, query.encode(prediction)
        core.budget.shrink(exchange, len(response))
        core.monitor.requested(query.loaded, query.rows, prediction)
        if core.audit is None:
            return response
        core.audit.write(
            record_of(exchange.call, query, prediction), lambda error: self._finish(exchange, error or response)
        )
        return None

    def _finish(self, exchange: Exchange, outcome: bytes | Exception) -> None:
        """From any thread."""
        self._finished.append((exchange, outcome))
        exchange.call.wake()
