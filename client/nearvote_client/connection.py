"""Channels to one or more servers, and the order in which a call tries them."""

import asyncio
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import grpc

from nearvote_client import wire
from nearvote_client.errors import InvalidInputError
from nearvote_client.protocol import MAX_RESPONSE_BYTES, is_loopback
from nearvote_client.v1 import prediction_pb2 as pb

_RETRY_PAUSES = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8)
# The kernel assigns connections to workers by a hash, so it takes several each to reach them all.
_CHANNELS_PER_WORKER = 4
_MAX_CHANNELS_PER_ADDRESS = 64
_PROBE_SECONDS = 1.0
_HEALTH_CHECK = "/grpc.health.v1.Health/Check"


@dataclass(frozen=True)
class Tls:
    """Paths of PEM files. Without `ca` gRPC's public roots are trusted; `cert` and `key` are for mutual TLS."""

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None


class Stub:
    """The RPCs on one channel."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel
        self.predict = channel.unary_unary(
            f"/{wire.SERVICE}/Predict", pb.PredictRequest.SerializeToString, pb.PredictResponse.FromString
        )
        self.stream = channel.stream_stream(
            f"/{wire.SERVICE}/PredictStream",
            pb.PredictStreamRequest.SerializeToString,
            pb.PredictStreamResponse.FromString,
        )
        self.get_model = channel.unary_unary(
            f"/{wire.SERVICE}/GetModel", pb.GetModelRequest.SerializeToString, pb.GetModelResponse.FromString
        )


class Attempt(NamedTuple):
    stub: Stub
    arguments: dict[str, Any]
    """What the RPC takes beside its request: the time left and the token."""
    pause: float | None
    """How long to wait before the next attempt. None on the last."""
    rest: Callable[[], None]
    """Keeps later calls from this address until it answers again."""

    def pause_after(self, error: grpc.RpcError) -> float:
        """The wait before a retry. Raises the typed error if there is to be none."""
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            self.rest()
        if self.pause is None or error.code() != grpc.StatusCode.UNAVAILABLE:
            raise wire.error_from(error) from None
        return self.pause


class Connections:
    """Round-robin over addresses, and over the workers behind each. Safe to share between threads."""

    def __init__(
        self, api: ModuleType, addresses: Sequence[str], tls: Tls | None, token: str | None, allow_cleartext: bool
    ) -> None:
        if not addresses:
            raise InvalidInputError("expected at least one address such as localhost:50051")
        if token is not None and not (token and token.isascii() and token.isprintable()):
            raise InvalidInputError("expected a token of printable ASCII characters on one line")
        exposed = [address for address in addresses if not _stays_on_this_machine(address)]
        if token and exposed and not (tls or allow_cleartext):
            raise InvalidInputError(
                f"the token would travel to {exposed[0]} in clear text; use TLS, or allow a clear-text token"
            )
        self._api, self._addresses = api, addresses
        self._metadata = (("authorization", f"Bearer {token}"),) if token else None
        self._credentials = tls and grpc.ssl_channel_credentials(
            *(Path(path).read_bytes() if path else None for path in (tls.ca, tls.key, tls.cert))
        )
        self._turns = itertools.count()
        self._lock = threading.Lock()
        self._stubs: dict[asyncio.AbstractEventLoop | None, list[Stub]] = {}
        self._resting: set[str] = set()
        self._closed = threading.Event()

    @property
    def stubs(self) -> list[Stub]:
        """One for each address in turn. An asyncio channel belongs to one event loop, so each loop has its own."""
        loop = None if self._api is grpc else asyncio.get_running_loop()
        if loop not in self._stubs:
            self._stubs = {each: stubs for each, stubs in self._stubs.items() if not (each and each.is_closed())}
        return self._stubs.setdefault(loop, [])

    def stop_probing(self) -> None:
        self._closed.set()

    def spread_over(self, workers: int) -> None:
        """Open enough channels to reach that many workers at each address."""
        each = min(_MAX_CHANNELS_PER_ADDRESS, _CHANNELS_PER_WORKER * workers) if workers > 1 else 1
        with self._lock:
            while len(self.stubs) < each * len(self._addresses):
                self.stubs.extend([Stub(self._open(self._api, address)) for address in self._addresses])

    def attempts(self, timeout: float | None) -> Iterator[Attempt]:
        """Every address in turn, then again after growing pauses, all within one deadline."""
        if not self.stubs:
            self.spread_over(1)
        stubs, addresses, first, started = self.stubs, self._addresses, next(self._turns), time.monotonic()
        places: Sequence[int] = range(len(stubs))
        if self._resting:
            places = [place for place in places if addresses[place % len(addresses)] not in self._resting] or places
        pauses = (0.0,) * (len(self._addresses) - 1) + _RETRY_PAUSES
        for number, pause in enumerate((*pauses, None)):
            left = None if timeout is None else timeout - (time.monotonic() - started)
            last = pause is None or (left is not None and pause >= left)
            place = places[(first + number) % len(places)]
            rest = partial(self._rest, addresses[place % len(addresses)])
            yield Attempt(stubs[place], {"timeout": left, "metadata": self._metadata}, None if last else pause, rest)

    def _rest(self, address: str) -> None:
        """A frozen server keeps its connections open, so every call that is sent there would wait out its deadline."""
        with self._lock:
            if len(self._addresses) == 1 or address in self._resting:
                return
            self._resting.add(address)
        threading.Thread(target=self._probe_until_it_answers, args=(address,), daemon=True).start()

    def _probe_until_it_answers(self, address: str) -> None:
        with self._open(grpc, address) as channel:
            silent = (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.UNAVAILABLE)
            while channel.unary_unary(_HEALTH_CHECK).future(b"", timeout=_PROBE_SECONDS).code() in silent:
                if self._closed.wait(_PROBE_SECONDS):
                    break
        self._resting.discard(address)

    def _open(self, api: ModuleType, address: str) -> Any:
        options = [
            ("grpc.max_receive_message_length", MAX_RESPONSE_BYTES),
            # Channels of one process would otherwise share a connection, and so a worker.
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.keepalive_time_ms", 30_000),
            ("grpc.enable_retries", 0),
            ("grpc.enable_http_proxy", int(not _stays_on_this_machine(address))),
        ]
        if self._credentials:
            return api.secure_channel(address, self._credentials, options)
        return api.insecure_channel(address, options)


def _stays_on_this_machine(address: str) -> bool:
    return is_loopback(address.rpartition(":")[0])
