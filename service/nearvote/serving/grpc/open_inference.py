"""The Open Inference Protocol over gRPC."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from nearvote.serving import inference, tensors
from nearvote.serving.core import Core
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.exchange import Query
from nearvote.serving.grpc.handlers import AtOnce, request_of
from nearvote.serving.grpc.transport import GrpcExchange, Method
from nearvote_client.details import PLAIN
from nearvote_client.errors import InvalidInputError
from nearvote_client.results import Prediction
from nearvote_client.rows import flags_missing

INFERENCE = "inference.GRPCInferenceService"

POOL = descriptor_pool.DescriptorPool()
"""Private, since tritonclient and KServe put the same names into the default pool."""
POOL.Add(descriptor_pb2.FileDescriptorSet.FromString((files(__package__) / "inference.binpb").read_bytes()).file[0])

_CONTENTS = {
    **dict.fromkeys(["INT8", "INT16", "INT32"], "int_contents"),
    **dict.fromkeys(["UINT8", "UINT16", "UINT32"], "uint_contents"),
    **{name: f"{name.lower()}_contents" for name in ("BOOL", "INT64", "UINT64", "FP32", "FP64", "BYTES")},
}
"""Each datatype's field in `contents`."""


def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"inference.{name}"))


_InferRequest, _InferResponse = message_type("ModelInferRequest"), message_type("ModelInferResponse")


@dataclass(slots=True, eq=False)
class InferQuery(Query):
    request_id: str
    outputs: Mapping[str, inference.Output]

    def encode(self, prediction: Prediction) -> bytes:
        response = _InferResponse(model_name=self.loaded.name, model_version=prediction.version, id=self.request_id)
        for name, output in self.outputs.items():
            response.outputs.add(name=name, datatype=output.datatype, shape=[len(prediction), *output.shape])
            response.raw_output_contents.append(output.raw(prediction))
        return response.SerializeToString()


class InferenceService:
    def __init__(self, core: Core, dispatcher: Dispatcher) -> None:
        self._core, self._dispatcher = core, dispatcher

    def methods(self) -> dict[str, Method]:
        core, model = self._core, self._core.registry.get
        methods = (
            self._simple("ServerLive", lambda _: {"live": True}, is_health=True),
            self._simple("ServerReady", lambda _: {"ready": core.is_serving}, is_health=True),
            self._simple("ServerMetadata", lambda _: inference.SERVER_METADATA),
            self._simple(
                "ModelReady",
                lambda asked: {"ready": inference.serves(model(asked.name), asked.version) and core.is_serving},
            ),
            self._simple("ModelMetadata", lambda asked: inference.model_metadata(model(asked.name), asked.version)),
            Method("ModelInfer", self.infer),
        )
        return {f"/{INFERENCE}/{method.name}": method for method in methods}

    def infer(self, exchange: GrpcExchange) -> None:
        self._dispatcher.submit(exchange, self._decode)

    def _decode(self, exchange: GrpcExchange) -> Query:
        request = request_of(exchange, _InferRequest)
        loaded = self._core.registry.get(request.model_name)
        outputs = inference.outputs_of(loaded, [output.name for output in request.outputs])
        flag_missing = "missing" in request.parameters and flags_missing(request.parameters["missing"].string_param)
        tensors.check_count(len(request.inputs), loaded)
        rows = tensors.rows_from(_tensors_of(request), request.model_version, loaded)
        return InferQuery(loaded, rows, PLAIN, flag_missing, 0, request.id, outputs)

    def _simple(self, name: str, fields_for: Callable[[Any], dict[str, object]], is_health: bool = False) -> Method:
        request_type, response_type = message_type(f"{name}Request"), message_type(f"{name}Response")
        handle = AtOnce(self._core.call_log, request_type, lambda request: response_type(**fields_for(request)))
        return Method(name, handle, is_health=is_health)


def _tensors_of(request: Any) -> list[tensors.Tensor]:
    inputs, raws = request.inputs, request.raw_input_contents
    if raws and len(raws) != len(inputs):
        raise InvalidInputError(f"got {len(raws):,} raw_input_contents for {len(inputs):,} inputs")
    data = raws or map(_contents_of, inputs)
    return [
        tensors.Tensor(each.name, each.datatype, each.shape[:3], own) for each, own in zip(inputs, data, strict=True)
    ]


def _contents_of(tensor: Any) -> bytes | list[Any]:
    """Floats come raw, so that none becomes a Python object."""
    if tensor.datatype not in _CONTENTS:
        return []
    elements = getattr(tensor.contents, _CONTENTS[tensor.datatype])
    is_float = tensor.datatype.startswith("FP")
    return np.asarray(elements, tensors.LAYOUTS[tensor.datatype]).tobytes() if is_float else elements[:]
