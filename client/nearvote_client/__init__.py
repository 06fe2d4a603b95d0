"""Call a nearvote server: `Client(address).predict(rows)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearvote_client.errors import (
    DeadlineExceededError,
    InvalidInputError,
    InvalidRowError,
    NearvoteError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    VersionMismatchError,
)

if TYPE_CHECKING:
    from nearvote_client.client import AsyncClient, Client
    from nearvote_client.connection import Tls
    from nearvote_client.neighbors import Neighbors
    from nearvote_client.results import ModelInfo, Prediction

__all__ = [
    "AsyncClient",
    "Client",
    "DeadlineExceededError",
    "InvalidInputError",
    "InvalidRowError",
    "ModelInfo",
    "NearvoteError",
    "Neighbors",
    "NotFoundError",
    "PermissionDeniedError",
    "Prediction",
    "ResourceExhaustedError",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
    "VersionMismatchError",
]

# Imported on first use, so that the error and result types come without gRPC.
_HOMES = {
    "AsyncClient": "client",
    "Client": "client",
    "Tls": "connection",
    "ModelInfo": "results",
    "Neighbors": "neighbors",
    "Prediction": "results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
