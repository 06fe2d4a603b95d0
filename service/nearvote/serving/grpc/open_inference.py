"""The Open Inference Protocol (KServe v2), as an adapter over the same path as our own service."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from nearvote.model.features.schema import quoted
from nearvote.serving.dispatcher import Dispatcher, Job
from nearvote.serving.grpc import tensors
from nearvote.serving.grpc.prediction_service import at_once
from nearvote.serving.grpc.transport import Exchange, Method
from nearvote.serving.registry import LoadedVersion, Registry
from nearvote.serving.telemetry.call_log import CallLog
from nearvote_client.errors import InvalidInputError
from nearvote_client.results import Prediction

INFERENCE = "inference.GRPCInferenceService"

POOL = descriptor_pool.DescriptorPool()
"""Private, since tritonclient and KServe put the same names into the default pool."""
POOL.Add(descriptor_pb2.FileDescriptorSet.FromString((files(__package__) / "inference.binpb").read_bytes()).file[0])

_USUAL_OUTPUTS = ("prediction", "probabilities")


def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"inference.{name}"))


_InferRequest, _InferResponse = message_type("ModelInferRequest"), message_type("ModelInferResponse")


def _outputs(loaded: LoadedVersion) -> dict[str, tuple[str, list[int], str]]:
    """Each output's datatype, its shape after the rows, and the field of a `Prediction` that it holds."""
    shared: dict[str, Any] = {"novelty": ("FP64", [], "novelty"), "needs_review": ("BOOL", [], "needs_review")}
    if classes := len(loaded.model.classes):
        return {"prediction": ("BYTES", [], "labels"), "probabilities": ("FP64", [classes], "probabilities"), **shared}
    return {"prediction": ("FP64", [], "values"), "spread": ("FP64", [], "spread"), **shared}


def _infer(registry: Registry, exchange: Exchange) -> Job:
    request = _InferRequest.FromString(exchange.message)
    loaded, request_id = registry.get(request.model_name), request.id
    outputs = _outputs(loaded)
    wanted = list(dict.fromkeys(output.name for output in request.outputs)) or [
        n for n in _USUAL_OUTPUTS if n in outputs
    ]
    if unknown := [name for name in wanted if name not in outputs]:
        raise InvalidInputError(f"there is no output {quoted(unknown[0])}; the model has {', '.join(outputs)}")

    def encode(prediction: Prediction) -> bytes:
        response = _InferResponse(model_name=loaded.name, model_version=prediction.version, id=request_id)
        for name in wanted:
            datatype, shape, field = outputs[name]
            data = getattr(prediction, field)
            response.outputs.add(name=name, datatype=datatype, shape=[len(prediction), *shape])
            response.raw_output_contents.append(tensors.pack_texts(data) if datatype == "BYTES" else data.tobytes())
        return response.SerializeToString()

    return Job(loaded, tensors.rows_from(request, loaded), False, 0, encode)


def _model_metadata(registry: Registry, request: Any) -> dict[str, Any]:
    loaded = registry.get(request.name)
    loaded.check(0, version=request.version, named=True)
    features = loaded.manifest.features
    if all(feature.kind == "number" for feature in features):
        inputs = [{"name": "input", "datatype": "FP64", "shape": [-1, len(features)]}]
    else:
        inputs = [
            {"name": f.name, "datatype": "FP64" if f.kind == "number" else "BYTES", "shape": [-1]} for f in features
        ]
    outputs = [
        {"name": name, "datatype": kind, "shape": [-1, *shape]} for name, (kind, shape, _) in _outputs(loaded).items()
    ]
    return {
        "name": loaded.name,
        "versions": [loaded.model.version],
        "platform": "nearvote",
        "inputs": inputs,
        "outputs": outputs,
    }


def inference_methods(
    registry: Registry, dispatcher: Dispatcher, call_log: CallLog, is_ready: Callable[[], bool]
) -> dict[str, Method]:
    def simple(name: str, fields_for: Callable[[Any], dict[str, Any]], is_health: bool = False) -> Method:
        response_type = message_type(f"{name}Response")
        handle = at_once(call_log, message_type(f"{name}Request"), lambda request: response_type(**fields_for(request)))
        return Method(name, handle, is_health=is_health)

    methods = (
        simple("ServerLive", lambda _: {"live": True}, is_health=True),
        simple("ServerReady", lambda _: {"ready": is_ready()}, is_health=True),
        simple("ModelReady", lambda asked: {"ready": asked.version in ("", registry.get(asked.name).model.version)}),
        simple("ServerMetadata", lambda _: {"name": "nearvote", "version": version("nearvote")}),
        simple("ModelMetadata", partial(_model_metadata, registry)),
        Method("ModelInfer", partial(dispatcher.submit, partial(_infer, registry))),
    )
    return {f"/{INFERENCE}/{method.name}": method for method in methods}
