"""The Open Inference Protocol's tensors into rows, and arrays into its tensors."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nearvote.serving.registry import LoadedVersion
from nearvote_client.errors import InvalidInputError, quoted
from nearvote_client.rows import Rows, from_cells, from_numbers, side_by_side

_TYPES = {
    "BOOL": ("u1", "bool_contents"),
    **{
        f"INT{bits}": (f"<i{bits // 8}", "int64_contents" if bits == 64 else "int_contents") for bits in (8, 16, 32, 64)
    },
    **{
        f"UINT{bits}": (f"<u{bits // 8}", "uint64_contents" if bits == 64 else "uint_contents")
        for bits in (8, 16, 32, 64)
    },
    "FP16": ("<f2", ""),
    "FP32": ("<f4", "fp32_contents"),
    "FP64": ("<f8", "fp64_contents"),
    "BYTES": ("", "bytes_contents"),
}
"""For each datatype, its raw layout and its field in `contents`."""


def rows_from(request: Any, loaded: LoadedVersion) -> Rows:
    """One tensor of rows x features, or one tensor per feature under its name."""
    tensors, raws, schema = request.inputs, request.raw_input_contents, loaded.model.encoder.schema
    if not tensors or len(tensors) > len(schema.columns):
        raise InvalidInputError(f"expected one input tensor or one per feature, got {len(tensors):,}")
    if raws and len(raws) != len(tensors):
        raise InvalidInputError(f"got {len(raws):,} raw_input_contents for {len(tensors):,} inputs")
    shapes = [_rows_and_columns(tensor, len(schema.names) if len(tensors) == 1 else 1) for tensor in tensors]
    names = [tensor.name for tensor in tensors] if len(tensors) > 1 else []
    if names and any(shape != (shapes[0][0], 1) for shape in shapes):
        raise InvalidInputError("with one tensor per feature, each must have the same shape, [rows] or [rows, 1]")
    loaded.check(shapes[0][0], version=request.model_version, named=bool(names))
    blocks = [_block(tensor, raws[n] if raws else None, shapes[n]) for n, tensor in enumerate(tensors)]
    return side_by_side(blocks, names) if names else blocks[0]


def _rows_and_columns(tensor: Any, width: int) -> tuple[int, int]:
    shape = tuple(tensor.shape[:3])
    if len(shape) not in (1, 2) or min(shape) < 1:
        raise InvalidInputError(f"input {quoted(tensor.name)}: expected the shape [rows, features], got {list(shape)}")
    if len(shape) == 1:
        return (shape[0], 1) if width == 1 else (1, shape[0])
    return shape[0], shape[1]


def _block(tensor: Any, raw: bytes | None, shape: tuple[int, int]) -> Rows:
    """Sized by the data that really came, never by the shape that it claims."""
    name = f"input {quoted(tensor.name)}"
    if tensor.datatype not in _TYPES:
        raise InvalidInputError(f"{name}: the datatype {quoted(tensor.datatype)} is not supported")
    layout, field = _TYPES[tensor.datatype]
    elements: Any
    if raw is None:
        elements = getattr(tensor.contents, field)[:] if field else []
    elif not layout:
        elements = list(_unpack_bytes(raw, name))
    elif len(raw) % np.dtype(layout).itemsize:
        raise InvalidInputError(f"{name}: {len(raw):,} bytes are not whole {tensor.datatype} values")
    else:
        elements = np.frombuffer(raw, layout)
    if len(elements) != math.prod(shape):
        raise InvalidInputError(f"{name}: the shape {list(tensor.shape)} does not fit its {len(elements):,} values")
    if tensor.datatype == "BOOL":
        return from_cells(list(map(bool, elements)), shape[1])
    if not layout:
        return from_cells(elements, shape[1])
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        return from_numbers(np.asarray(elements, layout if "INT64" in tensor.datatype else np.float64).reshape(shape))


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
