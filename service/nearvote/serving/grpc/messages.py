"""Messages of nearvote.v1 into rows, and predictions into messages. Nothing in a request is taken on trust."""

from dataclasses import asdict
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from google.protobuf.struct_pb2 import ListValue

from nearvote.model.arrays import Floats
from nearvote.serving.loaded_version import LoadedVersion
from nearvote_client.details import Details
from nearvote_client.errors import InvalidInputError, InvalidRowError, TooLargeError
from nearvote_client.frames import LONG_INTEGER
from nearvote_client.neighbors import Neighbors
from nearvote_client.results import ROW_ARRAYS, ModelInfo, Prediction
from nearvote_client.rows import Rows, common_width, from_cells
from nearvote_client.v1 import prediction_pb2 as pb

_MOST_TEXT_CHARACTERS = 2**28
"""Over all cells. A short message could otherwise have one long text read a million times."""
_CELL_VALUES = {kind: attrgetter(kind) for kind in ("number_value", "string_value", "bool_value")}
_WIDE_ROW = 48
"""With more numbers, to copy a row into an array is quicker than to make a Python object of each."""
_NUMBER_HEAD = b"\x0a\x09\x11"
"""What stands before each number of a ListValue on the wire: field 1, its 9 bytes, and in those field 2, a double."""
_LISTED_NUMBER = np.dtype([("head", f"V{len(_NUMBER_HEAD)}"), ("number", "<f8")])


def rows_from(request: pb.PredictRequest, details: Details, loaded: LoadedVersion) -> Rows:
    rows = _rows_from(request, details, loaded)
    return rows._replace(ignores_unknown_names=True) if request.ignore_unknown_names else rows


