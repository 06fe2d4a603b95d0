"""The Open Inference Protocol's REST form, with Triton's extension for binary tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from nearvote.serving import inference, tensors
from nearvote.serving.exchange import Query
from nearvote.serving.http.bodies import Cell, decoded, parsed
from nearvote.serving.http.exchange import HttpExchange
from nearvote.serving.http.vectors import tensor_numbers
from nearvote.serving.loaded_version import LoadedVersion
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


_NO_DATA = msgspec.Raw(b"[]")


class _RawInput(InferInput):
    data: msgspec.Raw = _NO_DATA  # type: ignore[assignment]


class _RawRequest(InferRequest):
    """For a model that has vectors."""

    inputs: list[_RawInput]  # type: ignore[assignment]


_DECODER, _RAW_DECODER = msgspec.json.Decoder(InferRequest), msgspec.json.Decoder(_RawRequest)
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
    request, vectors = _request_in(body[:start], loaded)
    parameters, asked = request.parameters or _NO_PARAMETERS, request.outputs or []
    outputs = inference.outputs_of(loaded, [output.name for output in asked])
    binary = set(outputs if parameters.binary_data_output else ())
    for output in asked:
        if output.parameters and output.parameters.binary_data is not None:
            (binary.add if output.parameters.binary_data else binary.discard)(output.name)
    inputs = _tensors(request.inputs, vectors, body, start)
    rows = tensors.rows_from(inputs, exchange.path_parts.get("version", ""), loaded)
    query = RestQuery(
        loaded, rows, PLAIN, parameters.missing == "flag", 0, request.id, outputs, binary, exchange.response_headers
    )
    if query.response_bytes > MAX_RESPONSE_BYTES:
        raise TooLargeError("as JSON, the answers to this many rows do not fit a response; split the request")
    return query


def _request_in(head: bytes, loaded: LoadedVersion) -> tuple[InferRequest, dict[int, bytes]]:
    """The data of vectors is taken out of the request, and comes beside it as raw FP32, by the place of its input."""
    schema = loaded.model.encoder.schema
    if not schema.vector_count:
        return decoded(head, _DECODER, loaded), {}
    raw, vectors = decoded(head, _RAW_DECODER, loaded), {}
    for place, each in enumerate(raw.inputs):
        may_be_vectors = schema.is_one_vector if len(raw.inputs) == 1 else len(each.shape) == 2
        is_wide = may_be_vectors and each.shape and each.shape[-1] > 1 and tensors.LAYOUTS.get(each.datatype)
        if is_wide and (numbers := tensor_numbers(each.data, each.shape[-1])) is not None:
            vectors[place], each.data = numbers.tobytes(), _NO_DATA
    return parsed(msgspec.json.encode(raw), _DECODER), vectors


def _tensors(inputs: Sequence[InferInput], vectors: dict[int, bytes], body: bytes, start: int) -> list[tensors.Tensor]:
    found = []
    data: bytes | list[Any]
    for place, each in enumerate(inputs):
        datatype = each.datatype
        if (size := each.parameters.binary_data_size if each.parameters else None) is None:
            datatype, data = ("FP32", vectors[place]) if place in vectors else (datatype, _flattened(each))
        elif 0 <= size <= len(body) - start:
            data, start = body[start : start + size], start + size
        else:
            raise InvalidInputError(f"input {quoted(each.name)}: its binary_data_size runs past the end of the body")
        found.append(tensors.Tensor(each.name, datatype, each.shape[:3], data))
    return found


def _flattened(given: InferInput) -> list[Any]:
    """Nested rows must be those of the shape, or their values would end up in other rows."""
    if list not in set(map(type, given.data)):
        return given.data
    rows = [part if isinstance(part, list) else [part] for part in given.data]
    for number, row in enumerate(rows if len(given.shape) == 2 else ()):
        if len(row) != given.shape[1]:
            problem = f"expected {given.shape[1]:,} values, as its shape says, got {len(row):,}"
            raise InvalidInputError(f"input {quoted(given.name)}, row {number}: {problem}")
    return [cell for row in rows for cell in row]
