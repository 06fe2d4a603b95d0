"""gRPC calls on one thread, straight from grpcio's completion queue.

`grpc.server` and `grpc.aio` are built on the same queue, but hand each call between threads several times, which
costs more than a prediction. Reading the queue here also shows which requests are already waiting, so that they
can be merged without a timer. This is the only file that touches `grpc._cython`; pyproject.toml pins its version.

Everything here belongs to the loop's thread, except a call's `wake`, `abort`, `peer` and `is_wanted`.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import grpc
from grpc._cython import cygrpc

from nearvote.serving.exchange import Failure
from nearvote_client.errors import InvalidRowError
from nearvote_client.v1.prediction_pb2 import RowError
from nearvote_client.wire import ROW_ERROR_TRAILER

_ACCEPTS_AHEAD = 64
_EVENTS_PER_TURN = 512
_READ_AHEAD = 64
_READ_AHEAD_BYTES = 2**20
_MOST_DETAIL_BYTES = 1200
"""Of an error. A longer one would overflow the client's metadata limit and lose its status."""

_STARTING = threading.Lock()

Metadata = tuple[tuple[str, str | bytes], ...]


class Method(NamedTuple):
    name: str
    handle: Callable[["GrpcExchange"], None]
    """Must see to it that the exchange gets one `reply` or `fail`, now or later."""
    streams: bool = False
    is_health: bool = False


class Owner(Protocol):
    """What the transport asks of the server."""

    def admit(self, call: "GrpcCall") -> bool: ...

    def receive(self, exchange: "GrpcExchange") -> None: ...

    def refused(self, call: "GrpcCall") -> None:
        """gRPC itself has refused a message of the call as too large. The call must be ended."""

    def release(self, exchange: "GrpcExchange") -> None:
        """The exchange's bytes have left, or never will."""


class GrpcExchange:
    """An `Exchange`. A stream's replies leave in the order of its requests."""

    __slots__ = ("call", "failure", "message", "reserved", "response", "size", "started", "waiting_since")

    def __init__(self, call: "GrpcCall", message: bytes) -> None:
        self.call, self.message, self.size, self.started = call, message, len(message), time.perf_counter()
        self.response: bytes | None = None
        self.failure: Failure | None = None
        self.reserved = 0
        self.waiting_since: float | None = None

    def reply(self, response: bytes) -> None:
        self.response, self.message = response, b""
        self.call.buffered += len(response)
        if self.reserved:
            self.waiting_since = time.monotonic()
            if self.call.finished:
                self.call.owner.release(self)
        self.call.advance()

    def fail(self, failure: Failure) -> None:
        """End the call, once the replies before this one are sent."""
        self.failure, self.message = failure, b""
        self.call.owner.release(self)
        self.call.advance()


