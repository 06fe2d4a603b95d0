"""The Open Inference Protocol's tensors into rows, and arrays into its tensors."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.features.schema import Schema
from nearvote.serving.registry import LoadedVersion
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.rows import Rows, from_cells, from_numbers, from_vectors, side_by_side

LAYOUTS = {
    "BOOL": "u1",
    **{f"INT{bits}": f"<i{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": f"<u{bits // 8}" for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    "BYTES": "",
}
"""Each datatype's raw layout."""

_ONE_PER_FEATURE = (
    "with one tensor per feature, each must have the same shape, [rows] or [rows, 1]; a vector has [rows, length]"
)


class Tensor(NamedTuple):
    name: str
    datatype: str
    shape: Sequence[int]
    data: bytes | list[Any]
    """Raw, or its elements in row-major order."""


def rows_from(tensors: Sequence[Tensor], version: str, loaded: LoadedVersion) -> Rows:
    """One tensor of rows x features, or one tensor per feature under its name."""
    schema = loaded.model.encoder.schema
    check_count(len(tensors), loaded)
    shapes = [_rows_and_columns(tensor, _is_one_row(tensors, schema)) for tensor in tensors]
    names = [tensor.name for tensor in tensors] if len(tensors) > 1 else []
    if names and any(rows != shapes[0][0] for rows, _ in shapes):
        raise InvalidInputError(_ONE_PER_FEATURE)
    loaded.check(shapes[0][0], version=version, named=bool(names))
    blocks = [_block(tensor, shape) for tensor, shape in zip(tensors, shapes, strict=True)]
    return side_by_side(list(map(_as_one_column, blocks)), names) if names else blocks[0]


def _as_one_column(block: Rows) -> Rows:
    if block.values.shape[1] == 1:
        return block
    if block.is_text is not None:
        raise InvalidInputError(_ONE_PER_FEATURE)
    return from_vectors(block.values)


def check_count(count: int, loaded: LoadedVersion) -> None:
    if not 1 <= count <= len(loaded.manifest.columns):
        raise InvalidInputError(f"expected one input tensor or one per feature, got {count:,}")


def _is_one_row(tensors: Sequence[Tensor], schema: Schema) -> bool:
    """Whether a tensor with one dimension holds a row, and not a column."""
    is_vector = bool(schema.features[0].length) and tensors[0].datatype != "BYTES"
    return len(tensors) == 1 and (len(schema.names) > 1 or is_vector)


def _rows_and_columns(tensor: Tensor, is_one_row: bool) -> tuple[int, int]:
    shape = tuple(tensor.shape[:3])
    if len(shape) not in (1, 2) or min(shape) < 1:
        raise InvalidInputError(f"input {quoted(tensor.name)}: expected the shape [rows, features], got {list(shape)}")
    if len(shape) == 1:
        return (1, shape[0]) if is_one_row else (shape[0], 1)
    return shape[0], shape[1]


def _block(tensor: Tensor, shape: tuple[int, int]) -> Rows:
    """Sized by the data that really came, never by the shape that it claims."""
    name = f"input {quoted(tensor.name)}"
    if tensor.datatype not in LAYOUTS:
        raise InvalidInputError(f"{name}: the datatype {quoted(tensor.datatype)} is not supported")
    layout, data = LAYOUTS[tensor.datatype], tensor.data
    elements: Any = data
    if isinstance(data, bytes) and not layout:
        elements = list(_unpack_bytes(data, name))
    elif isinstance(data, bytes):
        if len(data) % np.dtype(layout).itemsize:
            raise InvalidInputError(f"{name}: {len(data):,} bytes are not whole {tensor.datatype} values")
        elements = np.frombuffer(data, layout)
    if len(elements) != math.prod(shape):
        raise InvalidInputError(f"{name}: the shape {list(tensor.shape)} does not fit its {len(elements):,} values")
    if isinstance(elements, list):
        return from_cells(elements, shape[1])
    if tensor.datatype == "BOOL":
        return from_cells(elements.astype(np.bool_).tolist(), shape[1])
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        return from_numbers(elements.reshape(shape))


def _unpack_bytes(raw: bytes, name: str) -> Iterator[bytes]:
    start = 0
    while start < len(raw):
        stop = start + 4 + int.from_bytes(raw[start : start + 4], "little")
        if stop > len(raw):
            raise InvalidInputError(f"{name}: a BYTES element runs past the end of the data")
        yield raw[start + 4 : stop]
        start = stop


def pack_texts(texts: Sequence[str]) -> bytes:
    return b"".join(len(encoded).to_bytes(4, "little") + encoded for encoded in map(str.encode, texts))
