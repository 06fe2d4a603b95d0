from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PredictRequest(_message.Message):
    __slots__ = ("rows", "packed", "feature_names", "neighbors", "model", "version", "flag_missing", "ignore_unknown_names", "neighbor_count", "explain")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    FEATURE_NAMES_FIELD_NUMBER: _ClassVar[int]
    NEIGHBORS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    FLAG_MISSING_FIELD_NUMBER: _ClassVar[int]
    IGNORE_UNKNOWN_NAMES_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOR_COUNT_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    rows: _containers.RepeatedCompositeFieldContainer[Row]
    packed: PackedRows
    feature_names: _containers.RepeatedScalarFieldContainer[str]
    neighbors: bool
    model: str
    version: str
    flag_missing: bool
    ignore_unknown_names: bool
    neighbor_count: int
    explain: bool
    def __init__(self, rows: _Optional[_Iterable[_Union[Row, _Mapping]]] = ..., packed: _Optional[_Union[PackedRows, _Mapping]] = ..., feature_names: _Optional[_Iterable[str]] = ..., neighbors: bool = ..., model: _Optional[str] = ..., version: _Optional[str] = ..., flag_missing: bool = ..., ignore_unknown_names: bool = ..., neighbor_count: _Optional[int] = ..., explain: bool = ...) -> None: ...

class Row(_message.Message):
    __slots__ = ("values", "cells")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    cells: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    def __init__(self, values: _Optional[_Iterable[float]] = ..., cells: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ...) -> None: ...

class PackedRows(_message.Message):
    __slots__ = ("columns", "values", "is_text", "texts")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    IS_TEXT_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    columns: int
    values: bytes
    is_text: bytes
    texts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, columns: _Optional[int] = ..., values: _Optional[bytes] = ..., is_text: _Optional[bytes] = ..., texts: _Optional[_Iterable[str]] = ...) -> None: ...

class PredictResponse(_message.Message):
    __slots__ = ("version", "classes", "predictions", "packed", "workers", "label_type", "features")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    LABEL_TYPE_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    version: str
    classes: _containers.RepeatedScalarFieldContainer[str]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    packed: PackedPredictions
    workers: int
    label_type: str
    features: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, version: _Optional[str] = ..., classes: _Optional[_Iterable[str]] = ..., predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ..., packed: _Optional[_Union[PackedPredictions, _Mapping]] = ..., workers: _Optional[int] = ..., label_type: _Optional[str] = ..., features: _Optional[_Iterable[str]] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("label", "probabilities", "value", "spread", "novelty", "needs_review", "unseen", "neighbors", "missing", "lower", "upper", "label_set", "effects")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    NOVELTY_FIELD_NUMBER: _ClassVar[int]
    NEEDS_REVIEW_FIELD_NUMBER: _ClassVar[int]
    UNSEEN_FIELD_NUMBER: _ClassVar[int]
    NEIGHBORS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    LABEL_SET_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    label: str
    probabilities: _containers.RepeatedScalarFieldContainer[float]
    value: float
    spread: float
    novelty: float
    needs_review: bool
    unseen: _containers.RepeatedScalarFieldContainer[str]
    neighbors: _containers.RepeatedCompositeFieldContainer[Neighbor]
    missing: _containers.RepeatedScalarFieldContainer[str]
    lower: float
    upper: float
    label_set: _containers.RepeatedScalarFieldContainer[str]
    effects: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, label: _Optional[str] = ..., probabilities: _Optional[_Iterable[float]] = ..., value: _Optional[float] = ..., spread: _Optional[float] = ..., novelty: _Optional[float] = ..., needs_review: bool = ..., unseen: _Optional[_Iterable[str]] = ..., neighbors: _Optional[_Iterable[_Union[Neighbor, _Mapping]]] = ..., missing: _Optional[_Iterable[str]] = ..., lower: _Optional[float] = ..., upper: _Optional[float] = ..., label_set: _Optional[_Iterable[str]] = ..., effects: _Optional[_Iterable[float]] = ...) -> None: ...

class Neighbor(_message.Message):
    __slots__ = ("row", "distance", "id", "label", "value", "weight", "shown")
    ROW_FIELD_NUMBER: _ClassVar[int]
    DISTANCE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    SHOWN_FIELD_NUMBER: _ClassVar[int]
    row: int
    distance: float
    id: str
    label: str
    value: float
    weight: float
    shown: _struct_pb2.Struct
    def __init__(self, row: _Optional[int] = ..., distance: _Optional[float] = ..., id: _Optional[str] = ..., label: _Optional[str] = ..., value: _Optional[float] = ..., weight: _Optional[float] = ..., shown: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ...) -> None: ...