class GrpcCall:
    """A `Call`."""

    def __init__(self, transport: "Transport", event: Any, method: Method) -> None:
        self._transport, self._event, self._call, self.method = transport, event, event.call, method
        self.method_name, self.is_health, self.owner = method.name, method.is_health, transport.owner
        self.last_active, self._peer = time.perf_counter(), ""
        self.identity = self.request_id = ""
        self.state: Any = None
        """For the method's own use."""
        self.buffered = 0
        self.finished = False
        self.has_sent = False
        """Whether a whole request has arrived."""
        self._exchanges: deque[GrpcExchange] = deque()
        self._sent: GrpcExchange | None = None
        """The one whose reply is on its way."""
        self._held = 0
        """While above 0, a stream is neither read from nor ended."""
        self._sending = self._receiving = self._headers_sent = self._half_closed = self._watched = False

    @property
    def peer(self) -> str:
        """Not a `cached_property`, which would slow every other attribute of the call."""
        if not self._peer:
            self._peer = self._call.peer().decode()
        return self._peer

    def header(self, name: str) -> str:
        return next((value for key, value in self._event.invocation_metadata if key == name), "")

    @property
    def certificate_name(self) -> str | None:
        handshake = cygrpc.auth_context(self._call)
        if handshake.get(b"transport_security_type") != [b"ssl"]:
            return None
        names = handshake.get(b"x509_common_name") or handshake.get(b"x509_subject_alternative_name") or [b""]
        return names[0].decode(errors="replace")

    @property
    def is_wanted(self) -> bool:
        return not self.finished and time.time() < self._event.call_details.deadline

    @property
    def awaits_request(self) -> bool:
        """Whether nothing but the caller's next request, of which a part may have arrived, keeps the call open."""
        return self._receiving and not self.finished and not self._exchanges

    def hold(self) -> None:
        self._held += 1
        self.watch()

    def release(self) -> None:
        self._held -= 1

    def wake(self) -> None:
        self._start((), lambda _: None)  # An empty batch completes at once.

    def abort(self) -> None:
        self._call.cancel()

    def evict(self, failure: Failure) -> None:
        """End the call now. A status would wait behind a reply that the caller does not read."""
        if self._sending or self.finished:
            self.abort()
        else:
            self.fail(failure)

    def watch(self) -> None:
        """Notice if the caller goes away. That costs an event, so short calls do without."""
        if not self._watched and not self.finished:
            self._watched = True
            self._start((cygrpc.ReceiveCloseOnServerOperation(0),), self._on_close)

    def push(self, response: bytes) -> None:
        """Send a message that answers no request."""
        self._exchanges.append(exchange := GrpcExchange(self, b""))
        exchange.reply(response)

    def advance(self) -> None:
        """Do whatever has become possible: send the next reply, end the call, read the next request."""
        if self.finished:
            return
        waiting = self._exchanges
        if waiting and not self._sending:
            if waiting[0].failure:
                return self.fail(waiting[0].failure)
            if (response := waiting[0].response) is not None:
                if not self.method.streams:
                    return self._finish(grpc.StatusCode.OK, response=response)
                self._sent = waiting.popleft()
                self._send(response, more=bool(waiting) and waiting[0].response is not None)
        if self._held or self._receiving:
            return
        if not self._half_closed and len(waiting) < _READ_AHEAD and self.buffered < _READ_AHEAD_BYTES:
            self._receiving = True
            self._start((cygrpc.ReceiveMessageOperation(0),), self._on_message)
        elif self._half_closed and not waiting and not self._sending:
            if self.method.streams:
                self._finish(grpc.StatusCode.OK)
            else:
                self.fail(Failure("INVALID_ARGUMENT", "the call carried no request"))

    def fail(self, failure: Failure) -> None:
        detail = failure.message.encode(errors="replace")[:_MOST_DETAIL_BYTES].decode(errors="ignore").encode()
        self._finish(grpc.StatusCode[failure.status], detail, _row_trailer(failure.error))

    def _finish(
        self, code: grpc.StatusCode, detail: bytes = b"", trailers: Metadata = (), response: bytes | None = None
    ) -> None:
        if self.request_id:
            trailers = (*trailers, ("x-request-id", self.request_id))
        operations = [] if self._headers_sent else [cygrpc.SendInitialMetadataOperation(None, 0)]
        if response is not None:
            operations.append(cygrpc.SendMessageOperation(response, 0))
        operations.append(cygrpc.SendStatusFromServerOperation(trailers, code.value[0], detail, 0))
        if not self._watched:
            operations.append(cygrpc.ReceiveCloseOnServerOperation(0))
        self.finished = True
        self._start(operations, self._on_finished)

    def _start(self, operations: Sequence[Any], then: Callable[[Any], None]) -> None:
        with _STARTING:  # gRPC requires that of threads which share a call, as they do in `wake`
            self._call.start_server_batch(operations, then)

    def _send(self, response: bytes, more: bool) -> None:
        operations = [] if self._headers_sent else [cygrpc.SendInitialMetadataOperation(None, 0)]
        operations.append(cygrpc.SendMessageOperation(response, cygrpc.WriteFlag.buffer_hint if more else 0))
        self._sending = self._headers_sent = True
        self._start(operations, self._on_sent)

    def _on_sent(self, _: Any) -> None:
        """Only now is there room for the next request, or two large replies would exceed a connection's budget."""
        assert self._sent is not None
        self.buffered -= self._sent.size + len(self._sent.response or b"")
        if self._sent.reserved:
            self.owner.release(self._sent)
        self._sending, self._sent = False, None
        self.advance()

    def _on_message(self, event: Any) -> None:
        message = event.batch_operations[0].message()
        self._receiving, self._half_closed = False, message is None or not self.method.streams
        if not event.success and self.is_wanted:
            return self.owner.refused(self)
        if message is not None and not self.finished:
            self._exchanges.append(exchange := GrpcExchange(self, message))
            self.buffered += exchange.size
            self.last_active, self.has_sent = exchange.started, True
            self.owner.receive(exchange)
        if message is None or self.method.streams:
            self.advance()

    def _on_close(self, event: Any) -> None:
        if event.batch_operations[0].cancelled():
            self.finished = True
            self._on_finished(event)

    def _on_finished(self, _: Any) -> None:
        """An exchange that is still being worked on is released when it gets its reply."""
        self._transport.open_like(self).discard(self)
        for exchange in self._exchanges:
            if exchange.reserved and exchange.response is not None:
                self.owner.release(exchange)
        self._exchanges.clear()


