"""Rows into requests, and responses into results."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import grpc
import numpy as np

from nearvote_client import errors
from nearvote_client.results import ROW_ARRAYS, FeatureInfo, ModelInfo, Neighbors, Prediction
from nearvote_client.rows import Rows
from nearvote_client.v1 import prediction_pb2 as pb

SERVICE = "nearvote.v1.PredictionService"
MAX_RESPONSE_BYTES = 64 * 2**20

STATUSES: dict[type[errors.NearvoteError], grpc.StatusCode] = {
    errors.InvalidInputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.VersionMismatchError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDeniedError: grpc.StatusCode.PERMISSION_DENIED,
    errors.ResourceExhaustedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
    errors.DeadlineExceededError: grpc.StatusCode.DEADLINE_EXCEEDED,
}
"""The server reads this table one way and the client the other."""

_PART_ROWS = 4096
_SMALL_ROWS = 256
_SMALL_BYTES = 2**18


def request_for(rows: Rows, options: dict[str, Any]) -> pb.PredictRequest:
    request = pb.PredictRequest(feature_names=rows.names, **options)
    request.packed.columns = rows.values.shape[1]
    request.packed.values = rows.values.astype("<f8", copy=False).tobytes()
    if rows.is_text is not None:
        request.packed.is_text = rows.is_text.tobytes()
        request.packed.texts.extend(rows.texts)
    return request


def is_small(rows: Rows) -> bool:
    """Whether the rows fit one message on any server, so that its limits need not be asked for."""
    return len(rows.values) <= _SMALL_ROWS and _most_bytes(rows) <= _SMALL_BYTES


def split(rows: Rows, info: ModelInfo, neighbors: bool) -> list[slice]:
    """Cut the rows into parts that each keep to the server's limits."""
    step = max(1, min(_PART_ROWS, info.max_rows_with_neighbors if neighbors else info.max_rows))

    def fitting(start: int, stop: int) -> Iterator[slice]:
        if stop - start == 1 or _most_bytes(rows.take(slice(start, stop))) <= info.max_request_bytes:
            yield slice(start, stop)
        else:
            yield from fitting(start, (start + stop) // 2)
            yield from fitting((start + stop) // 2, stop)

    count = len(rows.values)
    return [part for start in range(0, count, step) for part in fitting(start, min(start + step, count))]


def _most_bytes(rows: Rows) -> int:
    return 1024 + 9 * rows.values.size + sum(4 * len(text) + 6 for text in (*rows.names, *rows.texts))


def prediction_from(response: pb.PredictResponse) -> Prediction:
    packed = response.packed
    arrays = {name: np.frombuffer(bytearray(getattr(packed, name)), dtype) for name, dtype in ROW_ARRAYS.items()}
    count, classes = len(arrays["novelty"]), list(response.classes)
    arrays["probabilities"] = arrays["probabilities"].reshape(count, len(classes))
    neighbors = None
    if raw := packed.neighbor_rows:
        rows = np.frombuffer(bytearray(raw), "<i8").reshape(count, -1)
        distances = np.frombuffer(bytearray(packed.neighbor_distances), "<f8").reshape(count, -1)
        ids, k = list(packed.neighbor_ids), rows.shape[1]
        neighbors = Neighbors(rows, distances, [ids[start : start + k] for start in range(0, len(ids), k)])
    unseen = {entry.row: list(entry.features) for entry in packed.unseen}
    return Prediction(response.version, classes, unseen=unseen, neighbors=neighbors, **arrays)


def info_from(response: pb.GetModelResponse) -> ModelInfo:
    values = {
        field.name: getattr(response.limits if field.name.startswith("max_") else response, field.name)
        for field in fields(ModelInfo)
    }
    values["features"] = [FeatureInfo(f.name, f.kind, f.optional, f.date_format) for f in response.features]
    values["classes"], values["columns"] = list(response.classes), list(response.columns)
    return ModelInfo(**values)


def error_from(error: grpc.RpcError) -> errors.NearvoteError:
    kind = next((kind for kind, code in STATUSES.items() if code == error.code()), errors.NearvoteError)
    return kind(error.details() or error.code().name)
