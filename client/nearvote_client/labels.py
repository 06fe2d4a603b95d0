"""Class labels are stored and sent as text. This turns them back into the type that the target column had."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

LabelType = Literal["bool", "int", "float", "str"]

# A leading zero marks a code, such as 007, and 18 digits always fit an int64.
_SPELLINGS: dict[LabelType, str] = {
    "bool": r"(?i:true|false)",
    "int": r"[-+]?(0|[1-9][0-9]{0,17})",
    "float": r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][-+]?[0-9]+)?",
}


def label_type_of(labels: Sequence[str], declared: LabelType | None = None) -> LabelType:
    """The type that a table declared, if every label still fits it. Otherwise the narrowest type that they all fit."""
    if declared == "str" or (declared == "int" and all(re.fullmatch("-?[0-9]+", label) for label in labels)):
        return declared
    fitting = [name for name, pattern in _SPELLINGS.items() if all(re.fullmatch(pattern, each) for each in labels)]
    return declared if declared in fitting else next(iter(fitting), "str")


@lru_cache(maxsize=16)
def typed_labels(labels: tuple[str, ...], label_type: str) -> NDArray[Any]:
    """The labels as an array of that type. Text stays Python strings, since NumPy would pad each to the longest."""
    if label_type == "bool":
        return np.array([label.lower() == "true" for label in labels])
    if label_type == "int":
        return np.array([int(label) for label in labels])
    return np.array(labels, np.float64 if label_type == "float" else object)
