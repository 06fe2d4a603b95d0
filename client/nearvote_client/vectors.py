"""A cell that holds a list of numbers, such as an embedding, travels and is held as one compact text.

That is `float32:` and then the base64 of its little-endian float32 values, so no number becomes a Python object.
"""

from binascii import b2a_base64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

COMPACT = "float32:"


def compact_rows(matrix: ArrayLike) -> list[str]:
    """One text for each row. A number too large for float32 becomes infinite, which a model refuses."""
    with np.errstate(over="ignore"):
        rows = np.ascontiguousarray(matrix, "<f4") + np.float32(0)  # Adding zero turns -0 into 0.
    return [COMPACT + b2a_base64(row.tobytes(), newline=False).decode() for row in rows]


def compact_cell(cell: Any) -> str | None:
    """The text of a list, an array or a series of numbers, and None for anything else."""
    if not (isinstance(cell, list | tuple) or hasattr(cell, "__array__")):
        return None
    try:
        numbers = np.asarray(cell)
    except ValueError:
        return None
    return compact_rows(numbers[np.newaxis])[0] if numbers.ndim == 1 and numbers.dtype.kind in "fiu" else None


def compact_size(length: int) -> int:
    """The characters of the compact text of that many numbers."""
    return len(COMPACT) + 4 * -(-4 * length // 3)
