"""gRPC's standard health and reflection services."""

from typing import Any

from google.protobuf import struct_pb2
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from nearvote.serving.grpc.handlers import AtOnce
from nearvote.serving.grpc.open_inference import INFERENCE, POOL
from nearvote.serving.grpc.transport import GrpcCall, GrpcExchange, Method
from nearvote.serving.telemetry.call_log import CallLog
from nearvote_client.errors import NotFoundError, quoted
from nearvote_client.v1 import prediction_pb2
from nearvote_client.wire import SERVICE

HEALTH = "grpc.health.v1.Health"
_REFLECTION = "grpc.reflection.v1alpha.ServerReflection"
_Response = health_pb2.HealthCheckResponse

for _module in (struct_pb2, prediction_pb2, health_pb2, reflection_pb2):
    POOL.AddSerializedFile(_module.DESCRIPTOR.serialized_pb)


class Health:
    def __init__(self, call_log: CallLog) -> None:
        self.serving = True
        self._call_log = call_log

    def methods(self) -> dict[str, Method]:
        check = AtOnce(self._call_log, health_pb2.HealthCheckRequest, self._check)
        return {
            f"/{HEALTH}/Check": Method("Check", check, is_health=True),
            f"/{HEALTH}/Watch": Method("Watch", self._watch, streams=True, is_health=True),
        }

    def stop(self, calls: set[GrpcCall]) -> None:
        """Answer NOT_SERVING from now on, and tell those who watch."""
        self.serving = False
        for call in [call for call in calls if call.state is self]:
            call.push(_Response(status=_Response.NOT_SERVING).SerializeToString())

    def _watch(self, exchange: GrpcExchange) -> None:
        exchange.call.hold()
        exchange.call.state = self
        AtOnce(self._call_log, health_pb2.HealthCheckRequest, self._status)(exchange)

    def _status(self, request: Any) -> Any:
        if request.service not in ("", SERVICE, INFERENCE):
            return _Response(status=_Response.SERVICE_UNKNOWN)
        return _Response(status=_Response.SERVING if self.serving else _Response.NOT_SERVING)

    def _check(self, request: Any) -> Any:
        if (response := self._status(request)).status == _Response.SERVICE_UNKNOWN:
            raise NotFoundError(f"there is no service {quoted(request.service)}")
        return response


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
