"""gRPC's standard health and reflection services."""

from typing import Any

from google.protobuf import struct_pb2
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from nearvote.serving.core import Core
from nearvote.serving.grpc.handlers import AtOnce
from nearvote.serving.grpc.open_inference import INFERENCE, POOL
from nearvote.serving.grpc.transport import GrpcCall, GrpcExchange, Method
from nearvote.serving.telemetry.call_log import CallLog
from nearvote_client.errors import NotFoundError, quoted
from nearvote_client.v1 import prediction_pb2
from nearvote_client.wire import SERVICE

HEALTH = "grpc.health.v1.Health"
_REFLECTION = "grpc.reflection.v1alpha.ServerReflection"
_SERVICES = ("", SERVICE, INFERENCE)
_LIVE = "live"
"""For a liveness probe: it is SERVING as long as the loop runs, since a restart would not mend a full disk."""
_Response = health_pb2.HealthCheckResponse

for _module in (struct_pb2, prediction_pb2, health_pb2, reflection_pb2):
    POOL.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)


class Health:
    def __init__(self, core: Core) -> None:
        self._core, self._was_serving = core, True

    def methods(self) -> dict[str, Method]:
        log = self._core.call_log
        methods = [
            Method("Check", AtOnce(log, health_pb2.HealthCheckRequest, self._check), is_health=True),
            Method("Watch", self._watch, streams=True, is_health=True),
        ]
        if hasattr(health_pb2, "HealthListRequest"):  # The oldest supported grpcio neither has nor advertises it.
            methods.append(Method("List", AtOnce(log, health_pb2.HealthListRequest, self._list), is_health=True))
        return {f"/{HEALTH}/{method.name}": method for method in methods}

    def tell_watchers(self, calls: set[GrpcCall]) -> None:
        """Of a change since the last time."""
        if self._core.is_serving != self._was_serving:
            self._was_serving = not self._was_serving
            for call in [call for call in calls if call.state in _SERVICES]:
                call.push(self._status_of(call.state).SerializeToString())

    def _watch(self, exchange: GrpcExchange) -> None:
        def first_status(request: Any) -> Any:
            exchange.call.state = request.service
            return self._status_of(request.service)

        exchange.call.hold()
        AtOnce(self._core.call_log, health_pb2.HealthCheckRequest, first_status)(exchange)

    def _status_of(self, service: str) -> Any:
        if service not in (*_SERVICES, _LIVE):
            return _Response(status=_Response.SERVICE_UNKNOWN)
        return _Response(
            status=_Response.SERVING if service == _LIVE or self._core.is_serving else _Response.NOT_SERVING
        )

    def _check(self, request: Any) -> Any:
        if (response := self._status_of(request.service)).status == _Response.SERVICE_UNKNOWN:
            raise NotFoundError(f"there is no service {quoted(request.service)}")
        return response

    def _list(self, _: Any) -> Any:
        return health_pb2.HealthListResponse(statuses={name: self._status_of(name) for name in (*_SERVICES, _LIVE)})


def reflection_methods(call_log: CallLog) -> dict[str, Method]:
    servicer = reflection.ReflectionServicer((SERVICE, INFERENCE, HEALTH, _REFLECTION), pool=POOL)
    handle = AtOnce(
        call_log,
        reflection_pb2.ServerReflectionRequest,
        lambda request: next(servicer.ServerReflectionInfo([request], None)),
    )
    # The two versions of the protocol have the same messages.
    services = (_REFLECTION, _REFLECTION.replace("v1alpha", "v1"))
    return {
        f"/{service}/ServerReflectionInfo": Method("ServerReflectionInfo", handle, streams=True) for service in services
    }