def _rows_from(request: pb.PredictRequest, details: Details, loaded: LoadedVersion) -> Rows:
    names, listed = tuple(request.feature_names), request.rows
    if listed:
        if request.HasField("packed"):
            raise InvalidInputError("set either rows or packed, not both")
        loaded.check(len(listed), version=request.version, named=bool(names), details=details)
        return _from_listed(listed, names, loaded.model.encoder.schema.is_one_vector)
    packed = request.packed
    raw, columns = packed.values, packed.columns
    if not raw:
        raise InvalidInputError("expected at least one row of values, got none")
    if not columns or len(raw) % (8 * columns):
        raise InvalidInputError(f"packed.values has {len(raw):,} bytes, which is not whole rows of {columns} doubles")
    loaded.check(len(raw) // (8 * columns), version=request.version, named=bool(names), details=details)
    values = np.frombuffer(raw, "<f8").reshape(-1, columns)
    return _with_texts(values, names, packed) if packed.is_text else Rows(values, names)


def _from_listed(listed: Any, names: tuple[str, ...], are_vectors: bool) -> Rows:
    if (are_vectors or len(listed[0].values) > _WIDE_ROW) and not any(row.cells for row in listed):
        arrays = [np.asarray(row.values, np.float64) for row in listed]
        common_width(list(map(len, arrays)))
        return Rows(np.array(arrays), names)
    cells: list[Any] = []
    widths, plain = [], True
    for number, row in enumerate(listed):
        values = row.values
        if row.cells:
            if values:
                raise InvalidRowError(number, "", "set either values or cells, not both")
            values, plain = [_cell(cell, number) for cell in row.cells], False
        cells += values
        widths.append(len(values))
    width = common_width(widths)
    return Rows(np.array(cells).reshape(-1, width), names) if plain else from_cells(cells, width, names)


def _cell(cell: Any, row: int) -> Any:
    kind = cell.WhichOneof("kind")
    if kind in _CELL_VALUES:
        return _CELL_VALUES[kind](cell)
    if kind in (None, "null_value"):
        return None
    if kind == "list_value" and (numbers := _numbers_in(cell.list_value)) is not None:
        return numbers
    raise InvalidRowError(row, "", "a cell must be a number, a string, a boolean, a list of numbers or null")


def _numbers_in(listed: ListValue) -> Floats | None:
    """None if it holds anything else. They are read from its wire form, where no number is a Python object."""
    listed.DiscardUnknownFields()
    wire = listed.SerializeToString()
    if len(wire) != len(listed.values) * _LISTED_NUMBER.itemsize:
        return None
    entries = np.frombuffer(wire, _LISTED_NUMBER)
    return entries["number"] if entries["head"].tobytes() == _NUMBER_HEAD * len(entries) else None


def _with_texts(values: Any, names: tuple[str, ...], packed: pb.PackedRows) -> Rows:
    flags, texts = np.frombuffer(packed.is_text, np.uint8), packed.texts[:]
    if len(flags) != values.size:
        raise InvalidInputError(f"packed.is_text has {len(flags):,} bytes for {values.size:,} cells")
    is_text = flags.astype(np.bool_).reshape(values.shape)
    codes = values[is_text].tolist()
    if not set(codes).issubset(range(len(texts))):
        raise InvalidInputError(f"a text cell's value must be an index into the {len(texts):,} packed.texts")
    if len(codes) > 256 and sum(len(texts[int(code)]) for code in codes) > _MOST_TEXT_CHARACTERS:
        raise TooLargeError(f"the text cells of a message may hold {_MOST_TEXT_CHARACTERS:,} characters")
    return Rows(values, names, is_text, texts)


def fill_packed(response: pb.PredictResponse, prediction: Prediction) -> None:
    packed = response.packed
    for name in ROW_ARRAYS:
        if raw := getattr(prediction, name).tobytes():
            setattr(packed, name, raw)
    for row, features in prediction.unseen.items():
        packed.unseen.add(row=row, features=features)
    for row, features in prediction.missing.items():
        packed.missing.add(row=row, features=features)
    if near := prediction.neighbors:
        packed.neighbor_rows, packed.neighbor_distances = near.rows.tobytes(), near.distances.tobytes()
        packed.neighbor_weights, packed.neighbor_targets = near.weights.tobytes(), near.outcomes.tobytes()
        if near.ids:
            packed.neighbor_ids.extend(list(chain.from_iterable(near.ids)))
        if near.shown:
            packed.neighbor_shown = msgspec.json.encode({name: cells.tolist() for name, cells in near.shown.items()})
    if prediction.effects is not None:
        packed.effects = prediction.effects.tobytes()


def fill_listed(response: pb.PredictResponse, prediction: Prediction) -> None:
    add, classes, listed = response.predictions.add, prediction.classes, response.predictions
    flags = (prediction.novelty.tolist(), prediction.needs_review.tolist())
    if classes:
        for winner, shares, novelty, review in zip(
            prediction.winners.tolist(), prediction.probabilities.tolist(), *flags, strict=True
        ):
            add(label=classes[winner], probabilities=shares, novelty=novelty, needs_review=review)
        for answer, labels in zip(listed, prediction.label_sets, strict=False):
            answer.label_set.extend(labels)
    else:
        for value, spread, novelty, review in zip(
            prediction.values.tolist(), prediction.spread.tolist(), *flags, strict=True
        ):
            add(value=value, spread=spread, novelty=novelty, needs_review=review)
        for answer, lower, upper in zip(listed, prediction.lower.tolist(), prediction.upper.tolist(), strict=False):
            answer.lower, answer.upper = lower, upper
    for row, features in prediction.unseen.items():
        listed[row].unseen.extend(features)
    for row, features in prediction.missing.items():
        listed[row].missing.extend(features)
    if prediction.effects is not None:
        for answer, effects in zip(listed, prediction.effects.tolist(), strict=True):
            answer.effects.extend(effects)
    if prediction.neighbors:
        _list_neighbors(listed, prediction.neighbors, classes)


def _list_neighbors(listed: Any, near: Neighbors, classes: list[str]) -> None:
    columns = map(near.as_lists, (near.rows, near.distances, near.weights, near.outcomes))
    for number, (answer, *own) in enumerate(zip(listed, *columns, strict=True)):
        for rank, (row, distance, weight, outcome) in enumerate(zip(*own, strict=True)):
            neighbor = answer.neighbors.add(row=row, distance=distance, weight=weight)
            if classes:
                neighbor.label = classes[outcome]
            else:
                neighbor.value = outcome
            if near.ids:
                neighbor.id = near.ids[number][rank]
            for name, cells in near.shown.items():
                cell = cells[number, rank]
                neighbor.shown[name] = str(cell) if isinstance(cell, int) and abs(cell) >= LONG_INTEGER else cell


def describe(info: ModelInfo) -> pb.GetModelResponse:
    fields = asdict(info)
    limits = {name: fields.pop(name) for name in list(fields) if name.startswith("max_")}
    return pb.GetModelResponse(**fields, limits=limits)
