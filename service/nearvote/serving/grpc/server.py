"""The gRPC side of a worker: its services, its ports, and which calls it admits."""

import time
from collections import Counter
from typing import Any

import grpc

from nearvote.serving.access import Access, Tls
from nearvote.serving.core import Core
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.grpc.open_inference import InferenceService
from nearvote.serving.grpc.prediction_service import PredictionService
from nearvote.serving.grpc.standard import Health, reflection_methods
from nearvote.serving.grpc.transport import GrpcCall, GrpcExchange, Transport
from nearvote.serving.grpc.uploads import Uploads
from nearvote.serving.settings import address_of
from nearvote_client.errors import InvalidInputError, NearvoteError, ResourceExhaustedError, TooLargeError
from nearvote_client.protocol import MAX_RESPONSE_BYTES

_MOST_HEALTH_CALLS = 4096
_IDLE_SECONDS = 1.0


class GrpcServer:
    def __init__(self, core: Core) -> None:
        self._core, self._dispatcher, self._health = core, Dispatcher(core), Health(core)
        methods = {
            **PredictionService(core, self._dispatcher).methods(),
            **InferenceService(core, self._dispatcher).methods(),
            **self._health.methods(),
            **reflection_methods(core.call_log),
        }
        channel_options = [
            # gRPC refuses a larger message in its own words, so it lets through what `receive` can refuse by name.
            ("grpc.max_receive_message_length", min(4 * core.options.max_request_bytes, 2**31 - 1)),
            ("grpc.max_send_message_length", MAX_RESPONSE_BYTES),
            # By default gRPC would share the port with any other server, and so mix two models' answers.
            ("grpc.so_reuseport", int(core.options.workers > 1)),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.min_ping_interval_without_data_ms", 100),
            ("grpc.enable_channelz", 0),
        ]
        self._transport = Transport(methods, self, channel_options)
        self._uploads = Uploads(allowance=3 * core.budget.limit)

    @property
    def has_open_calls(self) -> bool:
        """Health calls do not count, since a watch never ends."""
        return bool(self._transport.calls)

    def listen(self, port: int) -> int:
        """Returns the port, which is a free one if 0 was given."""
        bound = self._bind(port, _rotating_credentials(self._core.access))
        if self._core.options.health_port:
            self._bind(self._core.options.health_port, None)
        self._transport.start()
        return bound

    def turn(self, timeout: float) -> None:
        """Wait this long at most for the network, hand what has arrived to the services, and answer it."""
        dispatcher, transport = self._dispatcher, self._transport
        if transport.health_calls:
            self._health.tell_watchers(transport.health_calls)
        transport.turn(0 if dispatcher.has_work else timeout)
        if dispatcher.has_work:
            dispatcher.work()
        if len(transport.calls) > 1 or transport.health_calls:  # One upload is bounded by the size of a message.
            for call in self._uploads.excess(transport.calls, transport.health_calls):
                self._evict(call)

    def close(self) -> None:
        self._transport.close()

    def admit(self, call: GrpcCall) -> bool:
        """Sees each call before its request is read. If it returns False, it has ended the call."""
        try:
            self._core.admit(call)
            others = self._transport.open_like(call)
            if len(others) >= (_MOST_HEALTH_CALLS if call.is_health else self._core.options.max_calls):
                self._make_room(call, others)
        except NearvoteError as error:
            call.fail(self._core.call_log.failure_of(call, error))
            return False
        return True

    def receive(self, exchange: GrpcExchange) -> None:
        try:
            self._core.check_size(exchange.size)
        except TooLargeError as error:
            return self._core.call_log.failed(exchange, error)
        exchange.call.method.handle(exchange)

    def refused(self, call: GrpcCall) -> None:
        call.evict(self._core.call_log.failure_of(call, TooLargeError("the message is too large; split it")))

    def release(self, exchange: GrpcExchange) -> None:
        self._core.budget.release(exchange)

    def _make_room(self, call: GrpcCall, others: set[GrpcCall]) -> None:
        """End the longest idle call of the connection that has the most, unless that is no more than this one has."""
        counts = Counter(each.peer for each in others)
        most, own = max(counts.values()), counts[call.peer]
        victim = min((each for each in others if counts[each.peer] == most), key=lambda each: each.last_active)
        if not (most > own + 1 or (most > own and time.perf_counter() - victim.last_active > _IDLE_SECONDS)):
            raise ResourceExhaustedError("the server is overloaded with open calls; try again later")
        self._evict(victim)

    def _evict(self, call: GrpcCall) -> None:
        self._transport.open_like(call).discard(call)
        reason = ResourceExhaustedError("the server ended this call to make room for other callers")
        call.evict(self._core.call_log.failure_of(call, reason))

    def _bind(self, port: int, credentials: grpc.ServerCredentials | None) -> int:
        address = address_of(self._core.options.host, port)
        if not (bound := self._transport.bind(address, credentials)):
            raise InvalidInputError(f"cannot listen on {address}; is another server there?")
        return bound


def _rotating_credentials(access: Access) -> grpc.ServerCredentials | None:
    if (in_use := access.tls) is None:
        return None

    def configuration(tls: Tls) -> Any:
        return grpc.ssl_server_certificate_configuration(
            [(tls.files.key, tls.files.certificate)], tls.files.client_authority
        )

    def before_each_handshake() -> Any:
        nonlocal in_use
        latest, before = access.tls, in_use
        in_use = latest
        return configuration(latest) if latest and latest is not before else None

    asks_for_certificate = in_use.files.client_authority is not None
    return grpc.dynamic_ssl_server_credentials(configuration(in_use), before_each_handshake, asks_for_certificate)
