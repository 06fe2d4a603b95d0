"""The gRPC side of a worker: its services, its ports, and which calls it admits."""

import grpc

from nearvote.serving.access import Access
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.grpc.open_inference import InferenceService
from nearvote.serving.grpc.prediction_service import PredictionService
from nearvote.serving.grpc.standard import Health, reflection_methods
from nearvote.serving.grpc.transport import GrpcCall, Transport
from nearvote.serving.registry import Registry
from nearvote.serving.settings import ServeOptions, address_of
from nearvote.serving.telemetry.call_log import CallLog
from nearvote_client.errors import InvalidInputError, NearvoteError, ResourceExhaustedError, UnavailableError
from nearvote_client.protocol import MAX_RESPONSE_BYTES

_MOST_HEALTH_CALLS = 4096


class GrpcServer:
    def __init__(
        self, options: ServeOptions, access: Access, registry: Registry, dispatcher: Dispatcher, call_log: CallLog
    ) -> None:
        self._options, self._access, self._call_log = options, access, call_log
        self._health = Health(call_log)
        self._refusing = False
        methods = {
            **PredictionService(registry, dispatcher, call_log, options).methods(),
            **InferenceService(registry, dispatcher, call_log, lambda: self._health.serving).methods(),
            **self._health.methods(),
            **reflection_methods(call_log),
        }
        channel_options = [
            ("grpc.max_receive_message_length", options.max_request_bytes),
            ("grpc.max_send_message_length", MAX_RESPONSE_BYTES),
            # By default gRPC would share the port with any other server, and so mix two models' answers.
            ("grpc.so_reuseport", int(options.workers > 1)),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.min_ping_interval_without_data_ms", 100),
            ("grpc.enable_channelz", 0),
        ]
        self._transport = Transport(methods, self._admit, channel_options)

    @property
    def has_open_calls(self) -> bool:
        """Health calls do not count, since a watch never ends."""
        return bool(self._transport.calls)

    def listen(self, port: int) -> int:
        """Returns the port, which is a free one if 0 was given."""
        bound = self._bind(port, _credentials(self._options))
        if self._options.health_port:
            self._bind(self._options.health_port, None)
        self._transport.start()
        return bound

    def turn(self, timeout: float) -> None:
        """Wait this long at most for the network, and hand what has arrived to the services."""
        self._transport.turn(timeout)

    def report_not_serving(self) -> None:
        self._health.stop(self._transport.health_calls)

    def refuse_new_calls(self) -> None:
        self._refusing = True

    def close(self) -> None:
        self._transport.close()

    def _bind(self, port: int, credentials: grpc.ServerCredentials | None) -> int:
        address = address_of(self._options.host, port)
        if not (bound := self._transport.bind(address, credentials)):
            raise InvalidInputError(f"cannot listen on {address}; is another server there?")
        return bound

    def _admit(self, call: GrpcCall) -> bool:
        try:
            if not call.is_health:
                call.identity = self._access.identify(call)
                if self._refusing:
                    raise UnavailableError("the server is shutting down")
            most = _MOST_HEALTH_CALLS if call.is_health else self._options.max_calls
            if len(self._transport.open_like(call)) >= most:
                raise ResourceExhaustedError("the server is overloaded with open calls; try again later")
        except NearvoteError as error:
            call.fail(self._call_log.failure_of(call, error))
            return False
        return True


def _credentials(options: ServeOptions) -> grpc.ServerCredentials | None:
    if not (options.tls_cert and options.tls_key):
        return None
    authority = options.tls_client_ca.read_bytes() if options.tls_client_ca else None
    pair = (options.tls_key.read_bytes(), options.tls_cert.read_bytes())
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=authority is not None)
