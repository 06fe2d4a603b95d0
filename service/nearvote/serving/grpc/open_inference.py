"""The Open Inference Protocol (KServe v2), as an adapter over the same path as our own service."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from nearvote import __version__
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.exchange import Query
from nearvote.serving.grpc import tensors
from nearvote.serving.grpc.handlers import AtOnce, request_of
from nearvote.serving.grpc.transport import GrpcExchange, Method
from nearvote.serving.registry import LoadedVersion, Registry
from nearvote.serving.telemetry.call_log import CallLog
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.protocol import names_version
from nearvote_client.results import Prediction
from nearvote_client.rows import flags_missing

INFERENCE = "inference.GRPCInferenceService"

POOL = descriptor_pool.DescriptorPool()
"""Private, since tritonclient and KServe put the same names into the default pool."""
POOL.Add(descriptor_pb2.FileDescriptorSet.FromString((files(__package__) / "inference.binpb").read_bytes()).file[0])

_USUAL_OUTPUTS = ("prediction", "probabilities")


def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"inference.{name}"))


_InferRequest, _InferResponse = message_type("ModelInferRequest"), message_type("ModelInferResponse")


class Output(NamedTuple):
    datatype: str
    shape: list[int]
    """After the rows."""
    field: str
    """Of a `Prediction`."""


def _outputs(loaded: LoadedVersion) -> dict[str, Output]:
    shared = {"novelty": Output("FP64", [], "novelty"), "needs_review": Output("BOOL", [], "needs_review")}
    if classes := len(loaded.model.classes):
        return {
            "prediction": Output("BYTES", [], "labels"),
            "probabilities": Output("FP64", [classes], "probabilities"),
            **shared,
        }
    return {"prediction": Output("FP64", [], "values"), "spread": Output("FP64", [], "spread"), **shared}


@dataclass(slots=True, eq=False)
class InferQuery(Query):
    request_id: str
    outputs: dict[str, Output]

    def encode(self, prediction: Prediction) -> bytes:
        response = _InferResponse(model_name=self.loaded.name, model_version=prediction.version, id=self.request_id)
        for name, (datatype, shape, field) in self.outputs.items():
            data = getattr(prediction, field)
            response.outputs.add(name=name, datatype=datatype, shape=[len(prediction), *shape])
            response.raw_output_contents.append(tensors.pack_texts(data) if datatype == "BYTES" else data.tobytes())
        return response.SerializeToString()


class InferenceService:
    def __init__(
        self, registry: Registry, dispatcher: Dispatcher, call_log: CallLog, is_ready: Callable[[], bool]
    ) -> None:
        self._registry, self._dispatcher, self._call_log, self._is_ready = registry, dispatcher, call_log, is_ready

    def methods(self) -> dict[str, Method]:
        methods = (
            self._simple("ServerLive", lambda _: {"live": True}, is_health=True),
            self._simple("ServerReady", lambda _: {"ready": self._is_ready()}, is_health=True),
            self._simple("ServerMetadata", lambda _: {"name": "nearvote", "version": __version__}),
            self._simple("ModelReady", self._model_ready),
            self._simple("ModelMetadata", self._model_metadata),
            Method("ModelInfer", self.infer),
        )
        return {f"/{INFERENCE}/{method.name}": method for method in methods}

    def infer(self, exchange: GrpcExchange) -> None:
        self._dispatcher.submit(exchange, self._decode)

    def _decode(self, exchange: GrpcExchange) -> Query:
        request = request_of(exchange, _InferRequest)
        loaded = self._registry.get(request.model_name)
        outputs = _outputs(loaded)
        wanted = [output.name for output in request.outputs] or [name for name in _USUAL_OUTPUTS if name in outputs]
        if unknown := [name for name in wanted if name not in outputs]:
            raise InvalidInputError(f"there is no output {quoted(unknown[0])}; the model has {', '.join(outputs)}")
        flag_missing = "missing" in request.parameters and flags_missing(request.parameters["missing"].string_param)
        rows = tensors.rows_from(request, loaded)
        return InferQuery(loaded, rows, False, flag_missing, 0, request.id, {name: outputs[name] for name in wanted})

    def _model_ready(self, request: Any) -> dict[str, object]:
        serving = self._registry.get(request.name).model.version
        return {"ready": names_version(request.version or serving, serving)}

    def _model_metadata(self, request: Any) -> dict[str, object]:
        loaded = self._registry.get(request.name)
        loaded.check(0, version=request.version, named=True)
        features = loaded.manifest.features
        if any(feature.is_sent_as_text for feature in features):
            inputs = [
                {"name": feature.name, "datatype": "BYTES" if feature.is_sent_as_text else "FP64", "shape": [-1]}
                for feature in features
            ]
        else:
            inputs = [{"name": "input", "datatype": "FP64", "shape": [-1, len(features)]}]
        outputs = [
            {"name": name, "datatype": output.datatype, "shape": [-1, *output.shape]}
            for name, output in _outputs(loaded).items()
        ]
        return {
            "name": loaded.name,
            "versions": [loaded.model.version],
            "platform": "nearvote",
            "inputs": inputs,
            "outputs": outputs,
        }

    def _simple(self, name: str, fields_for: Callable[[Any], dict[str, object]], is_health: bool = False) -> Method:
        request_type, response_type = message_type(f"{name}Request"), message_type(f"{name}Response")
        handle = AtOnce(self._call_log, request_type, lambda request: response_type(**fields_for(request)))
        return Method(name, handle, is_health=is_health)
