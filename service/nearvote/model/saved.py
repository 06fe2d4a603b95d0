"""The form in which the parts of a model save and load themselves. Turning it into files is the store's job."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, JsonValue

Arrays = Mapping[str, NDArray[Any]]
"""Arrays by name, such as `scaler.mean`. The names are part of the model format."""


class Record(BaseModel):
    """Values that are written as JSON, and checked when they are read back."""

    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True)
class Saved:
    """All that a projection, a search or a predictor needs in order to be made again."""

    settings: Mapping[str, JsonValue] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)
    indexes: Mapping[str, Any] = field(default_factory=dict)
    """Faiss indexes by name."""


def loader_of(package: str, name: str) -> Any:
    """The `load_saved` function of the module `name` in `package`. So no list names the kinds of part."""
    modules = {module.name for module in pkgutil.iter_modules(import_module(package).__path__)}
    load = getattr(import_module(f"{package}.{name}"), "load_saved", None) if name in modules else None
    if load is None:
        raise ValueError(f"{package} has no {name!r}")
    return load
