"""Reads the vectors in a JSON request without making a Python object of each number.

msgspec checks the JSON and hands over a vector's text as `Raw`, which NumPy then parses.
"""

import msgspec
from msgspec import Raw

from nearvote.model.arrays import Float32s
from nearvote.model.features.vector import parse_numbers
from nearvote_client.vectors import compact_rows

_ROW = msgspec.json.Decoder(dict[str, Raw] | list[Raw])
_PUNCTUATION_TO_SPACES = bytes.maketrans(b"[,]", b"   ")


def with_compact_vectors(row: Raw, may_be_a_vector: bool) -> object:
    """The row with a compact text for each list of numbers. The rest stays as it is, for the request's decoder."""
    if may_be_a_vector and _is_flat_list(text := bytes(row)):
        numbers = _numbers_or_none(text[1:-1].replace(b"null", b"nan"))  # The model names the place of a NaN.
        if numbers is not None and len(numbers) > 1:
            return compact_rows([numbers])
    try:
        cells = _ROW.decode(row)
    except msgspec.ValidationError:
        return row
    if isinstance(cells, dict):
        return {name: _compact(cell) for name, cell in cells.items()}
    return list(map(_compact, cells))


def tensor_numbers(data: Raw) -> Float32s | None:
    """The elements of a flat or nested list, or None if any is no number."""
    return _numbers_or_none(bytes(data).translate(_PUNCTUATION_TO_SPACES), " ")


def _compact(cell: Raw) -> Raw | str:
    if _is_flat_list(text := bytes(cell)) and (numbers := _numbers_or_none(text[1:-1])) is not None:
        return compact_rows([numbers])[0]
    return cell


def _is_flat_list(text: bytes) -> bool:
    return text.rfind(b"[") == 0


def _numbers_or_none(text: bytes, separator: str = ",") -> Float32s | None:
    try:
        return parse_numbers(text, separator)
    except ValueError:
        return None
