"""One budget for the bytes of all requests and responses that a worker holds, whichever transport they came by."""

import threading
import time
from collections import Counter

from nearvote.serving.exchange import Exchange
from nearvote_client.errors import ResourceExhaustedError
from nearvote_client.protocol import MAX_RESPONSE_BYTES

FREE_BYTES = 2048
"""An exchange this small is not counted. The limit on open calls bounds those."""

_SMALL_BYTES = 2**20
_SHARE_FOR_LARGE = 0.875
_STALLED_SECONDS = 1.0


def overloaded() -> ResourceExhaustedError:
    return ResourceExhaustedError("the server is overloaded; try again later")


class Budget:
    """Safe on any thread. One connection gets half of it at most, and large exchanges leave room for small ones."""

    def __init__(self, max_request_bytes: int) -> None:
        self.limit = 4 * max_request_bytes + 2 * MAX_RESPONSE_BYTES
        self.total = 0
        self._holders: dict[Exchange, str] = {}
        self._by_peer = Counter[str]()
        self._lock = threading.Lock()

    def reserve(self, exchange: Exchange, size: int) -> None:
        """Let the exchange hold that much in all, or raise. To make room, callers who keep us waiting are dropped."""
        if size <= max(FREE_BYTES, exchange.reserved):
            return
        peer, limit = exchange.call.peer, self.limit * (1 if size <= _SMALL_BYTES else _SHARE_FOR_LARGE)
        with self._lock:
            more = size - exchange.reserved
            if self._by_peer[peer] + more > self.limit / 2:
                raise overloaded()
            if self.total + more > limit:
                self._drop_stalled(self.total + more - limit, exchange)
            self._holders[exchange] = peer
            self._count(exchange, size)

    def shrink(self, exchange: Exchange, size: int) -> None:
        """Once the response is made, it is all that the exchange holds."""
        if exchange.reserved:
            with self._lock:
                if exchange in self._holders:
                    self._count(exchange, max(size, 1))

    def release(self, exchange: Exchange) -> None:
        if exchange.reserved:
            with self._lock:
                self._forget(exchange)

    def _drop_stalled(self, needed: float, asking: Exchange) -> None:
        before = time.monotonic() - _STALLED_SECONDS
        stalled = [each for each in self._holders if (each.waiting_since or before) < before and each is not asking]
        if sum(each.reserved for each in stalled) < needed:
            raise overloaded()
        for each in sorted(stalled, key=lambda each: -each.reserved):
            if needed > 0:
                needed -= each.reserved
                self._forget(each)
                each.call.abort()

    def _count(self, exchange: Exchange, size: int) -> None:
        self.total += size - exchange.reserved
        self._by_peer[self._holders[exchange]] += size - exchange.reserved
        exchange.reserved = size

    def _forget(self, exchange: Exchange) -> None:
        if exchange in self._holders:
            self._count(exchange, 0)
            if not self._by_peer[peer := self._holders.pop(exchange)]:
                del self._by_peer[peer]
