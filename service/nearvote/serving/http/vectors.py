"""Reads the vectors in a JSON request without making a Python object of each number.

msgspec checks the JSON and hands over a vector's text as `Raw`, which NumPy then parses. Whatever is no vector is left
as it came, so the request's ordinary decoder reads it, or says what is wrong with it.
"""

import msgspec
import numpy as np
from msgspec import Raw

from nearvote.model.arrays import Float32s
from nearvote.model.features.vector_texts import parse_numbers
from nearvote_client.vectors import compact_rows

_ROW = msgspec.json.Decoder(dict[str, Raw] | list[Raw])
_ROWS = msgspec.json.Decoder(list[Raw])


def with_compact_vectors(row: Raw, may_be_a_vector: bool) -> object:
    """The row with a compact text for each list of numbers."""
    if may_be_a_vector:
        numbers = _listed_numbers(bytes(row).replace(b"null", b"nan"))  # The model names the place of a NaN.
        if numbers is not None and len(numbers) != 1:
            return compact_rows([numbers])
    try:
        cells = _ROW.decode(row)
    except (msgspec.DecodeError, UnicodeError):
        return row
    if isinstance(cells, dict):
        return {name: _compact(cell) for name, cell in cells.items()}
    return list(map(_compact, cells))


def tensor_numbers(data: Raw, width: int) -> Float32s | None:
    """The elements of a list of numbers, or of a list of rows that each have `width` numbers. Otherwise None."""
    if (numbers := _listed_numbers(bytes(data))) is not None:
        return numbers
    try:
        rows = [_listed_numbers(bytes(row)) for row in _ROWS.decode(data)]
    except msgspec.ValidationError:
        return None
    whole_rows = [row for row in rows if row is not None and len(row) == width]
    return np.concatenate(whole_rows) if len(whole_rows) == len(rows) else None


def _compact(cell: Raw) -> Raw | str:
    numbers = _listed_numbers(bytes(cell))
    return cell if numbers is None else compact_rows([numbers])[0]


def _listed_numbers(text: bytes) -> Float32s | None:
    """None unless the text is a flat list of numbers."""
    if text.rfind(b"[") != 0:
        return None
    try:
        return parse_numbers(text[1:-1], ",")
    except ValueError:
        return None
