"""`/v1/predict`: plain JSON rows in, a JSON object for each row out."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import msgspec

from nearvote.serving.exchange import Query
from nearvote.serving.http.bodies import Cell, check_cells, decoded, parsed
from nearvote.serving.http.exchange import HttpExchange
from nearvote.serving.http.vectors import with_compact_vectors
from nearvote.serving.loaded_version import LoadedVersion
from nearvote.serving.registry import Registry
from nearvote_client.details import Details
from nearvote_client.errors import InvalidInputError, InvalidRowError, TooLargeError
from nearvote_client.neighbors import Neighbors
from nearvote_client.protocol import MAX_RESPONSE_BYTES
from nearvote_client.results import Prediction
from nearvote_client.rows import OnMissing, as_rows

_BLOCK_CELLS = 8192


class PredictRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Each row is an object of cells by name, or a list of cells in the order of the features or of `names`."""

    rows: list[dict[str, Cell | list[float]] | list[Cell | list[float]]]
    names: list[str] = []
    neighbors: bool | int = False
    explain: bool = False
    missing: OnMissing = "refuse"
    version: str = ""


class Neighbor(msgspec.Struct, omit_defaults=True, gc=False):
    row: int
    distance: float
    target: int | float | str | bool
    weight: float
    id: str | None = None
    shown: dict[str, Cell] | None = None


class Answer(msgspec.Struct, omit_defaults=True, kw_only=True):
    """`prediction` has the target's own type.

    Classes have `probabilities` and a `label_set` of their names. A quantity has `spread`, `lower` and `upper`.
    """

    prediction: int | float | str | bool
    probabilities: dict[str, float] | None = None
    label_set: list[str] | None = None
    spread: float | None = None
    lower: float | None = None
    upper: float | None = None
    novelty: float
    needs_review: bool
    unseen: list[str] | None = None
    missing: list[str] | None = None
    effects: dict[str, float] | None = None
    neighbors: list[Neighbor] | None = None


class PredictResponse(msgspec.Struct):
    version: str
    predictions: list[Answer]


class _RawRequest(PredictRequest):
    rows: list[msgspec.Raw]  # type: ignore[assignment]


_DECODER, _RAW_DECODER = msgspec.json.Decoder(PredictRequest), msgspec.json.Decoder(_RawRequest)


@dataclass(slots=True, eq=False)
class JsonQuery(Query):
    @property
    def response_bytes(self) -> int:
        return len(self.rows.values) * _row_bytes(self.loaded, self.details)

    def encode(self, prediction: Prediction) -> bytes:
        """A block at a time, since the objects take ten times the memory of their JSON."""
        neighbors = self.details.neighbor_count(self.loaded.model.k)
        step = 1 + _BLOCK_CELLS // (1 + len(prediction.classes) + len(prediction.features) + neighbors)
        blocks = (
            [prediction]
            if len(prediction) <= step
            else (prediction.take(start, start + step) for start in range(0, len(prediction), step))
        )
        answers = b",".join(msgspec.json.encode(_answers(block))[1:-1] for block in blocks)
        return b'{"version":%b,"predictions":[%b]}' % (msgspec.json.encode(prediction.version), answers)


def decode(registry: Registry, exchange: HttpExchange) -> Query:
    loaded = registry.get(exchange.path_parts.get("name", ""))
    request = _request_in(exchange.body, loaded)
    objects = [row for row in request.rows if isinstance(row, dict)]
    details = Details.of(request.neighbors, request.explain)
    loaded.check(len(request.rows), version=request.version, named=bool(objects or request.names), details=details)
    if len(request.rows) > (most := MAX_RESPONSE_BYTES // _row_bytes(loaded, details)):
        raise TooLargeError(f"as JSON, the answers to only {most:,} rows fit a response; split the request")
    if objects and request.names:
        raise InvalidInputError("names is for rows that are lists")
    if len(objects) > 1:
        check_cells(len(objects) * len(set().union(*objects)))  # Each gets every other's keys.
    return JsonQuery(loaded, as_rows(request.rows, request.names), details, request.missing == "flag", 0)


def _request_in(body: bytes, loaded: LoadedVersion) -> PredictRequest:
    schema = loaded.model.encoder.schema
    if not schema.vector_count:
        return decoded(body, _DECODER, loaded)
    raw = decoded(body, _RAW_DECODER, loaded)
    may_be_vectors = schema.is_one_vector and len(raw.names) <= 1
    rows = [with_compact_vectors(row, may_be_vectors) for row in raw.rows]
    request = parsed(msgspec.json.encode(msgspec.structs.replace(raw, rows=rows)), _DECODER)
    for number, row in enumerate(request.rows if may_be_vectors else ()):
        if isinstance(row, list) and len(row) > 1:
            raise InvalidRowError(number, schema.names[0], "expected one cell, or a row of nothing but numbers")
    return request


def _row_bytes(loaded: LoadedVersion, details: Details) -> int:
    """A probability takes up to 24 characters, and has its class's name beside it. Details take thrice their bytes."""
    plain = loaded.row_bytes + 144 + loaded.class_bytes + 18 * len(loaded.model.classes)
    return plain + 3 * (loaded.bytes_for(details) - loaded.row_bytes)


def _answers(prediction: Prediction) -> list[Answer]:
    classes = prediction.classes
    details: list[Any] = (prediction.probabilities if classes else prediction.spread).tolist()
    columns = (prediction.predictions.tolist(), details, prediction.novelty.tolist(), prediction.needs_review.tolist())
    answers = [
        Answer(
            prediction=answer,
            probabilities=dict(zip(classes, detail, strict=True)) if classes else None,
            spread=None if classes else detail,
            novelty=novelty,
            needs_review=needs_review,
        )
        for answer, detail, novelty, needs_review in zip(*columns, strict=True)
    ]
    for answer, labels in zip(answers, prediction.label_sets, strict=False):
        answer.label_set = labels
    for answer, lower, upper in zip(answers, prediction.lower.tolist(), prediction.upper.tolist(), strict=False):
        answer.lower, answer.upper = lower, upper
    for row, features in prediction.unseen.items():
        answers[row].unseen = features
    for row, features in prediction.missing.items():
        answers[row].missing = features
    if prediction.effects is not None:
        for answer, effects in zip(answers, prediction.effects.tolist(), strict=True):
            answer.effects = dict(zip(prediction.features, effects, strict=True))
    if prediction.neighbors:
        for answer, neighbors in zip(answers, _neighbors(prediction.neighbors), strict=True):
            answer.neighbors = neighbors
    return answers


def _neighbors(near: Neighbors) -> list[list[Neighbor]]:
    """They are made in one flat list, which is quicker than a loop for each row."""
    fields: list[Iterable[Any]] = [
        matrix.ravel().tolist() for matrix in (near.rows, near.distances, near.targets, near.weights)
    ]
    if near.ids or near.shown:
        fields.append(chain.from_iterable(near.ids) if near.ids else repeat(None))
    if near.shown:
        cells = zip(*(matrix.ravel().tolist() for matrix in near.shown.values()), strict=True)
        fields.append(map(dict, map(zip, repeat(tuple(near.shown)), cells)))
    flat, width = list(map(Neighbor, *fields)), near.rows.shape[1]
    return [flat[row * width : row * width + count] for row, count in enumerate(near.counts)]
