"""The Open Inference Protocol's tensors into rows, and arrays into its tensors."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.features.schema import Schema
from nearvote.serving.loaded_version import LoadedVersion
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
    if len(tensors) == 1:
        shape = _rows_and_columns(tensors[0], _is_one_row(tensors[0], schema))
        loaded.check(shape[0], version=version, named=False)
        return _block(tensors[0], shape)
    shapes = [_rows_and_columns(tensor, is_one_row=False) for tensor in tensors]
    if any(rows != shapes[0][0] for rows, _ in shapes):
        raise InvalidInputError(_ONE_PER_FEATURE)
    loaded.check(shapes[0][0], version=version, named=True)
    blocks = [_as_one_column(_block(tensor, shape)) for tensor, shape in zip(tensors, shapes, strict=True)]
    return side_by_side(blocks, [tensor.name for tensor in tensors])


def _as_one_column(block: Rows) -> Rows:
    if block.values.shape[1] == 1:
        return block
    if block.is_text is not None:
        raise InvalidInputError(_ONE_PER_FEATURE)
    return from_vectors(block.values)


def check_count(count: int, loaded: LoadedVersion) -> None:
    if not 1 <= count <= len(loaded.manifest.columns):
        raise InvalidInputError(f"expected one input tensor or one per feature, got {count:,}")


def _is_one_row(tensor: Tensor, schema: Schema) -> bool:
    """Whether a lone tensor with one dimension holds a row, and not a column."""
    return len(schema.names) > 1 or (schema.is_one_vector and tensor.datatype != "BYTES")


def _rows_and_columns(tensor: Tensor, is_one_row: bool) -> tuple[int, int]:
    shape = tuple(tensor.shape[:3])
    if len(shape) not in (1, 2) or min(shape) < 1:
        raise _refusal(tensor, f"expected the shape [rows, features], got {list(shape)}")
    if len(shape) == 1:
        return (1, shape[0]) if is_one_row else (shape[0], 1)
    return shape[0], shape[1]


def _block(tensor: Tensor, shape: tuple[int, int]) -> Rows:
    """Sized by the data that really came, never by the shape that it claims."""
    if tensor.datatype not in LAYOUTS:
        raise _refusal(tensor, f"the datatype {quoted(tensor.datatype)} is not supported")
    layout, data = LAYOUTS[tensor.datatype], tensor.data
    elements: Any = data
    if isinstance(data, bytes) and not layout:
        elements = list(_unpack_bytes(data, tensor))
    elif isinstance(data, bytes):
        if len(data) % np.dtype(layout).itemsize:
            raise _refusal(tensor, f"{len(data):,} bytes are not whole {tensor.datatype} values")
        elements = np.frombuffer(data, layout)
    if len(elements) != math.prod(shape):
        raise _refusal(tensor, f"the shape {list(tensor.shape)} does not fit its {len(elements):,} values")
    if isinstance(elements, list):
        return from_cells(elements, shape[1])
    if tensor.datatype == "BOOL":
        return from_cells(elements.astype(np.bool_).tolist(), shape[1])
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        return from_numbers(elements.reshape(shape))


def _unpack_bytes(raw: bytes, tensor: Tensor) -> Iterator[bytes]:
    start = 0
    while start < len(raw):
        stop = start + 4 + int.from_bytes(raw[start : start + 4], "little")
        if stop > len(raw):
            raise _refusal(tensor, "a BYTES element runs past the end of the data")
        yield raw[start + 4 : stop]
        start = stop


def _refusal(tensor: Tensor, problem: str) -> InvalidInputError:
    return InvalidInputError(f"input {quoted(tensor.name)}: {problem}")


def pack_texts(texts: Sequence[str]) -> bytes:
    return b"".join(len(encoded).to_bytes(4, "little") + encoded for encoded in map(str.encode, texts))
