"""Bounds the memory of requests that have arrived only in part.

gRPC holds their bytes and tells nobody until a message is whole, so the `Budget` cannot count them. What shows is
that the process grows while calls wait for their requests.
"""

import ctypes
import threading
import time
from collections.abc import Collection
from itertools import chain

import psutil

from nearvote.serving.grpc.transport import GrpcCall

_CHECK_SECONDS = 0.02
_STALLED_SECONDS = 0.1
_GROWTH_BYTES = 2**22
_URGENT = 1.5


class Uploads:
    def __init__(self, allowance: int) -> None:
        """`allowance` is the bytes by which the process may grow for all reasons, before uploads are suspected."""
        self._allowance, self._process = allowance, psutil.Process()
        self._idle_bytes = self._last_bytes = self._own_bytes()
        self._next_check = 0.0

    def excess(self, *open_calls: Collection[GrpcCall]) -> list[GrpcCall]:
        """The calls to end now, which are almost always none.

        A stream that has sent a request before is more likely idle than sending, so it goes only if need be.
        """
        now = time.perf_counter()
        if now < self._next_check:
            return []
        self._next_check, held = now + _CHECK_SECONDS, self._own_bytes()
        if held < self._last_bytes + _GROWTH_BYTES:  # What no longer grows is not being uploaded.
            self._last_bytes = min(self._last_bytes, held)
            return []
        self._last_bytes = held
        if held < self._idle_bytes + self._allowance:
            return []
        stalled = [
            call for call in chain(*open_calls) if call.awaits_request and now - call.last_active > _STALLED_SECONDS
        ]
        is_urgent = held > self._idle_bytes + _URGENT * self._allowance
        excess = [call for call in stalled if is_urgent or not call.has_sent]
        if excess:
            threading.Timer(_CHECK_SECONDS, _give_back_freed_memory).start()
        return excess

    def _own_bytes(self) -> int:
        """Without mapped files, such as the models."""
        memory = self._process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)


def _give_back_freed_memory() -> None:
    """glibc keeps it for reuse, so the next uploads would fill it unseen, and each round would start higher."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
