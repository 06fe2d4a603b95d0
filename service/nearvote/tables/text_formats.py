"""Reads the formats of text that are not delimited: JSON, ARFF and LIBSVM."""

import io
import json
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from nearvote.model.features.feature import MOST_COLUMNS
from nearvote.tables.opening import Opening
from nearvote.tables.parts import Part
from nearvote_client.errors import InvalidInputError
from nearvote_client.names import INDEX_NAMES, distinct_names, is_positional, positional

MOST_LIBSVM_CELLS = 200_000_000

_HEAD_BYTES = 2**17
_LIBSVM_LINE = re.compile(rb"\s*[-+]?[0-9.][-+0-9.eE]*(?:\s+qid:[0-9]+)?(?:\s+[0-9]+:[-+0-9.eE]+)*\s*(?:#.*)?")
_ARFF_ATTRIBUTE = r"""(?im)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)"""


def reader_for(start: bytes) -> Callable[[bytes, Opening], Part] | None:
    """By the first lines of a text. None means that it is delimited."""
    head = start[:_HEAD_BYTES]
    if re.match(rb'\s*\[\s*\{\s*"', head):
        return read_json_array
    if re.match(rb'\s*\{\s*"', head):
        return read_json_lines
    whole_lines = (line.strip() for line in head.split(b"\n")[:-1])
    lines = [line for line in whole_lines if line and not line.startswith((b"%", b"#"))][:20]
    if lines and re.match(rb"(?i)\s*@relation\s", lines[0]):
        return read_arff
    if any(b":" in line for line in lines) and all(map(_LIBSVM_LINE.fullmatch, lines)):
        return read_libsvm
    return None


def read_json_array(data: bytes, opening: Opening) -> Part:
    return Part(pl.read_json(data, infer_schema_length=None).drop(INDEX_NAMES, strict=False))


def read_json_lines(data: bytes, opening: Opening) -> Part:
    lines = [(number, line) for number, line in enumerate(data.split(b"\n"), 1) if line.strip()]
    try:
        frame = pl.read_ndjson(data, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        if bad := next((number for number, line in lines if not _is_json_object(line)), None):
            raise InvalidInputError(
                f"{opening.where(bad)}: expected one whole JSON object on each line, or an array of them"
            ) from None
        raise
    if frame.height == 1 and frame.width > 1 and all(dtype.is_nested() for dtype in frame.dtypes):
        raise InvalidInputError(
            f'{opening.name} is one JSON object; save an object for each row, as orient="records" does'
        )
    return Part(frame.drop(INDEX_NAMES, strict=False), np.array([number for number, _ in lines]))


def _is_json_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line, parse_constant=int), dict)
    except ValueError:
        return False


def read_arff(data: bytes, opening: Opening) -> Part:
    import arff

    # The library would cut the fraction off an "integer", which ARFF allows, and it knows no dates.
    text = re.sub(_ARFF_ATTRIBUTE + r"integer\b.*", r"\1numeric", data.decode())
    text = re.sub(_ARFF_ATTRIBUTE + r"date\b.*", r"\1string", text)
    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        raise InvalidInputError(f"{opening.name} is not valid ARFF: {error!s:.200}") from None
    attributes = content["attributes"]
    names = distinct_names((name for name, _ in attributes), opening.name)
    types = [pl.Float64 if kind in ("NUMERIC", "REAL") else pl.String for _, kind in attributes]
    frame = pl.DataFrame(content["data"], dict(zip(names, types, strict=True)), orient="row")
    return Part(
        frame, is_typed=False, categorical=frozenset(name for name, kind in attributes if isinstance(kind, list))
    )


def read_libsvm(data: bytes, opening: Opening) -> Part:
    """The label is c1, and index 1 is c2, as if the file were dense and had no header. Index 0, if used, is c0."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, labels = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InvalidInputError(f"{opening.name} is not valid LIBSVM: {error!s:.200}") from None
    # A file need not mention the last features, if they are 0 in all its rows.
    width = max([matrix.shape[1], *(int(name.strip()[1:]) for name in opening.expect if is_positional(name))])
    if width > MOST_COLUMNS or width * len(labels) > MOST_LIBSVM_CELLS:
        raise InvalidInputError(
            f"{opening.name} has {len(labels):,} rows of {width:,} features; LIBSVM is read as a dense table, "
            f"and the limits are {MOST_COLUMNS:,} columns and {MOST_LIBSVM_CELLS:,} cells"
        )
    matrix.resize(len(labels), width)
    dense = matrix.toarray(order="F")
    first = {"c0": dense[:, 0]} if (matrix.indices == 0).any() or "c0" in opening.expect else {}
    opening.note(f"{opening.name} is read as LIBSVM: the label is c1, and the feature with index 1 is c2.")
    return Part(
        pl.DataFrame({"c1": labels, **first, **{positional(index): dense[:, index] for index in range(1, width)}}),
        is_typed=False,
    )