class Transport:
    def __init__(self, methods: dict[str, Method], owner: Owner, options: Sequence[tuple[str, int]]) -> None:
        self.owner = owner
        self.calls: set[GrpcCall] = set()
        """Those admitted and not yet ended. Health calls are kept apart, so that neither kind crowds out the other."""
        self.health_calls: set[GrpcCall] = set()
        self._methods = {path.encode(): method for path, method in methods.items()}
        self._queue = cygrpc.CompletionQueue()
        self._server = cygrpc.Server([(name.encode(), value) for name, value in options], False)
        self._server.register_completion_queue(self._queue)
        self._open = False

    def bind(self, address: str, credentials: grpc.ServerCredentials | None = None) -> int:
        """The port, or 0 on failure."""
        return self._server.add_http2_port(address.encode(), credentials and credentials._credentials)  # type: ignore[attr-defined]

    def open_like(self, call: GrpcCall) -> set[GrpcCall]:
        """The open calls of the same kind."""
        return self.health_calls if call.is_health else self.calls

    def start(self) -> None:
        self._server.start()
        self._open = True
        for _ in range(_ACCEPTS_AHEAD):
            self._server.request_call(self._queue, self._queue, self._on_call)

    def turn(self, timeout: float) -> None:
        """Wait for an event, then handle those already waiting. A lone unary call has nothing to wait for."""
        event = self._queue.poll(time.time() + timeout if timeout else 0)
        for handled in range(1, _EVENTS_PER_TURN + 1):
            if event.tag is None:
                return
            event.tag(event)
            is_alone = not self.calls or (len(self.calls) == 1 and not next(iter(self.calls)).method.streams)
            if is_alone or handled == _EVENTS_PER_TURN:
                return
            event = self._queue.poll(0)

    def close(self) -> None:
        """Drop every connection. Callers who are still waiting get UNAVAILABLE."""
        self._open, closed = False, list[Any]()
        self._server.shutdown(self._queue, closed.append)
        self._server.cancel_all_calls()
        while not closed:
            event = self._queue.poll()
            event.tag(event)

    def _on_call(self, event: Any) -> None:
        if not (self._open and event.success):
            return
        self._server.request_call(self._queue, self._queue, self._on_call)
        method = self._methods.get(event.call_details.method)
        call = GrpcCall(self, event, method or _UNKNOWN)
        if self.owner.admit(call):
            self.open_like(call).add(call)
            if call.method.streams:
                call.watch()
            call.advance()


_UNKNOWN = Method("unknown", lambda exchange: exchange.fail(Failure("UNIMPLEMENTED", "no such method")))


def _row_trailer(error: Exception | None) -> Metadata:
    """Lets the client name a bad row in its own terms, such as a line of a file."""
    if not isinstance(error, InvalidRowError):
        return ()
    details = RowError(row=error.row, feature=error.feature, problem=error.problem).SerializeToString()
    return ((ROW_ERROR_TRAILER, details),) if len(details) <= _MOST_DETAIL_BYTES else ()