class PackedPredictions(_message.Message):
    __slots__ = ("winners", "probabilities", "values", "spread", "novelty", "needs_review", "unseen", "neighbor_rows", "neighbor_distances", "neighbor_ids", "missing", "lower", "upper", "in_set", "neighbor_weights", "neighbor_targets", "neighbor_shown", "effects")
    WINNERS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    NOVELTY_FIELD_NUMBER: _ClassVar[int]
    NEEDS_REVIEW_FIELD_NUMBER: _ClassVar[int]
    UNSEEN_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOR_ROWS_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOR_DISTANCES_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOR_IDS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    IN_SET_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOR_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOR_TARGETS_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOR_SHOWN_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    winners: bytes
    probabilities: bytes
    values: bytes
    spread: bytes
    novelty: bytes
    needs_review: bytes
    unseen: _containers.RepeatedCompositeFieldContainer[UnseenLevels]
    neighbor_rows: bytes
    neighbor_distances: bytes
    neighbor_ids: _containers.RepeatedScalarFieldContainer[str]
    missing: _containers.RepeatedCompositeFieldContainer[UnseenLevels]
    lower: bytes
    upper: bytes
    in_set: bytes
    neighbor_weights: bytes
    neighbor_targets: bytes
    neighbor_shown: bytes
    effects: bytes
    def __init__(self, winners: _Optional[bytes] = ..., probabilities: _Optional[bytes] = ..., values: _Optional[bytes] = ..., spread: _Optional[bytes] = ..., novelty: _Optional[bytes] = ..., needs_review: _Optional[bytes] = ..., unseen: _Optional[_Iterable[_Union[UnseenLevels, _Mapping]]] = ..., neighbor_rows: _Optional[bytes] = ..., neighbor_distances: _Optional[bytes] = ..., neighbor_ids: _Optional[_Iterable[str]] = ..., missing: _Optional[_Iterable[_Union[UnseenLevels, _Mapping]]] = ..., lower: _Optional[bytes] = ..., upper: _Optional[bytes] = ..., in_set: _Optional[bytes] = ..., neighbor_weights: _Optional[bytes] = ..., neighbor_targets: _Optional[bytes] = ..., neighbor_shown: _Optional[bytes] = ..., effects: _Optional[bytes] = ...) -> None: ...

class UnseenLevels(_message.Message):
    __slots__ = ("row", "features")
    ROW_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    row: int
    features: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, row: _Optional[int] = ..., features: _Optional[_Iterable[str]] = ...) -> None: ...

class RowError(_message.Message):
    __slots__ = ("row", "feature", "problem")
    ROW_FIELD_NUMBER: _ClassVar[int]
    FEATURE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    row: int
    feature: str
    problem: str
    def __init__(self, row: _Optional[int] = ..., feature: _Optional[str] = ..., problem: _Optional[str] = ...) -> None: ...

class PredictStreamRequest(_message.Message):
    __slots__ = ("request", "first_row")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    FIRST_ROW_FIELD_NUMBER: _ClassVar[int]
    request: PredictRequest
    first_row: int
    def __init__(self, request: _Optional[_Union[PredictRequest, _Mapping]] = ..., first_row: _Optional[int] = ...) -> None: ...

class PredictStreamResponse(_message.Message):
    __slots__ = ("response",)
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    response: PredictResponse
    def __init__(self, response: _Optional[_Union[PredictResponse, _Mapping]] = ...) -> None: ...

class GetModelRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class GetModelResponse(_message.Message):
    __slots__ = ("name", "version", "task", "target", "features", "classes", "algorithm", "k", "metric", "search", "id_column", "decimal", "neighbors_allowed", "limits", "columns", "coverage")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    ID_COLUMN_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    NEIGHBORS_ALLOWED_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    COVERAGE_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    task: str
    target: str
    features: _containers.RepeatedCompositeFieldContainer[Feature]
    classes: _containers.RepeatedScalarFieldContainer[str]
    algorithm: str
    k: int
    metric: str
    search: str
    id_column: str
    decimal: str
    neighbors_allowed: bool
    limits: Limits
    columns: _containers.RepeatedScalarFieldContainer[str]
    coverage: float
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., task: _Optional[str] = ..., target: _Optional[str] = ..., features: _Optional[_Iterable[_Union[Feature, _Mapping]]] = ..., classes: _Optional[_Iterable[str]] = ..., algorithm: _Optional[str] = ..., k: _Optional[int] = ..., metric: _Optional[str] = ..., search: _Optional[str] = ..., id_column: _Optional[str] = ..., decimal: _Optional[str] = ..., neighbors_allowed: bool = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., columns: _Optional[_Iterable[str]] = ..., coverage: _Optional[float] = ...) -> None: ...

class Feature(_message.Message):
    __slots__ = ("name", "kind", "optional", "date_format", "unit", "gap_markers", "length")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    DATE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    GAP_MARKERS_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    optional: bool
    date_format: str
    unit: str
    gap_markers: _containers.RepeatedScalarFieldContainer[str]
    length: int
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., optional: bool = ..., date_format: _Optional[str] = ..., unit: _Optional[str] = ..., gap_markers: _Optional[_Iterable[str]] = ..., length: _Optional[int] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_request_bytes", "max_rows", "max_rows_with_neighbors", "max_rows_explained")
    MAX_REQUEST_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_ROWS_FIELD_NUMBER: _ClassVar[int]
    MAX_ROWS_WITH_NEIGHBORS_FIELD_NUMBER: _ClassVar[int]
    MAX_ROWS_EXPLAINED_FIELD_NUMBER: _ClassVar[int]
    max_request_bytes: int
    max_rows: int
    max_rows_with_neighbors: int
    max_rows_explained: int
    def __init__(self, max_request_bytes: _Optional[int] = ..., max_rows: _Optional[int] = ..., max_rows_with_neighbors: _Optional[int] = ..., max_rows_explained: _Optional[int] = ...) -> None: ...
