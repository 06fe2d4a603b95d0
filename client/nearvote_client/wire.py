"""Rows into requests, and responses into results."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from operator import length_hint
from typing import Any

import grpc
import numpy as np

from nearvote_client import errors
from nearvote_client.details import Details
from nearvote_client.frames import has_numbered_columns
from nearvote_client.labels import label_type_of, typed_labels
from nearvote_client.neighbors import Neighbors
from nearvote_client.protocol import FEW_EXPLAINED_ROWS, error_of
from nearvote_client.results import ROW_ARRAYS, FeatureInfo, ModelInfo, Prediction
from nearvote_client.rows import Rows, as_rows
from nearvote_client.v1 import prediction_pb2 as pb

SERVICE = "nearvote.v1.PredictionService"
ROW_ERROR_TRAILER = "nearvote-row-error-bin"

_PART_ROWS = 4096
_SMALL_ROWS = 256
_SMALL_NEIGHBORS = 10_000
_SMALL_BYTES = 2**18


def detail_fields(details: Details) -> dict[str, Any]:
    """Of a request."""
    return {
        "neighbors": bool(details.neighbors),
        "neighbor_count": max(details.neighbors, 0),
        "explain": details.explain,
    }


def request_for(rows: Rows, options: dict[str, Any]) -> pb.PredictRequest:
    request = pb.PredictRequest(feature_names=rows.names, ignore_unknown_names=rows.ignores_unknown_names, **options)
    request.packed.columns = rows.values.shape[1]
    request.packed.values = rows.values.astype("<f8", copy=False).tobytes()
    if rows.is_text is not None:
        request.packed.is_text = rows.is_text.tobytes()
        request.packed.texts.extend(rows.texts)
    return request


def rows_as_given(data: Any, names: Sequence[str]) -> Rows | None:
    """The rows, unless converting them takes knowing which columns the model uses."""
    if hasattr(data, "columns") and has_numbered_columns(data):
        return None
    try:
        return as_rows(data, names)
    except errors.InvalidRowError as error:
        if not error.feature:
            raise
        return None


def small_rows(data: Any, names: Sequence[str], details: Details) -> Rows | None:
    """The rows, if they also fit one message on any server, so that nothing need be asked of it first."""
    most = min(FEW_EXPLAINED_ROWS if details.explain else _SMALL_ROWS, _SMALL_NEIGHBORS // max(details.neighbors, 1))
    if not isinstance(data, Mapping | Rows) and length_hint(data) > most:
        return None
    rows = rows_as_given(data, names)
    return rows if rows and len(rows.values) <= most and _most_bytes(rows) <= _SMALL_BYTES else None


def rows_for(data: Any, names: Sequence[str], info: ModelInfo) -> Rows:
    """Only the columns that the model uses, and its id column if that is there, for the server's audit log."""
    features = tuple(feature.name for feature in info.features)
    if info.id_column:
        with suppress(errors.InvalidInputError):
            return as_rows(data, names, (*features, info.id_column))
    return as_rows(data, names, features)


def split(rows: Rows, info: ModelInfo, details: Details) -> list[slice]:
    """Cut the rows into parts that each keep to the server's limits."""
    step = min(_PART_ROWS, info.max_rows_explained if details.explain else info.max_rows)
    if details.neighbors:
        with_neighbors = info.max_rows_with_neighbors * info.k // max(details.neighbors, info.k, 1)
        step = min(step, with_neighbors // (2 if details.explain else 1))
    step = max(step, 1)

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
    arrays: dict[str, Any] = {
        name: np.frombuffer(bytearray(getattr(packed, name)), dtype) for name, dtype in ROW_ARRAYS.items()
    }
    count, classes = len(arrays["novelty"]), list(response.classes)
    arrays["probabilities"] = arrays["probabilities"].reshape(count, len(classes))
    arrays["in_set"] = arrays["in_set"].reshape(count, len(arrays["in_set"]) // count)
    unseen = {entry.row: list(entry.features) for entry in packed.unseen}
    missing = {entry.row: list(entry.features) for entry in packed.missing}
    label_type = response.label_type or label_type_of(classes)
    prediction = Prediction(response.version, classes, unseen=unseen, missing=missing, label_type=label_type, **arrays)
    if rows := packed.neighbor_rows:
        prediction.neighbors = _neighbors_from(packed, _matrix(rows, "<i8", count), prediction)
    if effects := packed.effects:
        prediction.effects, prediction.features = _matrix(effects, "<f8", count), tuple(response.features)
    return prediction


def _neighbors_from(packed: pb.PackedPredictions, rows: Any, prediction: Prediction) -> Neighbors:
    (count, width), ids = rows.shape, packed.neighbor_ids[:]
    classes = typed_labels(tuple(prediction.classes), prediction.label_type) if prediction.classes else None
    shown = json.loads(packed.neighbor_shown) if packed.neighbor_shown else {}
    return Neighbors(
        rows,
        _matrix(packed.neighbor_distances, "<f8", count),
        [ids[start : start + width] for start in range(0, len(ids), width)],
        _matrix(packed.neighbor_weights, "<f8", count),
        _matrix(packed.neighbor_targets, "<i4" if prediction.classes else "<f8", count),
        classes,
        {name: np.array(cells, object) for name, cells in shown.items()},
    )


def _matrix(raw: bytes, dtype: str, rows: int) -> Any:
    return np.frombuffer(bytearray(raw), dtype).reshape(rows, -1)


def info_from(response: pb.GetModelResponse) -> ModelInfo:
    values = {
        field.name: getattr(response.limits if field.name.startswith("max_") else response, field.name)
        for field in fields(ModelInfo)
    }
    values["features"] = [
        FeatureInfo(f.name, f.kind, f.optional, f.date_format, f.unit, tuple(f.gap_markers), f.length)
        for f in response.features
    ]
    values["classes"], values["columns"] = list(response.classes), list(response.columns)
    return ModelInfo(**values)


def error_from(error: grpc.RpcError) -> errors.NearvoteError:
    trailers: Any = error.trailing_metadata() or ()
    for key, value in trailers:
        if key == ROW_ERROR_TRAILER:
            fault = pb.RowError.FromString(value)
            return errors.InvalidRowError(fault.row, fault.feature, fault.problem)
    details = error.details() or ""
    if details.startswith("failed to connect") and "Socket closed" in details:
        details += "; if the server uses TLS, the client must too"
    return error_of(error.code().name, details)
