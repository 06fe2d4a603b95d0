"""The numbers in the text of a vector, as tables and requests have it."""

import re

import numpy as np
import pybase64

from nearvote.model.arrays import Float32s
from nearvote_client.vectors import COMPACT

_NUMPY_SCALAR = re.compile(r"np\.(?:float|u?int)[0-9]{1,2}\(([^()]*)\)")
"""This is how Python writes each number of `list(array)`."""


def expanded(text: str) -> Float32s:
    """The numbers of a compact text. Raises ValueError if it is damaged."""
    return np.frombuffer(pybase64.b64decode(text[len(COMPACT) :], validate=True), "<f4")


def numbers_in(text: str) -> Float32s:
    """Of a compact text, or of a list with commas or spaces, as JSON and NumPy write it. Raises ValueError."""
    if text.startswith(COMPACT):
        return expanded(text)
    if not (text.startswith("[") and text.endswith("]")):
        raise ValueError(text)
    if not text.isascii():  # NumPy knows no other spaces, such as the no-break space of a pasted list.
        text = " ".join(text.split())
    if text.startswith("[np."):
        text = _NUMPY_SCALAR.sub(r"\1", text)
    return parse_numbers(text[1:-1].replace(",", " "), " ")


def parse_numbers(text: str | bytes, separator: str) -> Float32s:
    """Each is rounded to a double first, as it is in a file or a frame. Raises ValueError."""
    with np.errstate(over="ignore"):
        numbers = np.fromstring(text.strip(), np.longdouble, sep=separator)  # twice as fast as parsing doubles
        return numbers.astype(np.float64).astype(np.float32)
