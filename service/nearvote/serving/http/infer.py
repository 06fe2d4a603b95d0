"""The Open Inference Protocol's REST form, with Triton's extension for binary tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from nearvote.model.features.schema import Schema
from nearvote.serving import inference, tensors
from nearvote.serving.exchange import Query
from nearvote.serving.http.bodies import Cell, decoded, parsed
from nearvote.serving.http.exchange import HttpExchange
from nearvote.serving.http.vectors import tensor_numbers
from nearvote.serving.registry import Registry
from nearvote_client.details import PLAIN
from nearvote_client.errors import InvalidInputError, TooLargeError, quoted
from nearvote_client.protocol import MAX_RESPONSE_BYTES
from nearvote_client.results import Prediction
from nearvote_client.rows import OnMissing

JSON_LENGTH = "Inference-Header-Content-Length"
"""With this header, a body is that many bytes of JSON and then the raw tensors."""


class Parameters(msgspec.Struct):
    """Any others are ignored."""

    missing: OnMissing = "refuse"
    binary_data: bool | None = None
    binary_data_output: bool = False
    binary_data_size: int | None = None


class InferInput(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]
    data: list[Cell | list[Cell]] = []
    parameters: Parameters | None = None


class RequestedOutput(msgspec.Struct):
    name: str
    parameters: Parameters | None = None


class InferRequest(msgspec.Struct):
    inputs: list[InferInput]
    id: str | None = None
    outputs: list[RequestedOutput] | None = None
    parameters: Parameters | None = None


class _RawInput(InferInput):
    data: msgspec.Raw = msgspec.Raw(b"[]")  # type: ignore[assignment]


class _RawRequest(InferRequest):
    """For a model that has vectors."""

    inputs: list[_RawInput]  # type: ignore[assignment]


_DECODER = msgspec.json.Decoder(InferRequest)
_RAW_DECODER: "msgspec.json.Decoder[InferRequest]" = msgspec.json.Decoder(_RawRequest)
_DATA_DECODER = msgspec.json.Decoder(list[Cell | list[Cell]])
_NO_PARAMETERS = Parameters()


@dataclass(slots=True, eq=False)
class RestQuery(Query):
    request_id: str | None
    outputs: Mapping[str, inference.Output]
    binary: set[str]
    """The outputs that are to be sent raw."""
    response_headers: dict[str, str]

    @property
    def response_bytes(self) -> int:
        return len(self.rows.values) * self.loaded.row_bytes * (1 if len(self.binary) == len(self.outputs) else 3)

    def encode(self, prediction: Prediction) -> bytes:
        outputs, raws, rows = [], [], len(prediction)
        for name, output in self.outputs.items():
            entry: dict[str, Any] = {
                "name": name,
                "datatype": output.datatype,
                "shape": [rows, *output.shape],
            }
            if name in self.binary:
                raws.append(output.raw(prediction))
                entry["parameters"] = {"binary_data_size": len(raws[-1])}
            else:
                entry["data"] = output.elements(prediction)
            outputs.append(entry)
        response = {
            "model_name": self.loaded.name,
            "model_version": prediction.version,
            "id": self.request_id or "",
            "outputs": outputs,
        }
        head = msgspec.json.encode(response)
        if raws:
            self.response_headers |= {JSON_LENGTH: str(len(head)), "Content-Type": "application/octet-stream"}
        return b"".join([head, *raws])


def decode(registry: Registry, exchange: HttpExchange) -> Query:
    loaded, body, length = registry.get(exchange.path_parts["name"]), exchange.body, exchange.header(JSON_LENGTH)
    if length and not (length.isascii() and length.isdecimal() and int(length[:12]) <= len(body)):
        raise InvalidInputError(f"{JSON_LENGTH} must be the number of bytes of JSON, got {quoted(length)}")
    start = int(length[:12] or len(body))
    schema = loaded.model.encoder.schema
    request = decoded(body[:start], _RAW_DECODER if schema.has_vectors else _DECODER, loaded)
    parameters, asked = request.parameters or _NO_PARAMETERS, request.outputs or []
    outputs = inference.outputs_of(loaded, [output.name for output in asked])
    binary = set(outputs if parameters.binary_data_output else ())
    for output in asked:
        if output.parameters and output.parameters.binary_data is not None:
            (binary.add if output.parameters.binary_data else binary.discard)(output.name)
    inputs = _tensors(request.inputs, body, start, schema)
    rows = tensors.rows_from(inputs, exchange.path_parts.get("version", ""), loaded)
    query = RestQuery(
        loaded, rows, PLAIN, parameters.missing == "flag", 0, request.id, outputs, binary, exchange.response_headers
    )
    if query.response_bytes > MAX_RESPONSE_BYTES:
        raise TooLargeError("as JSON, the answers to this many rows do not fit a response; split the request")
    return query


def _tensors(inputs: Sequence[InferInput], body: bytes, start: int, schema: Schema) -> list[tensors.Tensor]:
    found = []
    for each in inputs:
        if (size := each.parameters.binary_data_size if each.parameters else None) is None:
            is_vector = schema.is_one_vector if len(inputs) == 1 else len(each.shape) == 2 and each.shape[1] > 1
            found.append(_listed_tensor(each, is_vector))
        elif 0 <= size <= len(body) - start:
            found.append(tensors.Tensor(each.name, each.datatype, each.shape[:3], body[start : start + size]))
            start += size
        else:
            raise InvalidInputError(f"input {quoted(each.name)}: its binary_data_size runs past the end of the body")
    return found


def _listed_tensor(given: InferInput, is_vector: bool) -> tensors.Tensor:
    data: Any = given.data
    if isinstance(data, msgspec.Raw):
        if is_vector and tensors.LAYOUTS.get(given.datatype) and (numbers := tensor_numbers(data)) is not None:
            return tensors.Tensor(given.name, "FP32", given.shape[:3], numbers.tobytes())
        data = parsed(data, _DATA_DECODER)
    if list in set(map(type, data)):
        data = [cell for part in data for cell in (part if isinstance(part, list) else [part])]
    return tensors.Tensor(given.name, given.datatype, given.shape[:3], data)
